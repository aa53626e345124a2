// Strides, broadcasting and dtypes are dealt with here, once, so that the SIMD loops see only flat arrays.
#pragma once

#include <reel/core/tensor.h>

#include <cstddef>
#include <cstdint>

namespace reel::cpu {

/// How many elements a kernel takes at a time when it has to go through a buffer. A few such buffers fit in L1.
inline constexpr std::int64_t kChunk = 512;

/// Room for kChunk elements of any dtype.
struct alignas(64) Buffer {
  std::byte bytes[kChunk * sizeof(double)];
};

inline std::byte* address_of(const Tensor& x) {
  const detail::TensorImpl& self = x.impl();
  return static_cast<std::byte*>(self.storage->handle) + self.offset * static_cast<std::int64_t>(size_of(self.dtype));
}

template <class T>
T* data_of(const Tensor& x) {
  return static_cast<T*>(x.impl().storage->handle) + x.impl().offset;
}

/// A tensor's elements as one sequence, which can be read and written in any dtype.
class Elements {
 public:
  /// In row-major order.
  explicit Elements(const Tensor& x);
  /// Broadcast to `shape`, with the axes nested as in `order`, outermost first. Axes that it leaves out stay at 0.
  Elements(const Tensor& x, const Shape& shape, const Ints& order);
  Elements(std::byte* first, DType dtype, const Shape& shape, const Strides& strides, const Ints& order);

  /// Starts the same pattern at another address.
  void move_to(std::byte* first) { first_ = first; }
  bool is_constant() const { return rank_ == 1 && strides_[0] == 0; }

  /// The address of a range, if it lies in memory as a flat array of `dtype`; otherwise null.
  void* direct(std::int64_t begin, std::int64_t count, DType dtype) const;

  void copy_to(void* flat, DType dtype, std::int64_t begin, std::int64_t count) const;
  void copy_from(const void* flat, DType dtype, std::int64_t begin, std::int64_t count) const;

  /// A range as a flat array: where it lies if that is possible, and otherwise copied to the buffer.
  void* read(std::int64_t begin, std::int64_t count, DType dtype, Buffer& buffer) const;

  template <class T>
  T* read(std::int64_t begin, std::int64_t count, Buffer& buffer) const {
    return static_cast<T*>(read(begin, count, dtype_of<T>(), buffer));
  }

 private:
  void add_outer_axis(std::int64_t size, std::int64_t stride);
  template <class Visit>
  void for_each_run(std::int64_t begin, std::int64_t count, const Visit& visit) const;

  std::byte* first_;
  DType dtype_;
  int rank_ = 1;  // after merging the axes that continue each other; the innermost comes first
  std::int64_t sizes_[kMaxRank];
  std::int64_t strides_[kMaxRank];
};

/// The axes from `first` up to `end`.
Ints axis_range(int first, int end);

/// Copies `count` elements, converting them, on several threads if there are many.
void copy_elements(const Elements& to, const Elements& from, DType dtype, std::int64_t count);

void fill_with_zeros(const Tensor& dense);

}  // namespace reel::cpu
