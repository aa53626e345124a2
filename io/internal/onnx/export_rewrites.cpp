// Ops that ONNX lacks and that have no decomposition, in terms of those that it has.
#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/selection.h>
#include <reel/io/internal/onnx/lowering.h>

#include <cmath>
#include <map>
#include <numbers>

namespace reel::io::onnx {
namespace {

using reel::detail::op;
using reel::detail::take;
using std::numbers::pi;

constexpr TensorOptions kOnMeta{.device = Device(DeviceType::meta)};

// An input of a pointwise op, in the dtype that its kernel computes in.
Tensor operand(const Call& call, int i = 0) {
  const DType dtype = reel::detail::result_type(call.inputs);
  return call.input(i).to(is_floating(dtype) ? reel::detail::widened(dtype) : int64);
}

Tensor real(const Call& call, int i = 0) {
  return reel::detail::result_type(call.inputs) == float64 ? operand(call, i) : call.input(i).to(float32);
}

Shape result_shape(const Call& call) { return reel::apply(call.op, call.inputs, call.attrs).shape(); }

// In these two, the rounding error of `u` cancels.
Outputs exp_less_one(const Call& call) {
  const Tensor x = real(call);
  const Tensor u = exp(x);
  return where(abs(x) < 0.5, where(u == 1, x, (u - 1) * (x / log(u))), u - 1);
}

Outputs log_one_plus(const Call& call) {
  const Tensor x = real(call);
  const Tensor u = x + 1;
  return where((u == 1) | (u == HUGE_VAL), x, log(u) * (x / (u - 1)));
}

// A result that is within rounding of a whole number is that number, if the power is exact.
Tensor logarithm(const Tensor& x, double base) {
  const Tensor y = log(x) / std::log(base);
  return where(pow(base, round(y)) == x, round(y), y);
}

Outputs angle(const Call& call) {
  const Tensor y = real(call, 0);
  const Tensor x = real(call, 1);
  const auto has_sign_bit = [](const Tensor& v) { return (v < 0) | (1 / v < 0); };
  const Tensor acute = atan(where(abs(y) == abs(x), (y != 0).to(x.dtype()), abs(y) / abs(x)));
  const Tensor upper = where(has_sign_bit(x), pi - acute, acute);
  return where(has_sign_bit(y), -upper, upper);
}

Tensor crosses_zero(const Tensor& rest, const Tensor& divisor) { return (rest != 0) & ((rest < 0) ^ (divisor < 0)); }

Outputs floored_remainder(const Call& call) {
  const Tensor b = operand(call, 1);
  const Tensor rest = fmod(operand(call), b);
  return where(crosses_zero(rest, b), rest + b, rest);
}

Outputs floored_quotient(const Call& call) {
  const Tensor a = real(call, 0);
  const Tensor b = real(call, 1);
  const Tensor rest = fmod(a, b);
  return where(b == 0, a / b, round((a - rest) / b - crosses_zero(rest, b).to(a.dtype())));
}

Outputs evenly_spaced(const Call& call) {
  const Dim count = call.attrs[0].shape()[0];
  const Tensor steps = arange(count, kOnMeta);
  return where(steps == count - 1, call.attrs[5].real(),
               steps.to(float64) * call.attrs[4].real() + call.attrs[3].real());
}

Outputs on_diagonal(const Call& call) {
  const std::int64_t offset = call.attrs[0].integer();
  const Dim columns = call.input(0).shape()[-1];
  const Tensor places = arange(result_shape(call)[-1], kOnMeta) * (columns + 1);
  return index_select(call.input(0).flatten(-2), -1, places + (offset >= 0 ? Dim(offset) : columns * -offset));
}

Outputs by_strides(const Call& call) {
  const Shape& shape = call.attrs[0].shape();
  Tensor places = full({}, call.attrs[2].dim(), kOnMeta);
  for (int axis = 0; axis < shape.size(); ++axis)
    places = places.unsqueeze(-1) + arange(shape[axis], kOnMeta) * call.attrs[1].ints()[axis];
  return take(call.input(0), {places});
}

// The tensor with its indexed axes joined, and positions along that axis. They are the inputs from `first` on.
std::pair<Tensor, Tensor> along_one_axis(const Call& call, int first) {
  const Tensor& x = call.input(0);
  Tensor places;
  for (int axis = 0; axis < call.inputs.size() - first; ++axis) {
    const Tensor& given = call.input(first + axis);
    const Tensor from_front = where(given < 0, given + x.shape()[axis], given);
    places = axis == 0 ? from_front : places * x.shape()[axis] + from_front;
  }
  return {x.flatten(0, call.inputs.size() - first - 1), places};
}

Outputs taken(const Call& call) {
  const auto [rows, places] = along_one_axis(call, 1);
  return take(rows, {places});
}

Outputs put(const Call& call) {
  const auto [rows, places] = along_one_axis(call, 2);
  const Tensor values = call.input(1).reshape(reel::detail::resized(rows.shape(), 0, numel(places.shape())));
  return reel::apply(call.op, {rows, values, places.flatten()}, call.attrs).reshape(call.input(0).shape());
}

// `argmax` or `argmin` over several axes, or none.
Outputs found(const Call& call) {
  const Tensor& x = call.input(0);
  Ints order;
  Shape rows = {1, 1};
  for (const int is_reduced : {0, 1}) {
    for (int axis = 0; axis < x.ndim(); ++axis) {
      if ((call.attrs[0].integer() >> axis & 1) != is_reduced) continue;
      order.push_back(axis);
      rows[is_reduced] = rows[is_reduced] * x.shape()[axis];
    }
  }
  return reel::apply(call.op, {x.permute(order).reshape(rows)}, {bit(1), false}).reshape(result_shape(call));
}

// Compares each value with every element.
Outputs searched(const Call& call) {
  const Tensor sorted = call.input(0).ndim() > 1 ? call.input(0).unsqueeze(-2) : call.input(0);
  const Tensor values = call.input(1).unsqueeze(-1);
  if (call.attrs[0].flag()) return sum((sorted <= values) | isnan(values), -1);
  return sum((sorted < values) | (isnan(values) & ~isnan(sorted)), -1);
}

// Scans in strides that double. Step `i` combines each element from `stride` on with the one that far before it.
class Doubling {
 public:
  explicit Doubling(const Call& call) : axis_(call.attrs[0].integer()), length_(call.input(0).size(axis_)) {}

  bool next() { return (stride_ = std::max<std::int64_t>(2 * stride_, 1)) < length_; }
  Tensor early(const Tensor& x) const { return x.narrow(axis_, 0, length_ - stride_); }
  Tensor late(const Tensor& x) const { return x.narrow(axis_, stride_, length_ - stride_); }
  Tensor with_late(const Tensor& x, const Tensor& values) const {
    return cat({x.narrow(axis_, 0, stride_), values}, axis_);
  }

 private:
  std::int64_t axis_;
  std::int64_t length_;
  std::int64_t stride_ = 0;
};

template <Tensor (*Combine)(const Tensor&, const Tensor&)>
Outputs scanned(const Call& call) {
  Tensor x = call.input(0);
  for (Doubling step(call); step.next();) x = step.with_late(x, Combine(step.early(x), step.late(x)));
  return x;
}

Outputs linearly_scanned(const Call& call) {
  Tensor a = call.input(0);
  Tensor b = call.input(1);
  for (Doubling step(call); step.next();) {
    b = step.with_late(b, step.late(a) * step.early(b) + step.late(b));
    a = step.with_late(a, step.late(a) * step.early(a));
  }
  return b;
}

Outputs class_losses(const Call& call) {
  const Tensor logits = call.input(0).to(reel::detail::widened(call.input(0).dtype()));
  const Tensor& target = call.input(1);
  const Tensor surprise = -log_softmax(logits);
  const Tensor largest = amax(logits, 1);
  return {target.dtype() == int64 ? gather(surprise, 1, target.unsqueeze(1)).squeeze(1)
                                  : sum(where(target == 0, 0, target * surprise), 1),
          stack({largest, sum(exp(logits - largest.unsqueeze(1)), 1)})};
}

Outputs logit_losses(const Call& call) {
  const Tensor x = real(call, 0);
  const Tensor y = real(call, 1);
  const Tensor share = where(x < 0, -y, 1 - y);
  return where(share == 0, 0, share * x) + log1p(exp(-abs(x)));
}

Outputs probability_losses(const Call& call) {
  const Tensor x = real(call, 0);
  const Tensor y = real(call, 1);
  return (y - 1) * maximum(log1p(-x), -100) - y * maximum(log(x), -100);
}

// A convolution in which samples are channels, and the stride and the dilation change places.
Outputs weight_gradient(const Call& call) {
  const Tensor& grad = call.input(0);
  const Shape& in = call.input(1).shape();
  const Shape& weight = call.attrs[4].shape();
  const std::int64_t groups = call.attrs[3].integer();
  const Tensor images = call.input(1).reshape({in[0], groups, weight[1], in[2], in[3]}).transpose(0, 2).flatten(1, 2);
  const Tensor whole = conv2d(images, grad.transpose(0, 1), {},
                              {.stride = call.attrs[2].ints(),
                               .padding = call.attrs[1].ints(),
                               .dilation = call.attrs[0].ints(),
                               .groups = groups});
  return whole.narrow(2, 0, weight[2]).narrow(3, 0, weight[3]).transpose(0, 1);
}

Outputs spread_over_windows(const Call& call) {
  const Tensor& grad = call.input(0);
  const Strides& window = call.attrs[0].ints();
  const Tensor shares =
      full({grad.shape()[1], 1, window[0], window[-1]}, 1 / static_cast<double>(window[0] * window[-1]),
           {.dtype = grad.dtype(), .device = grad.device()});
  return reel::apply(op<"conv2d_input_gradient">(), {grad, shares},
                     {call.attrs[1], call.attrs[2], Ints(1), grad.size(1), call.attrs[3]});
}

}  // namespace

Rewrite rewrite_for(std::string_view op) {
  using C = const Call&;
  static const auto* const table = new std::map<std::string_view, Rewrite>{
      {"expm1", exp_less_one},
      {"log1p", log_one_plus},
      {"log2", [](C c) -> Outputs { return logarithm(real(c), 2); }},
      {"log10", [](C c) -> Outputs { return logarithm(real(c), 10); }},
      {"rsqrt", [](C c) -> Outputs { return 1 / sqrt(real(c)); }},
      {"atan2", angle},
      {"gelu", [](C c) -> Outputs { return real(c) * (erf(real(c) / std::numbers::sqrt2) + 1) * 0.5; }},
      {"sign", [](C c) -> Outputs { return (c.input(0) > 0).to(int32) - (c.input(0) < 0).to(int32); }},
      {"trunc", [](C c) -> Outputs { return where(c.input(0) < 0, ceil(c.input(0)), floor(c.input(0))); }},
      {"remainder", floored_remainder},
      {"floor_divide", floored_quotient},
      {"linspace", evenly_spaced},
      {"diagonal", on_diagonal},
      {"strided_view", by_strides},
      {"take", taken},
      {"put", put},
      {"argmax", found},
      {"argmin", found},
      {"searchsorted", searched},
      {"cumprod", scanned<(&reel::operator*)>},
      {"running_max", scanned<maximum>},
      {"running_min", scanned<minimum>},
      {"linear_scan", linearly_scanned},
      {"cross_entropy", class_losses},
      {"binary_cross_entropy_with_logits", logit_losses},
      {"binary_cross_entropy", probability_losses},
      {"conv2d_weight_gradient", weight_gradient},
      {"avg_pool2d_backward", spread_over_windows},
  };
  const auto entry = table->find(op);
  return entry != table->end() ? entry->second : nullptr;
}

}  // namespace reel::io::onnx
