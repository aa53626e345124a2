// The op that a graph's passes make of pointwise chains.
#include <reel/core/dispatch.h>
#include <reel/core/internal/fused.h>

#include <algorithm>
#include <cmath>

#include "tests/ops/table.h"

namespace reel::test {
namespace {

detail::FusedStep step(const char* op, std::array<std::uint8_t, 3> operands, int output = -1, DType dtype = float32) {
  return {.op = static_cast<std::uint16_t>(detail::fusable_number(find_op(op))),
          .operands = operands,
          .output = static_cast<std::int8_t>(output),
          .dtype = dtype};
}

// With t = tanh(x * y + z), it gives t < x, and then t * t where that holds and z elsewhere. The first is only counted.
Tensor chain(X x, P /*params*/) {
  const DType dtype = x[0].dtype();
  const detail::KeptAttrs attrs =
      detail::fused_attrs(dtype, 3,
                          {step("mul", {0, 1}), step("add", {3, 2}), step("tanh", {4}), step("copy", {5}),
                           step("less", {6, 0}, 0, bool_), step("mul", {5, 6}), step("where", {7, 8, 2}, 1, dtype)});
  const Outputs outputs = apply_all(find_op("fused"), {x[0], x[1], x[2]}, attrs.list());
  return outputs[1] + outputs[0];
}

}  // namespace

void add_fused_rows(Table& table) {
  const auto reference = [](A x, P) {
    return each_element(x, [](const Values& v) {
      const double t = std::tanh(v[0] * v[1] + v[2]);
      return t < v[0] ? t * t + 1 : v[2];
    });
  };
  Row& row = table.add("fused", chain, reference).on([](DType dtype) { return dtype >= float32; }).without_gradient();
  // A hyperbolic tangent is never near these, so the comparison does not hang on rounding.
  const auto far = [](const Sizes& shape) { return in(shape).over(-1.5, 2, 3); };
  for (const Sizes& shape : {Sizes{3, 4}, {}, {0}, {1}, {2, 3, 5, 7}, {513}, {263, 271}})
    row.sample({far(shape), in(shape), in(shape)});
  row.sample({far({3, 1}), in({4}), in({})}).sample({far({}), in({37, 1}), in({37, 41})});
  row.refuses<ShapeError>({far({3}), in({4}), in({3})}, {}, {"fused", "[3]", "[4]"});
}

}  // namespace reel::test
