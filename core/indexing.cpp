#include <reel/core/indexing.h>

#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>
#include <reel/core/internal/selection.h>

#include <algorithm>

namespace reel {
namespace {

using Kind = Index::Kind;

bool is_mask(const Index& index) { return index.kind == Kind::tensor && index.tensor.dtype() == bool_; }

int axes_consumed(const Index& index) {
  if (index.kind == Kind::new_axis || index.kind == Kind::ellipsis) return 0;
  return is_mask(index) ? index.tensor.ndim() : 1;
}

Tensor take_slice(const Tensor& x, int axis, const indexing::Slice& slice) {
  if (slice.step == 0) fail<ValueError>("slice: the step must not be 0");
  if (!slice.start.given && !slice.stop.given && slice.step == 1) return x;
  const Dim size = x.shape()[axis];
  const std::int64_t step = std::max(slice.step, -INT64_MAX / 2);
  const Dim lowest = step > 0 ? 0 : -1;
  const Dim highest = size + lowest;
  const auto resolve = [&](const indexing::Bound& bound, Dim open) {
    if (!bound.given) return open;
    // A symbolic axis cannot clip a bound, other than one so far out that it stands for the end.
    if (size.is_symbolic() && !bound.value.is_symbolic() && std::abs(bound.value.code()) >= INT32_MAX)
      return bound.value < 0 ? lowest : highest;
    const Dim at = detail::is_negative(bound.value) ? bound.value + size : bound.value;
    if (at.is_symbolic() || size.is_symbolic()) return at;
    return Dim(std::clamp<std::int64_t>(at, lowest, highest));
  };
  const Dim start = resolve(slice.start, step > 0 ? lowest : highest);
  const Dim stop = resolve(slice.stop, step > 0 ? highest : lowest);
  const Dim distance = step > 0 ? stop - start : start - stop;
  const bool is_empty = !distance.is_symbolic() && distance <= 0;
  const Dim count = is_empty ? Dim(0) : (distance - 1) / std::abs(step) + 1;
  return apply(detail::op<"slice">(), {x}, {axis, is_empty ? Dim(0) : start, count, is_empty || count == 1 ? 1 : step});
}

// An index with its integers, slices and new axes applied, and its tensors left to do.
struct Resolved {
  Tensor view;
  std::vector<Tensor> positions;
  Ints axes;             // of the view, one for each of the positions
  int first = -1;        // where the first integer or tensor stood
  bool adjacent = true;  // whether those all stood together
};

void add_mask(Resolved& into, int& axis, Tensor mask) {
  if (mask.ndim() == 0) {
    into.view = into.view.unsqueeze(axis);
    mask = mask.unsqueeze(0);
  }
  for (int i = 0; i < mask.ndim(); ++i) {
    if (mask.shape()[i] != into.view.shape()[axis + i]) {
      fail<ShapeError>("index: a mask ", mask.shape(), " does not match ", into.view.shape(), " from axis ", axis);
    }
  }
  if (mask.device().is_meta()) {
    fail<NoDataError>("index: what a mask ", mask.shape(), " selects depends on its values, and on meta it has none",
                      "\n  in a graph, use where or masked_fill, which keep the shape");
  }
  const Tensor coordinates = nonzero(mask);
  for (int i = 0; i < mask.ndim(); ++i) {
    into.positions.push_back(coordinates.select(1, i));
    into.axes.push_back(axis++);
  }
}

Resolved resolve(const Tensor& x, std::initializer_list<Index> indices) {
  int consumed = 0;
  for (const Index& index : indices) consumed += axes_consumed(index);
  if (consumed > x.ndim())
    fail<IndexError>("index: too many indices: ", consumed, " for a tensor of shape ", x.shape());
  if (std::ranges::count(indices, Kind::ellipsis, &Index::kind) > 1)
    fail<IndexError>("index: only one ellipsis is allowed");

  Resolved result{.view = x, .positions = {}, .axes = {}};
  int axis = 0;
  const Index* last_picked = nullptr;
  for (const Index& index : indices) {
    if (index.kind == Kind::position || index.kind == Kind::tensor) {
      if (last_picked == nullptr) result.first = axis;
      result.adjacent &= last_picked == nullptr || last_picked + 1 == &index;
      last_picked = &index;
    }
    switch (index.kind) {
      case Kind::position: result.view = result.view.select(axis, index.position); break;
      case Kind::slice: result.view = take_slice(result.view, axis++, index.slice); break;
      case Kind::new_axis: result.view = result.view.unsqueeze(axis++); break;
      case Kind::ellipsis: axis += x.ndim() - consumed; break;
      case Kind::tensor:
        if (is_mask(index)) {
          add_mask(result, axis, index.tensor);
        } else {
          result.positions.push_back(index.tensor);
          result.axes.push_back(axis++);
        }
    }
  }
  return result;
}

// NumPy lets a value have extra leading axes of size 1.
Tensor fit_rank(Tensor value, int rank) {
  while (value.ndim() > rank && value.shape()[0] == 1) value = value.squeeze(0);
  return value;
}

}  // namespace

IndexedTensor::IndexedTensor(const Tensor& source, std::initializer_list<Index> indices) {
  auto [view, positions, axes, first, adjacent] = resolve(source, indices);
  if (positions.empty()) {
    static_cast<Tensor&>(*this) = view.is_same(source) ? view.reshape(view.shape()) : view;
    return;
  }
  for (int axis = 0; axis < view.ndim(); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) axes.push_back(axis);
  }
  source_ = view.permute(axes);
  positions_ = detail::broadcast_positions("index", positions, source.device());
  const Tensor gathered = detail::take(source_, positions_);

  // The gathered axes stay in front, unless the tensors stood together; then they take the tensors' place.
  const int picked = positions_[0].ndim();
  const int before = adjacent ? first : 0;
  for (int axis = 0; axis < gathered.ndim(); ++axis) {
    if (axis < before) {
      order_.push_back(picked + axis);
    } else {
      order_.push_back(axis < before + picked ? axis - before : axis);
    }
  }
  static_cast<Tensor&>(*this) = before == 0 ? gathered : gathered.permute(order_);
}

IndexedTensor::IndexedTensor(const IndexedTensor& other) = default;
IndexedTensor::IndexedTensor(IndexedTensor&& other) noexcept = default;
IndexedTensor::~IndexedTensor() = default;
IndexedTensor& IndexedTensor::operator=(const IndexedTensor& other) & = default;

IndexedTensor& IndexedTensor::operator=(const Tensor& other) & {
  static_cast<Tensor&>(*this) = other;
  source_ = Tensor();
  positions_.clear();
  in_copy_ = false;
  return *this;
}

void IndexedTensor::expect_destination() const {
  if (in_copy_) {
    fail<IndexError>(
        "index: this write would land in a copy, since a mask or an index tensor came before it\n  "
        "put all indices in one pair of brackets, as in x[{ids, 0}] = 1");
  }
}

void IndexedTensor::write(const Tensor& value) const {
  expect_destination();
  const Tensor fitted = fit_rank(value, ndim());
  if (positions_.empty()) {
    Tensor::copy_(fitted);
    return;
  }
  if (fitted.ndim() > ndim() || broadcast_shapes(fitted.shape(), shape(), "index assignment") != shape()) {
    fail<ShapeError>("index assignment: cannot write a value of shape ", value.shape(), " into a selection of shape ",
                     shape());
  }
  const Tensor values = fitted.to(dtype()).to(device()).expand(shape());
  detail::put_into(source_, positions_, values.permute(detail::inverse_permutation(order_)));
}

template <class Update>
void IndexedTensor::update(const Update& change) const {
  expect_destination();
  change(static_cast<const Tensor&>(*this));
  if (!positions_.empty()) write(*this);
}

// NOLINTBEGIN(misc-unconventional-assign-operator)
void IndexedTensor::operator=(const IndexedTensor& value) && { write(value); }
void IndexedTensor::operator=(const Tensor& value) && { write(value); }
void IndexedTensor::operator=(Scalar value) && { write(detail::number_for("index assignment", value, dtype())); }
// NOLINTEND(misc-unconventional-assign-operator)

void IndexedTensor::copy_(const Tensor& value) && { write(value); }
void IndexedTensor::fill_(Scalar value) && { write(detail::number_for("fill", value, dtype())); }
void IndexedTensor::zero_() && { write(detail::number(0, dtype())); }

void IndexedTensor::operator+=(const Tensor& value) && {
  update([&](const Tensor& x) { x += value; });
}
void IndexedTensor::operator-=(const Tensor& value) && {
  update([&](const Tensor& x) { x -= value; });
}
void IndexedTensor::operator*=(const Tensor& value) && {
  update([&](const Tensor& x) { x *= value; });
}
void IndexedTensor::operator/=(const Tensor& value) && {
  update([&](const Tensor& x) { x /= value; });
}
void IndexedTensor::operator+=(Scalar value) && { std::move(*this) += detail::number(value, dtype()); }
void IndexedTensor::operator-=(Scalar value) && { std::move(*this) -= detail::number(value, dtype()); }
void IndexedTensor::operator*=(Scalar value) && { std::move(*this) *= detail::number(value, dtype()); }
void IndexedTensor::operator/=(Scalar value) && { std::move(*this) /= detail::number(value, dtype()); }

IndexedTensor IndexedTensor::operator[](const Index& index) && { return std::move(*this)[{index}]; }

IndexedTensor IndexedTensor::operator[](std::initializer_list<Index> indices) && {
  IndexedTensor result(*this, indices);
  result.in_copy_ = in_copy_ || !positions_.empty();
  return result;
}

IndexedTensor Tensor::operator[](const Index& index) const { return {*this, {index}}; }
IndexedTensor Tensor::operator[](std::initializer_list<Index> indices) const { return {*this, indices}; }

}  // namespace reel
