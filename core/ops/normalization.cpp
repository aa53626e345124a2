// The norms are composed from primitives. Centring comes before squaring, so that a large mean costs no accuracy.
#include <reel/core/ops/normalization.h>

#include <reel/core/internal/builtin.h>

#include <cmath>

namespace reel {
namespace {

void check_optional(const char* who, const char* what, const Tensor& x, const Shape& shape) {
  if (!x.defined()) return;
  detail::expect_shape(who, what, x, shape);
  detail::expect_floating(who, x);
}

void check_eps(const char* who, double eps) {
  if (std::isnan(eps) || eps < 0) fail<ValueError>(who, ": eps must not be negative, but is ", eps);
}

struct Centred {
  Tensor values;
  Tensor mean;
};

// In two steps, since the rounding of a large mean can outweigh the spread around it.
Centred centre(const Tensor& x, const Ints& axes) {
  const Tensor rough = mean(x.detach(), axes, true);
  const Tensor shifted = x - rough;
  const Tensor rest = mean(shifted, axes, true);
  return {shifted - rest, rough + rest.detach()};
}

void update_running(const Tensor& running, const Tensor& batch, double momentum) {
  if (running.defined()) running.copy_((1 - momentum) * running + momentum * batch.flatten());
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias,
                  double eps) {
  detail::expect_floating("layer_norm", x);
  Ints axes;
  for (int axis = -normalized_shape.size(); axis < 0; ++axis) {
    if (axis >= -x.ndim() && x.shape()[axis] == normalized_shape[axis]) axes.push_back(axis);
  }
  if (axes.empty() || axes.size() != normalized_shape.size()) {
    fail<ShapeError>("layer_norm: the input ", x.shape(), " must end in the normalized shape ", normalized_shape,
                     ", which needs an axis");
  }
  check_optional("layer_norm", "the weight", weight, normalized_shape);
  check_optional("layer_norm", "the bias", bias, normalized_shape);
  check_eps("layer_norm", eps);

  const Tensor wide = x.to(detail::widened(x.dtype()));
  const Tensor centred = centre(wide, axes).values;
  Tensor y = centred * rsqrt(mean(square(centred), axes, true) + eps);
  if (weight.defined()) y = y * weight;
  if (bias.defined()) y = y + bias;
  return y.to(x.dtype());
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                  const Tensor& bias, const BatchNormOptions& options) {
  detail::expect_floating("batch_norm", x);
  if (x.ndim() < 2) fail<ShapeError>("batch_norm: the input must be [N, C, ...], but is ", x.shape());
  Shape per_channel{x.shape()[1]};
  check_optional("batch_norm", "the running mean", running_mean, per_channel);
  check_optional("batch_norm", "the running variance", running_var, per_channel);
  check_optional("batch_norm", "the weight", weight, per_channel);
  check_optional("batch_norm", "the bias", bias, per_channel);
  check_eps("batch_norm", options.eps);
  if (std::isnan(options.momentum) || options.momentum < 0 || options.momentum > 1) {
    fail<ValueError>("batch_norm: momentum must be from 0 to 1, but is ", options.momentum);
  }

  Ints axes = 0;
  Dim count = x.shape()[0];
  for (int axis = 2; axis < x.ndim(); ++axis) {
    axes.push_back(axis);
    per_channel.push_back(1);
    count = count * x.shape()[axis];
  }
  const bool has_running = running_mean.defined() && running_var.defined();
  if (!options.training && !has_running)
    fail<ValueError>("batch_norm: needs the running mean and variance when not training");

  const Tensor wide = x.to(detail::widened(x.dtype()));
  Tensor centred;
  Tensor variance;
  if (options.training && (!has_running || (count != 0 && count != 1))) {
    const Centred batch = centre(wide, axes);
    centred = batch.values;
    variance = mean(square(centred), axes, true);
    if (!x.device().is_meta() && count > 1) {
      const NoGrad no_grad;
      update_running(running_mean, batch.mean, options.momentum);
      update_running(running_var, variance * (static_cast<double>(count) / static_cast<double>(count - 1)),
                     options.momentum);
    }
  } else {
    centred = wide - running_mean.reshape(per_channel);
    variance = running_var.reshape(per_channel).to(wide.dtype());
  }
  Tensor scale = rsqrt(variance + options.eps);
  if (weight.defined()) scale = scale * weight.reshape(per_channel);
  const Tensor y = centred * scale;
  return (bias.defined() ? y + bias.reshape(per_channel) : y).to(x.dtype());
}

}  // namespace reel
