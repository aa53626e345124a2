#include <reel/nn/internal/weights.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/layout.h>
#include <reel/core/ops/random.h>

#include <cmath>

namespace reel::nn::detail {
namespace {

Tensor uniform_for(const Shape& weight_shape, const Shape& shape) {
  const std::int64_t fan_in = numel(weight_shape) / weight_shape[0];
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  return rand(shape) * (2 * bound) - bound;
}

}  // namespace

Tensor initial_weight(const Shape& shape) {
  // A matrix is quickest with its longer side flat in memory.
  const bool by_rows = shape.size() == 2 && shape[1] > shape[0];
  return with_layout(uniform_for(shape, shape), by_rows ? Layout::contiguous : Layout::filters_last).requires_grad_();
}

Tensor initial_bias(const Shape& weight_shape) { return uniform_for(weight_shape, {weight_shape[0]}); }
Tensor initial_bias(const Shape& weight_shape, Dim outputs) { return uniform_for(weight_shape, {outputs}); }

const Shape& stored_shape(const TensorDict& stored, const char* name, int ndim) {
  if (!stored.contains(name)) fail<ValueError>("'", name, "' is missing");
  const Shape& shape = stored.at(name).shape();
  if (shape.size() != ndim) fail<ShapeError>("'", name, "' is stored as ", shape, ", but must have ", ndim, " axes");
  return shape;
}

void expect_stored_as(const TensorDict& stored, const char* name, const Shape& own) {
  const Shape& shape = stored_shape(stored, name, own.size());
  if (shape != own) fail<ShapeError>("'", name, "' is stored as ", shape, ", but the layer would have ", own);
}

}  // namespace reel::nn::detail
