// Picking and placing elements by their positions along one axis. A device may leave these to `take` and `put`.
#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/more_ops.h>
#include <reel/core/internal/selection.h>

namespace reel {

using detail::existing_axis;
using detail::op;

namespace {

// An op's axis, which counts from the front.
int checked_axis(const Call& call, const Tensor& positions) {
  const char* who = call.op.name.c_str();
  if (positions.dtype() != int64) fail<DTypeError>(who, ": positions must be int64, but are ", positions.dtype());
  const int axis = existing_axis(who, call.attrs[0].integer(), call.input(0));
  if (axis != call.attrs[0].integer()) fail<ShapeError>(who, ": the op counts its axis from the front");
  return axis;
}

void expect_fitting(const char* who, const Tensor& x, int axis, const Tensor& positions) {
  for (int other = 0; other < x.ndim(); ++other) {
    if (positions.ndim() != x.ndim() ||
        (other != axis && detail::exceeds(positions.shape()[other], x.shape()[other]))) {
      fail<ShapeError>(who, ": positions ", positions.shape(), " do not fit ", x.shape(),
                       "\n  they need as many axes, and none larger except axis ", axis);
    }
  }
}

Tensor positions_for(const char* who, const Tensor& x, const Tensor& positions) {
  if (positions.dtype() == int64 && positions.device() == x.device()) return positions;
  return detail::broadcast_positions(who, {positions}, x.device())[0];
}

// For each of `positions`, which run along one axis, its coordinates along all of them.
std::vector<Tensor> coordinates_of(const Tensor& positions, std::int64_t axis) {
  std::vector<Tensor> coordinates(positions.ndim(), positions);
  for (int other = 0; other < positions.ndim(); ++other) {
    if (other != axis) coordinates[other] = detail::positions_along(positions, other).expand(positions.shape());
  }
  return coordinates;
}

Tensor zeros_for_input(Backward& b) {
  return zeros(b.input_shape(0), {.dtype = b.grad().dtype(), .device = b.grad().device()});
}

void infer_gather(const Call& call, Outputs& out) {
  expect_fitting("gather", call.input(0), checked_axis(call, call.input(1)), call.input(1));
  out.add(call.input(1).shape(), call.input(0).dtype());
}

void infer_index_select(const Call& call, Outputs& out) {
  const int axis = checked_axis(call, call.input(1));
  detail::expect_rank("index_select", "the positions", call.input(1), 1, "a vector");
  out.add(detail::resized(call.input(0).shape(), axis, call.input(1).shape()[0]), call.input(0).dtype());
}

Outputs decompose_index_select(const Call& call) {
  const std::int64_t axis = call.attrs[0].integer();
  return detail::take(call.input(0).transpose(0, axis), {call.input(1)}).transpose(0, axis);
}

// The inputs are the tensor, the values and their positions.
void infer_scatter(const Call& call, Outputs& out) {
  const Tensor& x = call.input(0);
  const Tensor& positions = call.input(2);
  expect_fitting("scatter", x, checked_axis(call, positions), positions);
  detail::expect_shape("scatter", "the values", call.input(1), positions.shape());
  detail::expect_same_dtype("scatter", x, call.input(1));
  if (call.attrs[1].flag() && is_half(x.dtype()))
    fail<DTypeError>("scatter: the op does not accumulate in ", x.dtype(), "; use scatter_add");
  if (x.impl().numel == 0 && numel(positions.shape()) != 0)
    fail<IndexError>("scatter: every index is out of range for the empty shape ", x.shape());
  out.add_like(x, x.dtype());
}

// Which of the written values are still there, as opposed to overwritten by a later one at the same position.
Tensor survivors(const Shape& whole, std::int64_t axis, const Tensor& positions) {
  const Tensor writers = detail::positions_along(positions, static_cast<int>(axis)).expand(positions.shape());
  const Tensor last = scatter(zeros(whole, {.dtype = int64, .device = positions.device()}), axis, positions, writers);
  return gather(last, axis, positions) == writers;
}

void scatter_gradient(Backward& b) {
  const std::int64_t axis = b.attrs()[0].integer();
  const bool accumulated = b.attrs()[1].flag();
  const Tensor& positions = b.input(2);
  if (b.needs(0)) b.set(0, accumulated ? b.grad() : scatter(b.grad(), axis, positions, 0));
  if (!b.needs(1)) return;
  const Tensor selected = gather(b.grad(), axis, positions);
  b.set(1, accumulated ? selected : where(survivors(b.input_shape(0), axis, positions), selected, 0));
}

Tensor scattered(const char* who, const Tensor& x, std::int64_t axis, const Tensor& positions, Tensor values,
                 bool accumulate) {
  const int at = existing_axis(who, axis, x);
  const Tensor ids = positions_for(who, x, positions);
  expect_fitting(who, x, at, ids);
  detail::expect_same_dtype(who, x, values);
  const Shape given = values.shape();
  for (int each = 0; each < x.ndim(); ++each) {
    const Dim size = positions.shape()[each];
    if (given.size() != x.ndim() || detail::exceeds(size, given[each])) {
      fail<ShapeError>(who, ": the values ", given, " do not cover the positions ", positions.shape(),
                       "\n  they need as many axes, and none smaller");
    }
    if (size != given[each]) values = values.narrow(each, 0, size);
  }
  // A half-precision sum stops growing after a few thousand terms.
  const DType dtype = accumulate ? detail::widened(x.dtype()) : x.dtype();
  return apply(op<"scatter">(), {x.to(dtype), values.to(dtype), ids}, {at, accumulate}).to(x.dtype());
}

}  // namespace

std::vector<Op> detail::gathering_ops() {
  const AttrSpec axis{"axis", kInteger};
  return {
      {.name = "index_select",
       .inputs = 2,
       .attrs = {axis},
       .infer = infer_index_select,
       .gradient =
           [](Backward& b) { b.set(0, index_add(zeros_for_input(b), b.attrs()[0].integer(), b.input(1), b.grad())); },
       .saves_inputs = bit(1),
       .decompose = decompose_index_select},
      {.name = "gather",
       .inputs = 2,
       .attrs = {axis},
       .infer = infer_gather,
       .gradient =
           [](Backward& b) { b.set(0, scatter_add(zeros_for_input(b), b.attrs()[0].integer(), b.input(1), b.grad())); },
       .saves_inputs = bit(1),
       .decompose = [](const Call& c) -> Outputs {
         return take(c.input(0), coordinates_of(c.input(1), c.attrs[0].integer()));
       }},
      {.name = "scatter",
       .inputs = 3,
       .attrs = {axis, {"accumulate", kInteger}},
       .infer = infer_scatter,
       .gradient = scatter_gradient,
       .saves_inputs = bit(2),
       .decompose = [](const Call& c) -> Outputs {
         return index_put(c.input(0), coordinates_of(c.input(2), c.attrs[0].integer()), c.input(1), c.attrs[1].flag());
       }},
  };
}

Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& positions) {
  const int at = existing_axis("index_select", axis, x);
  detail::expect_rank("index_select", "the positions", positions, 1, "a vector");
  const Tensor ids = positions_for("index_select", x, positions);
  return at == 0 ? apply(op<"take">(), {x, ids}) : apply(op<"index_select">(), {x, ids}, {at});
}

Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& positions) {
  const int at = existing_axis("gather", axis, x);
  return apply(op<"gather">(), {x, positions_for("gather", x, positions)}, {at});
}

Tensor scatter(const Tensor& x, std::int64_t axis, const Tensor& positions, const Tensor& values) {
  return scattered("scatter", x, axis, positions, values, false);
}

Tensor scatter(const Tensor& x, std::int64_t axis, const Tensor& positions, Scalar value) {
  detail::expect_fits("scatter", value, x.dtype());
  return scatter(x, axis, positions, full(positions.shape(), value, {.dtype = x.dtype(), .device = x.device()}));
}

Tensor scatter_add(const Tensor& x, std::int64_t axis, const Tensor& positions, const Tensor& values) {
  return scattered("scatter_add", x, axis, positions, values, true);
}

}  // namespace reel
