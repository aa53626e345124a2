#include <reel/core/internal/axes.h>

#include <reel/core/internal/builtin.h>

namespace reel::detail {

int existing_axis(const char* who, std::int64_t axis, const Tensor& x) {
  if (x.ndim() == 0) fail<ShapeError>(who, ": a tensor of shape [] has no axis");
  return axis_of(who, axis, x.shape());
}

Tensor reversed(const Tensor& x, int axis) {
  const Dim size = x.shape()[axis];
  return apply(op<"slice">(), {x}, {axis, size - 1, size, -1});
}

Tensor padded(const Tensor& x, int axis, Dim before, Dim after, Scalar value) {
  const auto border = [&](Dim width) {
    return full(resized(x.shape(), axis, width), value, {.dtype = x.dtype(), .device = x.device()});
  };
  std::vector<Tensor> parts = {x};
  if (before != 0) parts.insert(parts.begin(), border(before));
  if (after != 0) parts.push_back(border(after));
  return cat(parts, axis);
}

Tensor positions_along(const Tensor& x, int axis) {
  Shape shape = {x.shape()[axis]};
  while (shape.size() < x.ndim() - axis) shape.push_back(1);
  return arange(shape[0], {.device = x.device()}).reshape(shape);
}

}  // namespace reel::detail
