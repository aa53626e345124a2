// The gradient of each scan is a scan the other way, so there are derivatives of every order, and none divides.
#include <reel/core/ops/scans.h>

#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>

namespace reel {

using detail::axis_of;
using detail::op;
using detail::reversed;

namespace {

// The functions convert to the dtypes that the kernels compute in.
DType scanned_type(DType dtype) { return is_floating(dtype) ? detail::widened(dtype) : int64; }

void infer_scan(const Call& call, Outputs& out) {
  const char* who = call.op.name.c_str();
  const Tensor& x = call.input(0);
  if (x.dtype() != scanned_type(x.dtype()))
    fail<DTypeError>(who, ": the op takes float32, float64 or int64, but got ", x.dtype());
  if (detail::existing_axis(who, call.attrs[0].integer(), x) != call.attrs[0].integer())
    fail<ShapeError>(who, ": the op counts its axis from the front");
  const Tensor& last = call.input(call.inputs.size() - 1);
  detail::expect_same_dtype(who, x, last);
  detail::expect_shape(who, "each input", last, x.shape());
  out.add(x.shape(), x.dtype());
}

Tensor scan(const Op& kind, const Tensor& x, std::int64_t axis) {
  const int at = axis_of(kind.name.c_str(), axis, x.shape());
  const Tensor wide = x.to(scanned_type(x.dtype()));
  const Tensor running = x.ndim() == 0 ? wide.clone() : apply(kind, {wide}, {at});
  return is_half(x.dtype()) ? running.to(x.dtype()) : running;
}

int scanned_axis(Backward& b) { return static_cast<int>(b.attrs()[0].integer()); }

// Each element's predecessor, with `first` for the one that has none.
Tensor previous(const Tensor& x, int axis, Scalar first) {
  return detail::padded(x, axis, 1, 0, first).narrow(axis, 0, x.shape()[axis]);
}

// What reaches each output directly and through all later ones, where output i is `input(0)[i]` times output i - 1.
Tensor whole_gradient(Backward& b) {
  const int axis = scanned_axis(b);
  return reversed(linear_scan(previous(reversed(b.input(0), axis), axis, 0), reversed(b.grad(), axis), axis), axis);
}

void cumsum_gradient(Backward& b) {
  const int axis = scanned_axis(b);
  b.set(0, reversed(cumsum(reversed(b.grad(), axis), axis), axis));
}

void cumprod_gradient(Backward& b) { b.set(0, whole_gradient(b) * previous(b.output(), scanned_axis(b), 1)); }

void linear_scan_gradient(Backward& b) {
  const Tensor whole = whole_gradient(b);
  if (b.needs(0)) b.set(0, whole * previous(b.output(), scanned_axis(b), 0));
  if (b.needs(1)) b.set(1, whole);
}

ValuesAndIndices running_extreme(const char* who, const Op& kind, const Tensor& x, std::int64_t axis) {
  const int at = axis_of(who, axis, x.shape());
  if (x.ndim() == 0) return {x.clone(), zeros({}, {.dtype = int64, .device = x.device()})};
  const Tensor is_chosen = (x == scan(kind, x, at)) | isnan(x);
  const Tensor indices = detail::running_max(where(is_chosen, detail::positions_along(x, at), 0), at);
  return {gather(x, at, indices), indices};
}

}  // namespace

std::vector<Op> detail::scan_ops() {
  const auto declared = [](const char* name, int inputs, void (*gradient)(Backward&), std::uint32_t saved) {
    return Op{.name = name,
              .inputs = inputs,
              .attrs = {{"axis", kInteger}},
              .infer = infer_scan,
              .gradient = gradient,
              .saves_inputs = saved,
              .saves_outputs = saved,
              .constant_outputs = gradient == nullptr ? bit(0) : 0};
  };
  return {
      declared("cumsum", 1, cumsum_gradient, 0),
      declared("cumprod", 1, cumprod_gradient, bit(0)),
      declared("linear_scan", 2, linear_scan_gradient, bit(0)),
      declared("running_max", 1, nullptr, 0),
      declared("running_min", 1, nullptr, 0),
  };
}

Tensor detail::running_max(const Tensor& x, int axis) { return apply(op<"running_max">(), {x}, {axis}); }

Tensor cumsum(const Tensor& x, std::int64_t axis) { return scan(op<"cumsum">(), x, axis); }
Tensor cumprod(const Tensor& x, std::int64_t axis) { return scan(op<"cumprod">(), x, axis); }
ValuesAndIndices cummax(const Tensor& x, std::int64_t axis) {
  return running_extreme("cummax", op<"running_max">(), x, axis);
}
ValuesAndIndices cummin(const Tensor& x, std::int64_t axis) {
  return running_extreme("cummin", op<"running_min">(), x, axis);
}

Tensor linear_scan(const Tensor& a, const Tensor& b, std::int64_t axis) {
  for (const Tensor* x : {&a, &b}) detail::expect_floating("linear_scan", *x);
  const Shape shape = broadcast_shapes(a.shape(), b.shape(), "linear_scan");
  const DType dtype = detail::result_type({a, b});
  const Tensor factors = a.to(detail::widened(dtype)).expand(shape);
  const Tensor terms = b.to(factors.dtype()).expand(shape);
  return apply(op<"linear_scan">(), {factors, terms}, {detail::existing_axis("linear_scan", axis, terms)}).to(dtype);
}

}  // namespace reel
