#pragma once

#include <reel/core/dim.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <vector>

namespace reel {

/// The most axes that a tensor can have.
inline constexpr int kMaxRank = 32;

namespace detail {
template <class T>
concept WholeNumber = std::integral<T> && !std::same_as<T, bool>;

[[noreturn]] void throw_no_such_axis(std::int64_t axis, int rank);

/// As the first field of some options, it keeps braces such as `{2, 2}` from filling the fields in order.
struct ByName {};
}  // namespace detail

/// One value for each axis of a tensor: 8 without touching the heap, and kMaxRank in all.
template <class T>
class PerAxis {
 public:
  PerAxis() {}  // NOLINT(modernize-use-equals-default): leaves the items unwritten
  /// From braces, or from a vector of whole numbers.
  PerAxis(std::initializer_list<T> items) : PerAxis() {  // delegating, so that a throw runs the destructor
    for (const T item : items) push_back(item);
  }
  template <class U>
    requires(detail::WholeNumber<U> || std::same_as<U, Dim>)
  PerAxis(const std::vector<U>& items) : PerAxis() {
    for (const U item : items) push_back(item);
  }
  PerAxis(const PerAxis& other) { copy(other); }
  PerAxis& operator=(const PerAxis& other) {
    if (this != &other) {
      clear();
      copy(other);
    }
    return *this;
  }
  ~PerAxis() { clear(); }

  /// As for a vector.
  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() { return size_ > kInline ? heap_ : inline_; }
  const T* begin() const { return size_ > kInline ? heap_ : inline_; }
  T* end() { return begin() + size_; }
  const T* end() const { return begin() + size_; }

  /// A negative axis counts from the end. One out of range is a ShapeError.
  T& operator[](std::int64_t axis) { return begin()[position(axis)]; }
  T operator[](std::int64_t axis) const { return begin()[position(axis)]; }

  /// Adds an axis. One past kMaxRank is a ShapeError.
  void push_back(T item) {
    if (size_ >= kInline) [[unlikely]] {
      grow();
      heap_[size_++] = item;
    } else {
      inline_[size_++] = item;
    }
  }

  /// Removes all axes.
  void clear() {
    if (size_ > kInline) delete[] heap_;
    size_ = 0;
  }

  /// Whether all values are equal.
  bool operator==(const PerAxis& other) const {
    if (size_ != other.size_) return false;
    const T* theirs = other.begin();
    for (const T item : *this) {
      if (item != *theirs++) return false;
    }
    return true;
  }

 private:
  static constexpr int kInline = 8;

  std::int64_t position(std::int64_t axis) const {
    const std::int64_t at = axis < 0 ? axis + size_ : axis;
    if (at < 0 || at >= size_) detail::throw_no_such_axis(axis, size_);
    return at;
  }

  void copy(const PerAxis& other) {
    if (other.size_ > kInline) [[unlikely]] {
      copy_to_heap(other);
    } else {
      __builtin_memcpy(inline_, other.inline_, sizeof inline_);
    }
    size_ = other.size_;
  }

  void grow();
  void copy_to_heap(const PerAxis& other);

  union {
    T inline_[kInline];
    T* heap_;
  };
  int size_ = 0;
};

/// The sizes of a tensor's axes, such as `Shape{2, 3}`. Prints as [2, 3].
using Shape = PerAxis<Dim>;

/// How many elements apart neighbours lie along each axis. Zero and negative strides occur.
using Strides = PerAxis<std::int64_t>;

/// A list of axes or window sizes. A single integer converts to it; a bool, which is meant as a flag, does not.
class Ints : public PerAxis<std::int64_t> {
 public:
  using PerAxis::PerAxis;
  Ints() = default;
  Ints(const PerAxis& items) : PerAxis(items) {}
  template <detail::WholeNumber Integer>
  Ints(Integer only) : PerAxis{static_cast<std::int64_t>(only)} {}
};

/// The number of elements in a tensor of this shape.
Dim numel(const Shape& shape);

/// The shape that two broadcast to, by NumPy's rule. If there is none, a ShapeError names `who`.
Shape broadcast_shapes(const Shape& a, const Shape& b, const char* who = "broadcast");

/// "[2, 3]".
std::string to_string(const Shape& shape);
std::string to_string(const Strides& values);
std::ostream& operator<<(std::ostream& out, const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Strides& values);

}  // namespace reel
