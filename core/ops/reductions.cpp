#include <reel/core/ops/reductions.h>

#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/probe.h>

#include <algorithm>
#include <cmath>

namespace reel {

using detail::axis_of;
using detail::op;

namespace {

// The attribute `axes` has one bit for each axis that is reduced.
std::uint32_t mask_of(const char* who, const Tensor& x, const Ints& axes) {
  const auto every = static_cast<std::uint32_t>((std::uint64_t{1} << x.ndim()) - 1);
  std::uint32_t mask = 0;
  for (const std::int64_t axis : axes) {
    const std::uint32_t one = bit(axis_of(who, axis, x.shape()));
    if ((mask & one) != 0) fail<ShapeError>(who, ": axis ", axis, " of ", x.shape(), " is given twice in ", axes);
    mask |= one;
  }
  return axes.empty() ? every : mask & every;
}

Shape reduced_shape(const Shape& shape, std::int64_t mask, bool keepdim) {
  Shape result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if ((mask & bit(axis)) == 0) {
      result.push_back(shape[axis]);
    } else if (keepdim) {
      result.push_back(1);
    }
  }
  return result;
}

Dim reduced_count(const Shape& shape, std::int64_t mask) {
  Dim count = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if ((mask & bit(axis)) != 0) count = count * shape[axis];
  }
  return count;
}

void add_reduced(const Call& call, Outputs& out, DType dtype) {
  const Shape& shape = call.input(0).shape();
  const std::int64_t mask = call.attrs[0].integer();
  if (mask >> shape.size() != 0)
    fail<ValueError>(call.op.name, ": the mask ", mask, " names axes that ", shape, " lacks");
  out.add(reduced_shape(shape, mask, call.attrs[1].flag()), dtype);
}

void infer_sum(const Call& call, Outputs& out) {
  add_reduced(call, out, is_floating(call.input(0).dtype()) ? call.input(0).dtype() : int64);
}

void infer_mean(const Call& call, Outputs& out) {
  detail::expect_floating("mean", call.input(0));
  add_reduced(call, out, call.input(0).dtype());
}

void infer_squares(const Call& call, Outputs& out) {
  if (call.input(0).dtype() < float32)
    fail<DTypeError>("sum_of_squares: takes float32 or float64, but got ", call.input(0).dtype());
  add_reduced(call, out, call.input(0).dtype());
}

template <bool Position>
void infer_extreme(const Call& call, Outputs& out) {
  const Tensor& x = call.input(0);
  if (reduced_count(x.shape(), call.attrs[0].integer()) == 0) {
    fail<ShapeError>(call.op.name, ": cannot reduce an empty axis of ", x.shape(), ", since nothing has no extreme");
  }
  add_reduced(call, out, Position ? int64 : x.dtype());
}

// Something of the result's shape, made to broadcast against the input.
Tensor unreduced(Backward& b, const Tensor& value) {
  if (value.ndim() == 0 || b.attrs()[1].flag()) return value;
  return value.reshape(reduced_shape(b.input_shape(0), b.attrs()[0].integer(), true));
}

void mean_gradient(Backward& b) {
  const Shape& shape = b.input_shape(0);
  b.set(0, unreduced(b, b.grad() / reduced_count(shape, b.attrs()[0].integer())).expand(shape));
}

void extreme_gradient(Backward& b) {
  const Tensor& x = b.input(0);
  const Tensor chosen = (x == unreduced(b, b.output())) | isnan(x);
  const Tensor ties = apply(op<"sum">(), {chosen}, b.attrs());
  b.set(0, where(chosen, unreduced(b, b.grad() / ties), 0));
}

Tensor reduce(const Op& reduction, const Tensor& x, const Ints& axes, bool keepdim) {
  return apply(reduction, {x}, {mask_of(reduction.name.c_str(), x, axes), keepdim});
}

ValuesAndIndices first_extreme(const Op& find, const Tensor& x, std::int64_t axis, bool keepdim) {
  const Tensor indices = reduce(find, x, axis, true);
  if (x.ndim() == 0) return {x.clone(), indices};
  const Tensor values = gather(x, axis, indices);
  return keepdim ? ValuesAndIndices{values, indices} : ValuesAndIndices{values.squeeze(axis), indices.squeeze(axis)};
}

// Composed reductions compute half precision in float32.
Tensor wide_floats(const char* who, const Tensor& x, const Ints& axes) {
  detail::expect_floating(who, x);
  mask_of(who, x, axes);
  return x.to(detail::widened(x.dtype()));
}

Tensor variance(const Tensor& x, const Ints& axes, const VarianceOptions& options) {
  const Dim count = reduced_count(x.shape(), mask_of("var", x, axes)) - options.correction;
  const Tensor squares = reduce(op<"sum_of_squares">(), x - mean(x, axes, true), axes, options.keepdim);
  if (count.is_symbolic()) return squares / maximum(detail::number(count, x), 0);
  return squares / std::max<std::int64_t>(count, 0);
}

// A power whose slope at 0 is infinite, with the gradient 0 there instead.
Tensor tamed_power(const Tensor& x, double exponent) {
  const Tensor is_zero = x == 0;
  const Tensor rest = where(is_zero, 1, x);
  return where(is_zero, exponent > 0 ? 0 : HUGE_VAL, exponent == 0.5 ? sqrt(rest) : pow(rest, exponent));
}

Tensor wide_norm(const Tensor& x, double p, const Ints& axes, bool keepdim) {
  if (std::isnan(p)) fail<ValueError>("norm: the order is NaN");
  if (p == 2) return tamed_power(reduce(op<"sum_of_squares">(), x, axes, keepdim), 0.5);
  if (p == 0) return sum(where(isnan(x), 1, abs(sign(x))), axes, keepdim);
  if (p == 1) return sum(abs(x), axes, keepdim);
  if (std::isinf(p)) return p > 0 ? amax(abs(x), axes, keepdim) : amin(abs(x), axes, keepdim);
  return tamed_power(sum(p < 2 ? tamed_power(abs(x), p) : pow(abs(x), p), axes, keepdim), 1 / p);
}

}  // namespace

std::vector<Op> detail::reduction_ops() {
  const auto reduction = [](const char* name, void (*infer)(const Call&, Outputs&),
                            void (*gradient)(Backward&) = nullptr) {
    const std::uint32_t saved = gradient == extreme_gradient ? bit(0) : 0;
    return Op{.name = name,
              .inputs = 1,
              .attrs = {{"axes", kInteger}, {"keepdim", kInteger}},
              .infer = infer,
              .gradient = gradient,
              .saves_inputs = saved,
              .saves_outputs = saved};
  };
  Op squares = reduction("sum_of_squares", infer_squares,
                         [](Backward& b) { b.set(0, unreduced(b, 2 * b.grad()) * b.input(0)); });
  squares.saves_inputs = bit(0);
  squares.decompose = [](const Call& c) -> Outputs { return reel::apply(op<"sum">(), {square(c.input(0))}, c.attrs); };
  return {
      squares,
      reduction("sum", infer_sum, [](Backward& b) { b.set(0, unreduced(b, b.grad()).expand(b.input_shape(0))); }),
      reduction("mean", infer_mean, mean_gradient),
      reduction("amax", infer_extreme<false>, extreme_gradient),
      reduction("amin", infer_extreme<false>, extreme_gradient),
      reduction("argmax", infer_extreme<true>),
      reduction("argmin", infer_extreme<true>),
  };
}

Tensor sum(const Tensor& x, const Ints& axes, bool keepdim) { return reduce(op<"sum">(), x, axes, keepdim); }
Tensor mean(const Tensor& x, const Ints& axes, bool keepdim) { return reduce(op<"mean">(), x, axes, keepdim); }
Tensor amax(const Tensor& x, const Ints& axes, bool keepdim) { return reduce(op<"amax">(), x, axes, keepdim); }
Tensor amin(const Tensor& x, const Ints& axes, bool keepdim) { return reduce(op<"amin">(), x, axes, keepdim); }
Tensor max(const Tensor& x) { return amax(x); }
Tensor min(const Tensor& x) { return amin(x); }
ValuesAndIndices max(const Tensor& x, std::int64_t axis, bool keepdim) {
  return first_extreme(op<"argmax">(), x, axis, keepdim);
}
ValuesAndIndices min(const Tensor& x, std::int64_t axis, bool keepdim) {
  return first_extreme(op<"argmin">(), x, axis, keepdim);
}
Tensor argmax(const Tensor& x) { return reduce(op<"argmax">(), x, {}, false); }
Tensor argmin(const Tensor& x) { return reduce(op<"argmin">(), x, {}, false); }
Tensor argmax(const Tensor& x, std::int64_t axis, bool keepdim) { return reduce(op<"argmax">(), x, axis, keepdim); }
Tensor argmin(const Tensor& x, std::int64_t axis, bool keepdim) { return reduce(op<"argmin">(), x, axis, keepdim); }

Tensor any(const Tensor& x, const Ints& axes, bool keepdim) {
  return apply(op<"sum">(), {x.to(bool_)}, {mask_of("any", x, axes), keepdim}) != 0;
}
Tensor all(const Tensor& x, const Ints& axes, bool keepdim) {
  return apply(op<"sum">(), {x == 0}, {mask_of("all", x, axes), keepdim}) == 0;
}

Tensor count_nonzero(const Tensor& x, const Ints& axes, bool keepdim) {
  return apply(op<"sum">(), {x.to(bool_)}, {mask_of("count_nonzero", x, axes), keepdim});
}

Tensor var(const Tensor& x, const Ints& axes, const VarianceOptions& options) {
  return variance(wide_floats("var", x, axes), axes, options).to(x.dtype());
}

Tensor stddev(const Tensor& x, const Ints& axes, const VarianceOptions& options) {
  return tamed_power(variance(wide_floats("stddev", x, axes), axes, options), 0.5).to(x.dtype());
}

// The last of the running products, with the reduced axes joined into one.
Tensor prod(const Tensor& x, const Ints& axes, bool keepdim) {
  const std::uint32_t mask = mask_of("prod", x, axes);
  Ints order;
  for (const bool is_reduced : {false, true}) {
    for (int axis = 0; axis < x.ndim(); ++axis) {
      if (((mask & bit(axis)) != 0) == is_reduced) order.push_back(axis);
    }
  }
  const Dim count = reduced_count(x.shape(), mask);
  Shape joined = reduced_shape(x.shape(), mask, false);
  joined.push_back(count);
  Tensor rows = x.permute(order).reshape(joined);
  if (count.is_symbolic() || count == 0) rows = detail::padded(rows, joined.size() - 1, 1, 0, 1);
  return cumprod(rows, -1).select(-1, -1).clone().reshape(reduced_shape(x.shape(), mask, keepdim));
}

Tensor logsumexp(const Tensor& x, const Ints& axes, bool keepdim) {
  const DType dtype = is_floating(x.dtype()) ? x.dtype() : float32;
  const Tensor wide = x.to(detail::widened(dtype));
  const auto log_of_sum = [&](const Tensor& terms) {
    const Tensor total = sum(terms, axes, keepdim);
    const detail::Probed may_be_zero(detail::Region::lenient);  // if all are masked
    return log(total);
  };
  if (reduced_count(x.shape(), mask_of("logsumexp", x, axes)) == 0) return log_of_sum(wide).to(dtype);
  const Tensor greatest = amax(wide.detach(), axes, true);
  const Tensor shift = where(isfinite(greatest), greatest, 0);
  const Tensor rest = log_of_sum(exp(wide - shift));
  return (rest + shift.reshape(rest.shape())).to(dtype);
}

Tensor norm(const Tensor& x, double p, const Ints& axes, bool keepdim) {
  return wide_norm(wide_floats("norm", x, axes), p, axes, keepdim).to(x.dtype());
}

Tensor normalize(const Tensor& x, double p, std::int64_t axis, double eps) {
  const Tensor wide = wide_floats("normalize", x, axis);
  return (wide / clamp(wide_norm(wide, p, axis, true), eps)).to(x.dtype());
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const int leading = x.ndim() - shape.size();
  std::uint32_t mask = 0;
  bool only_leading = true;
  for (int axis = 0; axis < x.ndim() || leading < 0; ++axis) {
    const bool shrinks = axis >= leading && leading >= 0 && shape[axis - leading] != x.shape()[axis];
    if (leading < 0 || (shrinks && shape[axis - leading] != 1))
      fail<ShapeError>("sum_to: ", shape, " does not broadcast to ", x.shape());
    if (axis < leading || shrinks) mask |= bit(axis);
    only_leading &= !shrinks;
  }
  const Tensor total = apply(op<"sum">(), {x}, {mask, !only_leading});
  return total.ndim() == shape.size() ? total : total.reshape(shape);
}

}  // namespace reel
