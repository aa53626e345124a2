// The norms are built on fused ops. `standardize` has an attribute `axes`, with one bit for each axis that the
// statistics are taken over. `row_norm` takes the last axis and `channel_norm` all but axis 1, and they also apply a
// weight and a bias. Centring comes before squaring, so that a large mean costs no accuracy.
#include <reel/core/ops/normalization.h>

#include <reel/core/internal/builtin.h>
#include <reel/core/internal/trace.h>

#include <cfloat>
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

// For x, a weight and a bias, of which the last two lie along an axis of x.
void check_scaled(const Call& call, int axis) {
  const char* who = call.op.name.c_str();
  const Tensor& x = call.input(0);
  if (x.dtype() != float32 && x.dtype() != float64)
    fail<DTypeError>(who, ": takes float32 or float64, not ", x.dtype());
  for (const int i : {1, 2}) {
    if (!call.input(i).defined()) continue;
    detail::expect_shape(who, "the weight or bias", call.input(i), {x.shape()[axis]});
    detail::expect_same_dtype(who, x, call.input(i));
  }
}

// Takes x, a weight and a bias. Unless it centres, it divides by the root of the mean square.
void infer_row_norm(const Call& call, Outputs& out) {
  const Tensor& x = call.input(0);
  if (x.ndim() == 0) fail<ShapeError>(call.op.name, ": needs a tensor with an axis");
  check_scaled(call, -1);
  out.add(x.shape(), x.dtype());
}

// Takes x, the weight and the gradient. Gives the gradient of x, and then that of the weight if there is one.
void infer_row_norm_backward(const Call& call, Outputs& out) {
  infer_row_norm({call.op, {call.input(0), call.input(1), Tensor()}, call.attrs}, out);
  detail::expect_shape("row_norm_backward", "the gradient", call.input(2), out[0].shape());
  detail::expect_same_dtype("row_norm_backward", out[0], call.input(2));
  if (call.input(1).defined()) out.add(call.input(1).shape(), out[0].dtype());
}

Outputs standardize_rows(const Call& call) {
  return apply_all(op<"standardize">(), {call.input(0)}, {bit(call.input(0).ndim() - 1), call.attrs[1]});
}

Tensor inverse_rms(const Call& call) { return rsqrt(mean(square(call.input(0)), -1, true) + call.attrs[1].real()); }

Outputs decompose_row_norm(const Call& call) {
  Tensor y = call.attrs[0].flag() ? standardize_rows(call)[0] : call.input(0) * inverse_rms(call);
  if (call.input(1).defined()) y = y * call.input(1);
  return call.input(2).defined() ? y + call.input(2) : y;
}

Outputs decompose_row_norm_backward(const Call& call) {
  const Tensor& x = call.input(0);
  const Tensor& weight = call.input(1);
  const Tensor grad = weight.defined() ? call.input(2) * weight : call.input(2);
  Outputs gradients;
  Tensor y;
  if (call.attrs[0].flag()) {
    const Outputs rows = standardize_rows(call);
    y = rows[0];
    gradients.push_back(
        apply(op<"standardize_backward">(), {x, rows[1], rows[2], grad}, {bit(x.ndim() - 1), call.attrs[1]}));
  } else {
    const Tensor scale = inverse_rms(call);
    y = x * scale;
    gradients.push_back((grad - y * mean(grad * y, -1, true)) * scale);
  }
  if (weight.defined()) gradients.push_back(sum_to(call.input(2) * y, weight.shape()));
  return gradients;
}

void row_norm_gradient(Backward& b) {
  const Outputs gradients = apply_all(op<"row_norm_backward">(), {b.input(0), b.input(1), b.grad()}, b.attrs());
  b.set(0, gradients[0]);
  if (b.needs(1)) b.set(1, gradients[1]);
  if (b.needs(2)) b.set(2, sum_to(b.grad(), b.input_shape(2)));
}

// A GPU has no kernel for the op, and its parts keep their statistics for the gradient instead of recomputing them.
Tensor row_norm(Inputs inputs, Attrs attrs) {
  const Device device = inputs[0]->device();
  if (device.is_cpu() || device.is_meta()) return apply(op<"row_norm">(), inputs, attrs);
  return decompose_row_norm({op<"row_norm">(), inputs, attrs})[0];
}

// The shape of a vector that lies along axis 1 of x.
Shape along_channels(const Tensor& x) {
  Shape shape{x.shape()[1]};
  for (int axis = 2; axis < x.ndim(); ++axis) shape.push_back(1);
  return shape;
}

std::uint32_t all_but_channels(const Tensor& x) {
  std::uint32_t axes = bit(0);
  for (int axis = 2; axis < x.ndim(); ++axis) axes |= bit(axis);
  return axes;
}

// Takes x, a weight and a bias. Gives their result, and the mean and the population's variance of each channel.
void infer_channel_norm(const Call& call, Outputs& out) {
  const Tensor& x = call.input(0);
  if (x.ndim() < 2) fail<ShapeError>(call.op.name, ": the input must be [N, C, ...], but is ", x.shape());
  check_scaled(call, 1);
  out.add_like(x, x.dtype());
  out.add({x.shape()[1]}, x.dtype());
  out.add({x.shape()[1]}, x.dtype());
}

// Takes x, its mean, the weight and the gradient. Gives the gradients of x, the weight and the bias.
void infer_channel_norm_backward(const Call& call, Outputs& out) {
  infer_channel_norm(call, out);
  detail::expect_shape("channel_norm_backward", "the gradient", call.input(3), out[0].shape());
  detail::expect_same_dtype("channel_norm_backward", out[0], call.input(3));
}

Outputs standardize_channels(const Tensor& x, const Attr& eps) {
  return apply_all(op<"standardize">(), {x}, {all_but_channels(x), eps});
}

Outputs decompose_channel_norm(const Call& call) {
  const Shape shape = along_channels(call.input(0));
  const Outputs batch = standardize_channels(call.input(0), call.attrs[0]);
  return {batch[0] * call.input(1).reshape(shape) + call.input(2).reshape(shape), batch[1].flatten(),
          batch[2].flatten()};
}

Outputs decompose_channel_norm_backward(const Call& call) {
  const Tensor& x = call.input(0);
  const Tensor& grad = call.input(3);
  const Outputs batch = standardize_channels(x, call.attrs[0]);
  const auto total = [&](const Tensor& terms) { return apply(op<"sum">(), {terms}, {all_but_channels(x), false}); };
  return {apply(op<"standardize_backward">(), {x, batch[1], batch[2], grad * call.input(2).reshape(along_channels(x))},
                {all_but_channels(x), call.attrs[0]}),
          total(grad * batch[0]), total(grad)};
}

void channel_norm_gradient(Backward& b) {
  const Outputs gradients =
      apply_all(op<"channel_norm_backward">(), {b.input(0), b.output(1), b.input(1), b.grad()}, b.attrs());
  for (int i = 0; i < gradients.size(); ++i) {
    if (b.needs(i)) b.set(i, gradients[i]);
  }
}

// As `channel_norm`, for any dtypes and with the weight and the bias optional. Only the CPU has the op's kernel.
Outputs normalize_by_batch(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  const DType wide = detail::widened(x.dtype());
  if (x.device().is_cpu() && weight.defined() && bias.defined() && weight.dtype() == wide && bias.dtype() == wide)
    return apply_all(op<"channel_norm">(), {x.to(wide), weight, bias}, {eps});
  Outputs batch = standardize_channels(x, eps);
  if (weight.defined()) batch[0] = batch[0] * weight.reshape(along_channels(x));
  if (bias.defined()) batch[0] = batch[0] + bias.reshape(along_channels(x));
  return batch;
}

void check_optional(const char* who, const char* what, const Tensor& x, const Shape& shape) {
  if (!x.defined()) return;
  detail::expect_shape(who, what, x, shape);
  detail::expect_floating(who, x);
}

void check_eps(const char* who, double eps) {
  if (std::isnan(eps) || eps < 0) fail<ValueError>(who, ": eps must not be negative, but is ", eps);
}

Tensor over_last_axes(const char* who, const Tensor& x, const Shape& last, const Tensor& weight, const Tensor& bias,
                      bool centres, double eps) {
  detail::expect_floating(who, x);
  bool fits = !last.empty() && last.size() <= x.ndim();
  for (int axis = -last.size(); axis < 0 && fits; ++axis) fits = x.shape()[axis] == last[axis];
  if (!fits) {
    fail<ShapeError>(who, ": the input ", x.shape(), " must end in the normalized shape ", last,
                     ", which needs an axis");
  }
  check_optional(who, "the weight", weight, last);
  check_optional(who, "the bias", bias, last);
  check_eps(who, eps);

  const auto as_rows = [&](const Tensor& operand) {
    if (!operand.defined()) return operand;
    return (last.size() == 1 ? operand : operand.flatten(-last.size())).to(detail::widened(x.dtype()));
  };
  const Tensor y = row_norm({as_rows(x), as_rows(weight), as_rows(bias)}, {centres, eps});
  return (last.size() == 1 ? y : y.reshape(x.shape())).to(x.dtype());
}

void update_running(const Tensor& running, const Tensor& batch, double momentum, double correction) {
  if (running.defined()) running.copy_((1 - momentum) * running + momentum * correction * batch.flatten());
}

}  // namespace

std::vector<Op> detail::normalization_ops() {
  const std::vector<AttrSpec> attrs = {{"axes", kInteger}, {"eps", kReal}};
  const std::vector<AttrSpec> row_attrs = {{"centres", kInteger}, {"eps", kReal}};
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
      {.name = "row_norm",
       .inputs = 3,
       .optional = bit(1) | bit(2),
       .attrs = row_attrs,
       .infer = infer_row_norm,
       .gradient = row_norm_gradient,
       .saves_inputs = bit(0) | bit(1),
       .decompose = decompose_row_norm},
      {.name = "row_norm_backward",
       .inputs = 3,
       .optional = bit(1),
       .attrs = row_attrs,
       .infer = infer_row_norm_backward,
       .decompose = decompose_row_norm_backward},
      {.name = "channel_norm",
       .inputs = 3,
       .attrs = {{"eps", kReal}},
       .infer = infer_channel_norm,
       .gradient = channel_norm_gradient,
       .saves_inputs = bit(0) | bit(1),
       .saves_outputs = bit(1),
       .constant_outputs = bit(1) | bit(2),
       .decompose = decompose_channel_norm},
      {.name = "channel_norm_backward",
       .inputs = 4,
       .attrs = {{"eps", kReal}},
       .infer = infer_channel_norm_backward,
       .decompose = decompose_channel_norm_backward},
  };
}

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias,
                  double eps) {
  return over_last_axes("layer_norm", x, normalized_shape, weight, bias, true, eps);
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, std::optional<double> eps) {
  return over_last_axes("rms_norm", x, normalized_shape, weight, {}, false,
                        eps.value_or(x.dtype() == float64 ? DBL_EPSILON : FLT_EPSILON));
}

Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight, const Tensor& bias, double eps) {
  detail::expect_floating("group_norm", x);
  if (x.ndim() < 2) fail<ShapeError>("group_norm: the input must be [N, C, ...], but is ", x.shape());
  if (groups < 1) fail<ValueError>("group_norm: groups must be at least 1, but is ", groups);
  if (x.size(1) % groups != 0)
    fail<ShapeError>("group_norm: the channels of ", x.shape(), " do not divide into ", groups, " groups");
  const Shape per_channel{x.shape()[1]};
  check_optional("group_norm", "the weight", weight, per_channel);
  check_optional("group_norm", "the bias", bias, per_channel);
  check_eps("group_norm", eps);

  Dim count = x.size(1) / groups;
  for (int axis = 2; axis < x.ndim(); ++axis) count = count * x.shape()[axis];
  const Tensor rows = x.to(detail::widened(x.dtype())).reshape({x.shape()[0], groups, count});
  Tensor y = row_norm({rows, Tensor(), Tensor()}, {true, eps}).reshape(x.shape());
  if (weight.defined()) y = y * weight.reshape(along_channels(x));
  return (bias.defined() ? y + bias.reshape(along_channels(x)) : y).to(x.dtype());
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                  const Tensor& bias, const BatchNormOptions& options) {
  detail::expect_floating("batch_norm", x);
  if (x.ndim() < 2) fail<ShapeError>("batch_norm: the input must be [N, C, ...], but is ", x.shape());
  const Shape per_channel{x.shape()[1]};
  check_optional("batch_norm", "the running mean", running_mean, per_channel);
  check_optional("batch_norm", "the running variance", running_var, per_channel);
  check_optional("batch_norm", "the weight", weight, per_channel);
  check_optional("batch_norm", "the bias", bias, per_channel);
  check_eps("batch_norm", options.eps);
  if (std::isnan(options.momentum) || options.momentum < 0 || options.momentum > 1) {
    fail<ValueError>("batch_norm: momentum must be from 0 to 1, but is ", options.momentum);
  }

  Dim count = x.shape()[0];
  for (int axis = 2; axis < x.ndim(); ++axis) count = count * x.shape()[axis];
  const bool has_running = running_mean.defined() && running_var.defined();
  if (!options.training && !has_running)
    fail<ValueError>("batch_norm: needs the running mean and variance when not training");

  if (options.training && (!has_running || (count != 0 && count != 1))) {
    const Outputs batch = normalize_by_batch(x, weight, bias, options.eps);
    if (has_running && count.is_symbolic() && detail::is_in_graph(x))
      fail<NoDataError>("batch_norm: cannot train on the symbolic shape ", x.shape(),
                        "; use evaluation mode, or fixed sizes");
    if (!count.is_symbolic() && count > 1) {
      const NoGrad no_grad;
      const double unbiased = static_cast<double>(count) / static_cast<double>(count - 1);
      update_running(running_mean, batch[1], options.momentum, 1);
      update_running(running_var, batch[2], options.momentum, unbiased);
    }
    return batch[0].to(x.dtype());
  }
  const DType wide = detail::widened(x.dtype());
  const Shape shape = along_channels(x);
  Tensor scale = rsqrt(running_var.reshape(shape).to(wide) + options.eps);
  if (weight.defined()) scale = scale * weight.reshape(shape);
  const Tensor y = (x.to(wide) - running_mean.reshape(shape)) * scale;
  return (bias.defined() ? y + bias.reshape(shape) : y).to(x.dtype());
}

}  // namespace reel
