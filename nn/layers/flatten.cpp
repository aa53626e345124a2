#include <reel/nn/layers/flatten.h>

#include <reel/core/internal/fail.h>

namespace reel::nn {

Tensor Flatten::forward(const Tensor& x) {
  if (x.ndim() == 0) fail<ShapeError>("Flatten: the input must be [N, ...], but has no axes");
  return x.ndim() == 1 ? x.unsqueeze(1) : x.flatten(1);
}

}  // namespace reel::nn
