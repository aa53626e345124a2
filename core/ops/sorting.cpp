#include <reel/core/ops/sorting.h>

#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>

#include <cmath>

namespace reel {

using detail::axis_of;
using detail::op;

namespace {

// Gives the first `count` positions in the order of the last axis.
void infer_argsort(const Call& call, Outputs& out) {
  const Tensor& x = call.input(0);
  const int last = detail::existing_axis("argsort", -1, x);
  const Dim count = call.attrs[0].dim();
  if (detail::is_negative(count) || detail::exceeds(count, x.shape()[last]))
    fail<ValueError>("topk: k must be from 0 to the size of the axis, ", x.shape()[last], ", but is ", count);
  out.add(detail::resized(x.shape(), last, count), int64);
}

void infer_searchsorted(const Call& call, Outputs& out) {
  const Tensor& sorted = call.input(0);
  const Tensor& values = call.input(1);
  const int last = detail::existing_axis("searchsorted", -1, sorted);
  detail::expect_same_dtype("searchsorted", sorted, values);
  if (last > 0 && (values.ndim() != sorted.ndim() ||
                   detail::resized(values.shape(), last, sorted.shape()[last]) != sorted.shape())) {
    fail<ShapeError>("searchsorted: cannot look for ", values.shape(), " in ", sorted.shape(),
                     "\n  unless that is a vector, they may differ only along the last axis");
  }
  out.add(values.shape(), int64);
}

Dim length_of(const char* who, const Tensor& x, std::int64_t axis) {
  const int at = axis_of(who, axis, x.shape());
  return x.ndim() == 0 ? Dim(1) : x.shape()[at];
}

Tensor first_in_order(const Tensor& x, std::int64_t axis, Dim count, bool descending) {
  const auto along_last = [&](const Tensor& rows) { return apply(op<"argsort">(), {rows}, {count, descending}); };
  if (x.ndim() == 0) return along_last(x.unsqueeze(0)).squeeze();
  return along_last(x.transpose(axis, -1)).transpose(axis, -1);
}

ValuesAndIndices picked(const Tensor& x, std::int64_t axis, const Tensor& indices) {
  return {x.ndim() == 0 ? index_select(x.unsqueeze(0), 0, indices.flatten()).squeeze() : gather(x, axis, indices),
          indices};
}

// The elements in order, and which of them differ from the one before.
struct Runs {
  Runs(const Tensor& x, SourceLine line) : sorted(sort(x.flatten())) {
    const Dim count = sorted.values.shape()[0];
    const Tensor before = detail::padded(sorted.values, 0, 1, 0, 0).narrow(0, 0, count);
    is_first = (sorted.values != before) | (detail::positions_along(before, 0) == 0);
    starts = nonzero(is_first, line).squeeze(1);
  }

  Tensor values() const { return index_select(sorted.values, 0, starts); }

  ValuesAndIndices sorted;
  Tensor is_first;
  Tensor starts;
};

}  // namespace

std::vector<Op> detail::sorting_ops() {
  return {
      {.name = "argsort",
       .inputs = 1,
       .attrs = {{"count", kInteger}, {"descending", kInteger}},
       .infer = infer_argsort},
      {.name = "searchsorted", .inputs = 2, .attrs = {{"right", kInteger}}, .infer = infer_searchsorted},
  };
}

Tensor argsort(const Tensor& x, std::int64_t axis, bool descending) {
  return first_in_order(x, axis, length_of("argsort", x, axis), descending);
}

ValuesAndIndices sort(const Tensor& x, std::int64_t axis, bool descending) {
  return picked(x, axis, first_in_order(x, axis, length_of("sort", x, axis), descending));
}

ValuesAndIndices topk(const Tensor& x, Dim k, std::int64_t axis, bool largest) {
  axis_of("topk", axis, x.shape());
  return picked(x, axis, first_in_order(x, axis, k, largest));
}

ValuesAndIndices median(const Tensor& x, std::int64_t axis, bool keepdim) {
  const Dim length = length_of("median", x, axis);
  if (length == 0) fail<ShapeError>("median: cannot reduce an empty axis of ", x.shape());
  if (x.ndim() == 0) return sort(x);
  const Dim middle = (length - 1) / 2;
  Tensor indices = first_in_order(x, axis, middle + 1, false).narrow(axis, middle, 1);
  if (is_floating(x.dtype())) {
    const auto [has_nan, first_nan] = max(isnan(x), axis, true);
    indices = where(has_nan, first_nan, indices);
  }
  const Tensor values = gather(x, axis, indices);
  return keepdim ? ValuesAndIndices{values, indices} : ValuesAndIndices{values.squeeze(axis), indices.squeeze(axis)};
}

Tensor median(const Tensor& x) {
  if (numel(x.shape()) == 0) fail<ShapeError>("median: ", x.shape(), " is empty, and nothing has no middle");
  const Tensor middle = median(x.detach().flatten(), 0).values;
  // It is the greatest of the elements that do not exceed it, and `amax` shares the gradient among ties.
  return is_floating(x.dtype()) ? amax(where(x > middle, -HUGE_VAL, x)) : middle;
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right) {
  const DType dtype = promote_types(sorted.dtype(), values.dtype());
  return apply(op<"searchsorted">(), {sorted.to(dtype), values.to(dtype)}, {right});
}

Tensor unique(const Tensor& x, SourceLine line) { return Runs(x, line).values(); }

Unique unique_all(const Tensor& x, SourceLine line) {
  const Runs runs(x, line);
  const Tensor numbers = cumsum(runs.is_first, 0) - 1;
  const Tensor ends = detail::padded(runs.starts, 0, 0, 1, x.numel()).narrow(0, 1, runs.starts.size(0));
  return {runs.values(), index_put(numbers, {runs.sorted.indices}, numbers).reshape(x.shape()), ends - runs.starts};
}

}  // namespace reel
