#include <reel/cpu/elements.h>

#include <reel/cpu/convert.h>
#include <reel/cpu/parallel.h>

#include <algorithm>
#include <cstring>

namespace reel::cpu {

Ints axis_range(int first, int end) {
  Ints axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Elements::Elements(const Tensor& x) : Elements(x, x.shape(), axis_range(0, x.ndim())) {}

Elements::Elements(const Tensor& x, const Shape& shape, const Ints& order) : first_(address_of(x)), dtype_(x.dtype()) {
  sizes_[0] = strides_[0] = 1;
  const int missing = shape.size() - x.ndim();
  for (const std::int64_t* axis = order.end(); axis-- != order.begin();) {
    const std::int64_t own = *axis - missing;
    add_outer_axis(shape.begin()[*axis].code(), own >= 0 && x.shape().begin()[own] != 1 ? x.strides().begin()[own] : 0);
  }
}

Elements::Elements(std::byte* first, DType dtype, const Shape& shape, const Strides& strides, const Ints& order)
    : first_(first), dtype_(dtype) {
  sizes_[0] = strides_[0] = 1;
  for (int depth = order.size() - 1; depth >= 0; --depth) add_outer_axis(shape[order[depth]], strides[order[depth]]);
}

void Elements::add_outer_axis(std::int64_t size, std::int64_t stride) {
  if (size <= 1) return;  // with an empty axis, no element is ever asked for
  if (sizes_[rank_ - 1] != 1) {
    if (stride == sizes_[rank_ - 1] * strides_[rank_ - 1]) {
      sizes_[rank_ - 1] *= size;
      return;
    }
    ++rank_;
  }
  sizes_[rank_ - 1] = size;
  strides_[rank_ - 1] = stride;
}

// Calls `visit(address, done, length)` for each stretch of the innermost axis.
template <class Visit>
void Elements::for_each_run(std::int64_t begin, std::int64_t count, const Visit& visit) const {
  if (count == 0) return;
  const auto width = static_cast<std::int64_t>(size_of(dtype_));
  std::int64_t position[kMaxRank];
  std::int64_t offset = 0;
  for (int axis = 0; axis < rank_; ++axis) {
    const bool within = begin < sizes_[axis];  // spares most calls the divisions
    position[axis] = within ? begin : begin % sizes_[axis];
    begin = within ? 0 : begin / sizes_[axis];
    offset += position[axis] * strides_[axis];
  }
  for (std::int64_t done = 0;;) {
    const std::int64_t length = std::min(sizes_[0] - position[0], count - done);
    visit(first_ + offset * width, done, length);
    done += length;
    if (done == count) return;
    offset -= position[0] * strides_[0];
    position[0] = 0;
    for (int axis = 1; axis < rank_; ++axis) {
      offset += strides_[axis];
      if (++position[axis] < sizes_[axis]) break;
      offset -= sizes_[axis] * strides_[axis];
      position[axis] = 0;
    }
  }
}

void* Elements::direct(std::int64_t begin, std::int64_t count, DType dtype) const {
  if (dtype != dtype_ || strides_[0] != 1 || count > sizes_[0]) return nullptr;
  if (rank_ == 1) return first_ + begin * size_of(dtype_);
  if (begin % sizes_[0] + count > sizes_[0]) return nullptr;
  void* found = nullptr;
  for_each_run(begin, 1, [&](std::byte* run, std::int64_t /*done*/, std::int64_t /*length*/) { found = run; });
  return found;
}

void Elements::copy_to(void* flat, DType dtype, std::int64_t begin, std::int64_t count) const {
  const Converter convert = converter(dtype, dtype_);
  const std::size_t width = size_of(dtype);
  for_each_run(begin, count, [&](const std::byte* run, std::int64_t done, std::int64_t length) {
    convert(static_cast<std::byte*>(flat) + done * width, 1, run, strides_[0], length);
  });
}

void Elements::copy_from(const void* flat, DType dtype, std::int64_t begin, std::int64_t count) const {
  const Converter convert = converter(dtype_, dtype);
  const std::size_t width = size_of(dtype);
  for_each_run(begin, count, [&](std::byte* run, std::int64_t done, std::int64_t length) {
    convert(run, strides_[0], static_cast<const std::byte*>(flat) + done * width, 1, length);
  });
}

void* Elements::read(std::int64_t begin, std::int64_t count, DType dtype, Buffer& buffer) const {
  if (void* found = direct(begin, count, dtype)) return found;
  copy_to(buffer.bytes, dtype, begin, count);
  return buffer.bytes;
}

void copy_elements(const Elements& to, const Elements& from, DType dtype, std::int64_t count) {
  parallel_for(count, kGrain, [&](std::int64_t begin, std::int64_t end) {
    if (void* flat = to.direct(begin, end - begin, dtype)) {
      from.copy_to(flat, dtype, begin, end - begin);
      return;
    }
    Buffer buffer;
    for (; begin < end; begin += kChunk) {
      const std::int64_t length = std::min(kChunk, end - begin);
      to.copy_from(from.read(begin, length, dtype, buffer), dtype, begin, length);
    }
  });
}

void fill_with_zeros(const Tensor& dense) {
  std::byte* first = address_of(dense);
  const std::size_t width = size_of(dense.dtype());
  parallel_for(dense.numel(), 4 * kGrain, [&](std::int64_t begin, std::int64_t end) {
    std::memset(first + begin * width, 0, (end - begin) * width);
  });
}

}  // namespace reel::cpu
