// NumPy's indexing. With `using namespace reel::indexing`:
//
//   x[0]    x[{_, newaxis}]    x[{ellipsis, slice(1, _, 2)}]    x[x > 0]    x[{rows, columns}]
//
// Integers and slices give views; masks and index tensors give copies. `x[index] = value` and `x[index] += value`
// write into x for every kind of index. `x[ids][0] = 1` would write to a copy, and is an IndexError. A member function
// ends that check, so `x[ids].reshape(shape)[0] = 1` does write to the copy, as in NumPy.
#pragma once

#include <reel/core/tensor.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <vector>

namespace reel {
namespace indexing {

/// The types of `_`, `newaxis` and `ellipsis`.
struct All {};
struct NewAxis {};
struct Ellipsis {};

/// A whole axis (`:` in Python), or a slice's bound left out.
inline constexpr All _;
/// A new axis of size 1 (`None` in Python).
inline constexpr NewAxis newaxis;
/// All axes that the other items leave (`...` in Python).
inline constexpr Ellipsis ellipsis;

/// A bound of a slice: an integer, or `_`.
struct Bound {
  constexpr Bound(All /*open*/) {}
  template <std::convertible_to<Dim> Integer>
  constexpr Bound(Integer position) : given(true), value(position) {}

  bool given = false;
  Dim value;
};

/// What `slice` makes.
struct Slice {
  Bound start = _;
  Bound stop = _;
  std::int64_t step = 1;
};

/// `start:stop:step`. Bounds past the ends are clipped, and a negative step runs backwards.
constexpr Slice slice(Bound start, Bound stop, std::int64_t step = 1) { return {start, stop, step}; }

}  // namespace indexing

/// One item between the brackets.
class Index {
 public:
  /// Which of the members below holds the item.
  enum class Kind : std::uint8_t { position, slice, new_axis, ellipsis, tensor };

  /// A position, a slice, `_`, `newaxis` or `ellipsis`.
  template <detail::WholeNumber Integer>
  Index(Integer at) : kind(Kind::position), position(static_cast<std::int64_t>(at)) {}
  Index(Dim at) : kind(Kind::position), position(at) {}
  Index(indexing::Slice range) : kind(Kind::slice), slice(range) {}
  Index(indexing::All /*all*/) : kind(Kind::slice) {}
  Index(indexing::NewAxis /*axis*/) : kind(Kind::new_axis) {}
  Index(indexing::Ellipsis /*rest*/) : kind(Kind::ellipsis) {}
  /// Integer positions, or a bool mask.
  Index(Tensor positions) : kind(Kind::tensor), tensor(std::move(positions)) {}

  Kind kind;
  std::int64_t position = 0;
  indexing::Slice slice;
  Tensor tensor;
};

/// The result of `x[index]`: a Tensor that, while it is a temporary, writes through to x.
/// Once it has a name it is an ordinary handle, so `auto row = x[0]; row = y;` only rebinds `row`.
// NOLINTBEGIN(misc-unconventional-assign-operator): a write through a temporary has nothing to return
class IndexedTensor : public Tensor {
 public:
  IndexedTensor(const IndexedTensor& other);
  IndexedTensor(IndexedTensor&& other) noexcept;
  ~IndexedTensor();

  /// On a named one, assignment rebinds the handle.
  IndexedTensor& operator=(const IndexedTensor& other) &;
  IndexedTensor& operator=(const Tensor& other) &;

  /// On a temporary, these write into the tensor that was indexed.
  void operator=(const IndexedTensor& value) &&;
  void operator=(const Tensor& value) &&;
  void operator=(Scalar value) &&;
  void copy_(const Tensor& value) &&;
  void fill_(Scalar value) &&;
  void zero_() &&;
  void operator+=(const Tensor& value) &&;
  void operator-=(const Tensor& value) &&;
  void operator*=(const Tensor& value) &&;
  void operator/=(const Tensor& value) &&;
  void operator+=(Scalar value) &&;
  void operator-=(Scalar value) &&;
  void operator*=(Scalar value) &&;
  void operator/=(Scalar value) &&;
  IndexedTensor operator[](const Index& index) &&;
  IndexedTensor operator[](std::initializer_list<Index> indices) &&;

  /// On a named one, these are Tensor's own.
  Tensor copy_(const Tensor& value) const& { return Tensor::copy_(value); }
  Tensor fill_(Scalar value) const& { return Tensor::fill_(value); }
  Tensor zero_() const& { return Tensor::zero_(); }
  const Tensor& operator+=(const Tensor& value) const& { return Tensor::operator+=(value); }
  const Tensor& operator-=(const Tensor& value) const& { return Tensor::operator-=(value); }
  const Tensor& operator*=(const Tensor& value) const& { return Tensor::operator*=(value); }
  const Tensor& operator/=(const Tensor& value) const& { return Tensor::operator/=(value); }
  const Tensor& operator+=(Scalar value) const& { return Tensor::operator+=(value); }
  const Tensor& operator-=(Scalar value) const& { return Tensor::operator-=(value); }
  const Tensor& operator*=(Scalar value) const& { return Tensor::operator*=(value); }
  const Tensor& operator/=(Scalar value) const& { return Tensor::operator/=(value); }
  IndexedTensor operator[](const Index& index) const& { return Tensor::operator[](index); }
  IndexedTensor operator[](std::initializer_list<Index> indices) const& { return Tensor::operator[](indices); }

 private:
  friend class Tensor;
  IndexedTensor(const Tensor& source, std::initializer_list<Index> indices);

  void expect_destination() const;
  void write(const Tensor& value) const;
  template <class Update>
  void update(const Update& change) const;

  Tensor source_;                  // for index tensors: a view of x with the indexed axes first
  std::vector<Tensor> positions_;  // one for each of those axes
  Ints order_;                     // takes the gathered axes to their places in the result
  bool in_copy_ = false;           // indexes a copy that nobody holds, so a write would be lost
};
// NOLINTEND(misc-unconventional-assign-operator)

}  // namespace reel
