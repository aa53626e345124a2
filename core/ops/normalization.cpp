// The norms are built on one fused op, `standardize`. Its attribute `axes` has one bit for each axis that the
// statistics are taken over. Centring comes before squaring, so that a large mean costs no accuracy.
#include <reel/core/ops/normalization.h>

#include <reel/core/internal/builtin.h>
#include <reel/core/internal/trace.h>

#include <cmath>

namespace reel {

using detail::op;

namespace {

Shape statistics_shape(const Call& call) {
  Shape shape = call.input(0).shape();
  for (int axis = 0; axis < shape.size(); ++axis) {
    if ((call.attrs[0].integer() & bit(axis)) != 0) shape[axis] = 1;
  }
  return shape;
}

// Gives (x - mean) / sqrt(variance + eps), the mean and the population's variance, none in half precision.
void infer_standardize(const Call& call, Outputs& out) {
  const Tensor& x = call.input(0);
  detail::expect_floating("standardize", x);
  const DType dtype = detail::widened(x.dtype());
  out.add_like(x, dtype);
  out.add(statistics_shape(call), dtype);
  out.add(out[1].shape(), dtype);
}

// Takes x, its mean and variance, and the gradient of the standardised values.
void infer_standardize_backward(const Call& call, Outputs& out) {
  Outputs forward;
  infer_standardize(call, forward);
  for (const int i : {1, 2, 3}) {
    detail::expect_shape("standardize_backward", "a statistic or gradient", call.input(i), forward[i % 3].shape());
    detail::expect_same_dtype("standardize_backward", call.input(i), forward[i % 3]);
  }
  out.add_like(call.input(0), call.input(0).dtype());
}

Tensor average(const Call& call, const Tensor& x) { return apply(op<"mean">(), {x}, {call.attrs[0], true}); }

// What is left of the mean after centring on an estimate is taken off too, or the estimate's rounding error would be
// magnified where the variance is small. So the result depends on x alone, as do its derivatives.
Outputs standardize_about(const Call& call, const Tensor& x, const Tensor& estimate) {
  const Tensor near = x - estimate;
  const Tensor rest = average(call, near);
  const Tensor centred = near - rest;
  const Tensor variance = average(call, square(centred));
  return {centred * rsqrt(variance + call.attrs[1].real()), estimate + rest, variance};
}

Outputs decompose_standardize(const Call& call) {
  const Tensor x = call.input(0).to(detail::widened(call.input(0).dtype()));
  return standardize_about(call, x, average(call, x));
}

// Recomputes the statistics, since the saved ones hide how they depend on x.
Outputs decompose_standardize_backward(const Call& call) {
  const Tensor& grad = call.input(3);
  const Outputs forward = standardize_about(call, call.input(0).to(grad.dtype()), call.input(1));
  const Tensor& y = forward[0];
  const Tensor scale = rsqrt(forward[2] + call.attrs[1].real());
  return ((grad - average(call, grad) - y * average(call, grad * y)) * scale).to(call.input(0).dtype());
}

void standardize_gradient(Backward& b) {
  b.set(0, apply(op<"standardize_backward">(), {b.input(0), b.output(1), b.output(2), b.grad()}, b.attrs()));
}

void check_optional(const char* who, const char* what, const Tensor& x, const Shape& shape) {
  if (!x.defined()) return;
  detail::expect_shape(who, what, x, shape);
  detail::expect_floating(who, x);
}

void check_eps(const char* who, double eps) {
  if (std::isnan(eps) || eps < 0) fail<ValueError>(who, ": eps must not be negative, but is ", eps);
}

void update_running(const Tensor& running, const Tensor& batch, double momentum, double correction) {
  if (running.defined()) running.copy_((1 - momentum) * running + momentum * correction * batch.flatten());
}

}  // namespace

std::vector<Op> detail::normalization_ops() {
  const std::vector<AttrSpec> attrs = {{"axes", kInteger}, {"eps", kReal}};
  return {
      {.name = "standardize",
       .inputs = 1,
       .attrs = attrs,
       .infer = infer_standardize,
       .gradient = standardize_gradient,
       .saves_inputs = bit(0),
       .saves_outputs = bit(1) | bit(2),
       .constant_outputs = bit(1) | bit(2),
       .decompose = decompose_standardize},
      {.name = "standardize_backward",
       .inputs = 4,
       .attrs = attrs,
       .infer = infer_standardize_backward,
       .decompose = decompose_standardize_backward},
  };
}

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias,
                  double eps) {
  detail::expect_floating("layer_norm", x);
  std::uint32_t axes = 0;
  bool fits = !normalized_shape.empty() && normalized_shape.size() <= x.ndim();
  for (int axis = -normalized_shape.size(); axis < 0 && fits; ++axis) {
    fits = x.shape()[axis] == normalized_shape[axis];
    axes |= bit(x.ndim() + axis);
  }
  if (!fits) {
    fail<ShapeError>("layer_norm: the input ", x.shape(), " must end in the normalized shape ", normalized_shape,
                     ", which needs an axis");
  }
  check_optional("layer_norm", "the weight", weight, normalized_shape);
  check_optional("layer_norm", "the bias", bias, normalized_shape);
  check_eps("layer_norm", eps);

  Tensor y = apply(op<"standardize">(), {x}, {axes, eps});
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

  std::uint32_t axes = bit(0);
  Dim count = x.shape()[0];
  for (int axis = 2; axis < x.ndim(); ++axis) {
    axes |= bit(axis);
    per_channel.push_back(1);
    count = count * x.shape()[axis];
  }
  const bool has_running = running_mean.defined() && running_var.defined();
  if (!options.training && !has_running)
    fail<ValueError>("batch_norm: needs the running mean and variance when not training");

  Tensor y;
  if (options.training && (!has_running || (count != 0 && count != 1))) {
    const Outputs batch = apply_all(op<"standardize">(), {x}, {axes, options.eps});
    y = weight.defined() ? batch[0] * weight.reshape(per_channel) : batch[0];
    if (has_running && count.is_symbolic() && detail::is_in_graph(x))
      fail<NoDataError>("batch_norm: cannot train on the symbolic shape ", x.shape(),
                        "; use evaluation mode, or fixed sizes");
    if (!count.is_symbolic() && count > 1) {
      const NoGrad no_grad;
      const double unbiased = static_cast<double>(count) / static_cast<double>(count - 1);
      update_running(running_mean, batch[1], options.momentum, 1);
      update_running(running_var, batch[2], options.momentum, unbiased);
    }
  } else {
    const DType wide = detail::widened(x.dtype());
    Tensor scale = rsqrt(running_var.reshape(per_channel).to(wide) + options.eps);
    if (weight.defined()) scale = scale * weight.reshape(per_channel);
    y = (x.to(wide) - running_mean.reshape(per_channel)) * scale;
  }
  return (bias.defined() ? y + bias.reshape(per_channel) : y).to(x.dtype());
}

}  // namespace reel
