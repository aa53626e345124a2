#include <reel/nn/layers/transpose.h>

#include <reel/nn/internal/blueprint.h>

namespace reel::nn {

Transpose::Transpose(std::int64_t first, std::int64_t second) : first_(first), second_(second) {
  declare_static();
  detail::keep_arguments(*this, {{"first", first}, {"second", second}});
}

Tensor Transpose::forward(const Tensor& x) { return x.transpose(first_, second_); }

}  // namespace reel::nn
