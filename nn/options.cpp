#include <reel/nn/options.h>

#include <utility>

namespace reel::nn {

Tensors::Tensors() = default;
Tensors::Tensors(const Tensor& only) : list_{only} {}
Tensors::Tensors(std::initializer_list<Tensor> several) : list_(several) {}
Tensors::Tensors(std::vector<Tensor> several) : list_(std::move(several)) {}

ValidationData::ValidationData() = default;
ValidationData::ValidationData(Tensors inputs, Tensor targets) : x(std::move(inputs)), y(std::move(targets)) {}
ValidationData::ValidationData(const data::Samples& samples) : x(samples.x), y(samples.y) {}

}  // namespace reel::nn
