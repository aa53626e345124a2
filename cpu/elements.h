// Strides, broadcasting and dtypes are dealt with here, once, so that the SIMD loops see only flat arrays.
#pragma once

#include <reel/core/tensor.h>
#include <reel/cpu/walk.h>

#include <bit>
#include <cstddef>
#include <cstdint>

namespace reel::cpu {

/// How many elements a kernel takes at a time when it has to go through a buffer. A few such buffers fit in L1.
inline constexpr std::int64_t kChunk = 512;

/// Room for kChunk elements of any dtype.
struct alignas(64) Buffer {
  std::byte bytes[kChunk * sizeof(double)];
};

/// How many elements of its cache line lie before this one.
inline std::int64_t misalignment(const std::byte* element, std::int64_t width) {
  const auto bytes = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(element) % 64);
  return bytes >> std::countr_zero(static_cast<std::uint64_t>(width));
}

/// Whether a result is so large that it would leave the caches before it is used. Writing it past them spares reading
/// the memory that it replaces.
inline bool is_streamed(const Tensor& result) { return result.numel() * size_of(result.dtype()) >= 32U << 20; }
/// So few elements at a time that the processor reads the next while it writes these.
constexpr std::int64_t streamed_chunk(std::int64_t width) { return kChunk / width; }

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
  /// Whether each element is the one that lies `period` before it.
  bool repeats_after(std::int64_t period) const;

  /// Null unless the elements have this type.
  template <class T>
  const T* first_if() const {
    return dtype_ == dtype_of<T>() ? reinterpret_cast<const T*>(first_) : nullptr;
  }
  const Walk<1>& walk() const { return walk_; }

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
  std::byte* first_;
  DType dtype_;
  Walk<1> walk_;
};

/// The axes from `first` up to `end`.
Ints axis_range(int first, int end);

/// Copies `count` elements, converting them, on several threads if there are many.
void copy_elements(const Elements& to, const Elements& from, DType dtype, std::int64_t count);

/// A thread's part of each of several copies to one tensor, so that no other writes near it.
struct Share {
  static constexpr std::int64_t kWhole = 1024;

  std::int64_t first_of(std::int64_t count) const { return count / kWhole * begin + count % kWhole * begin / kWhole; }
  std::int64_t end_of(std::int64_t count) const { return Share{end, end}.first_of(count); }

  std::int64_t begin = 0;
  std::int64_t end = kWhole;
};

/// Copies `source`, broadcast to `shape`, to the elements of `whole` that the strides and offset pick out. Given a
/// share, it copies only that, and on this thread.
void copy_into(const Tensor& whole, const Shape& shape, const Strides& strides, std::int64_t offset,
               const Tensor& source, const Share* share = nullptr);

void fill_with_zeros(const Tensor& dense);

}  // namespace reel::cpu
