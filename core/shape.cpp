#include <reel/core/shape.h>

#include <reel/core/internal/fail.h>

#include <algorithm>
#include <ostream>

namespace reel {

void detail::throw_no_such_axis(std::int64_t axis, int rank) {
  fail<ShapeError>("there is no axis ", axis, " among ", rank);
}

template <class T>
void PerAxis<T>::grow() {
  if (size_ == kMaxRank)
    fail<ShapeError>("a tensor has at most ", kMaxRank, " axes, and this one needs ", kMaxRank + 1);
  if (size_ == kInline) copy_to_heap(*this);
}

template <class T>
void PerAxis<T>::copy_to_heap(const PerAxis& other) {
  T* items = new T[kMaxRank];
  std::ranges::copy(other, items);
  heap_ = items;
}

template class PerAxis<Dim>;
template class PerAxis<std::int64_t>;

Dim numel(const Shape& shape) {
  Dim count = 1;
  for (const Dim dim : shape) count = count * dim;
  return count;
}

Shape broadcast_shapes(const Shape& a, const Shape& b, const char* who) {
  Shape result = a.size() >= b.size() ? a : b;
  for (int axis = -1; axis >= -std::min(a.size(), b.size()); --axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) {
      fail<ShapeError>(who, ": shapes ", a, " and ", b, " do not broadcast\n  counted from the right, sizes must be ",
                       "equal or 1, but ", a[axis], " meets ", b[axis]);
    }
    result[axis] = a[axis] == 1 ? b[axis] : a[axis];
  }
  return result;
}

namespace {

template <class T>
std::string bracketed(const PerAxis<T>& items) {
  std::string text = "[";
  for (const T item : items) text += message(text.size() > 1 ? ", " : "", item);
  return text + "]";
}

}  // namespace

std::string to_string(const Shape& shape) { return bracketed(shape); }
std::string to_string(const Strides& values) { return bracketed(values); }
std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }
std::ostream& operator<<(std::ostream& out, const Strides& values) { return out << to_string(values); }

}  // namespace reel
