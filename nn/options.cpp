#include <reel/nn/options.h>

#include <utility>

namespace reel::nn {

Tensors::Tensors() = default;
Tensors::Tensors(const Tensor& only) : list_{only} {}
Tensors::Tensors(std::initializer_list<Tensor> several) : list_(several) {}
Tensors::Tensors(std::vector<Tensor> several) : list_(std::move(several)) {}

}  // namespace reel::nn
