#include <reel/cpu/elements.h>

#include <reel/core/internal/geometry.h>
#include <reel/cpu/convert.h>
#include <reel/cpu/parallel.h>

#include <algorithm>

namespace reel::cpu {
namespace {

std::int64_t width_of(DType dtype) { return static_cast<std::int64_t>(size_of(dtype)); }

// Moving a byte is far less work than most loops do for an element, and clearing one is less again.
constexpr std::int64_t kCopiedBytes = 8 * kGrain;  // read and written
constexpr std::int64_t kClearedBytes = 8 * kGrain;

void stream_run(std::byte* out, DType to, const std::byte* in, DType from, std::int64_t stride, std::int64_t length) {
  if (to == from && stride == 1) return simd::arrays().stream(out, in, length * width_of(to));
  const Converter convert = converter(to, from);
  const std::int64_t chunk = stride == 0 ? std::int64_t{sizeof(Buffer)} / width_of(to) : streamed_chunk(width_of(to));
  Buffer buffer;
  if (stride == 0) convert(buffer.bytes, 1, in, 0, std::min(chunk, length));
  for (std::int64_t first = 0, count = 0; first < length; first += count) {
    count = std::min(chunk - (first == 0 ? misalignment(out, width_of(to)) : 0), length - first);
    if (stride != 0) convert(buffer.bytes, 1, in + first * stride * width_of(from), stride, count);
    simd::arrays().stream(out + first * width_of(to), buffer.bytes, count * width_of(to));
  }
}

}  // namespace

Ints axis_range(int first, int end) {
  Ints axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Elements::Elements(const Tensor& x) : Elements(x, x.shape(), axis_range(0, x.ndim())) {}

Elements::Elements(const Tensor& x, const Shape& shape, const Ints& order)
    : first_(address_of(x)),
      dtype_(x.dtype()),
      walk_(shape, order, [&](std::int64_t axis) { return Walk<1>::Steps{broadcast_stride(x, shape.size(), axis)}; }) {}

Elements::Elements(std::byte* first, DType dtype, const Shape& shape, const Strides& strides, const Ints& order)
    : first_(first),
      dtype_(dtype),
      walk_(shape, order, [&](std::int64_t axis) { return Walk<1>::Steps{strides[axis]}; }) {}

bool Elements::repeats_after(std::int64_t period) const {
  if (walk_.rank == 1) return walk_.strides[0][0] == 0;
  return walk_.rank == 2 && walk_.strides[1][0] == 0 && period % walk_.sizes[0] == 0;
}

void* Elements::direct(std::int64_t begin, std::int64_t count, DType dtype) const {
  const std::int64_t run = walk_.sizes[0];
  if (dtype != dtype_ || walk_.strides[0][0] != 1 || count > run) return nullptr;
  if (walk_.rank == 1) return first_ + begin * width_of(dtype_);
  if (begin % run + count > run) return nullptr;
  void* found = nullptr;
  walk_.for_each_run(begin, 1,
                     [&](Walk<1>::Steps at, std::int64_t /*length*/) { found = first_ + at[0] * width_of(dtype_); });
  return found;
}

void Elements::copy_to(void* flat, DType dtype, std::int64_t begin, std::int64_t count) const {
  walk_.for_each_plane(begin, count, [&](Walk<1>::Steps at, std::int64_t done, std::int64_t rows, std::int64_t length) {
    convert_plane(dtype, dtype_,
                  {static_cast<std::byte*>(flat) + done * width_of(dtype), first_ + at[0] * width_of(dtype_), rows,
                   length, length, 1, walk_.strides[1][0], walk_.strides[0][0]});
  });
}

void Elements::copy_from(const void* flat, DType dtype, std::int64_t begin, std::int64_t count) const {
  walk_.for_each_plane(begin, count, [&](Walk<1>::Steps at, std::int64_t done, std::int64_t rows, std::int64_t length) {
    convert_plane(dtype_, dtype,
                  {first_ + at[0] * width_of(dtype_), static_cast<const std::byte*>(flat) + done * width_of(dtype),
                   rows, length, walk_.strides[1][0], walk_.strides[0][0], length, 1});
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

void copy_into(const Tensor& whole, const Shape& shape, const Strides& strides, std::int64_t offset,
               const Tensor& source, const Share* share) {
  using Steps = Walk<2>::Steps;
  Walk<2> walk(shape, detail::memory_order(strides),
               [&](std::int64_t axis) { return Steps{strides[axis], broadcast_stride(source, shape.size(), axis)}; });
  // If the source runs along another axis, that one comes second, so that each plane is a transposition.
  for (int axis = 2; axis < walk.rank; ++axis) {
    if (walk.strides[axis][1] != 1 || walk.strides[0][1] == 1) continue;
    std::swap(walk.sizes[axis], walk.sizes[1]);
    std::swap(walk.strides[axis], walk.strides[1]);
  }
  const DType to = whole.dtype();
  const DType from = source.dtype();
  std::byte* target = address_of(whole) + offset * width_of(to);
  const std::byte* first = address_of(source);
  const std::int64_t step = walk.strides[0][1];  // through the source
  const bool transposes = step > 1 && walk.strides[1][1] == 1;
  const bool streams = is_streamed(whole) && numel(shape) > whole.numel() / 16 && walk.strides[0][0] == 1 &&
                       walk.sizes[0] >= kChunk && step >= 0 && !transposes;
  const auto copy_range = [&](std::int64_t begin, std::int64_t end) {
    if (streams) {
      walk.for_each_run(begin, end - begin, [&](Steps at, std::int64_t length) {
        stream_run(target + at[0] * width_of(to), to, first + at[1] * width_of(from), from, step, length);
      });
      return simd::arrays().end_streams();
    }
    walk.for_each_plane(
        begin, end - begin, [&](Steps at, std::int64_t /*done*/, std::int64_t rows, std::int64_t length) {
          convert_plane(to, from,
                        {target + at[0] * width_of(to), first + at[1] * width_of(from), rows, length,
                         walk.strides[1][0], walk.strides[0][0], walk.strides[1][1], walk.strides[0][1]});
        });
  };
  const std::int64_t count = numel(shape);
  if (share != nullptr) return copy_range(share->first_of(count), share->end_of(count));
  const std::int64_t moved = kCopiedBytes / (width_of(to) + width_of(from));
  const std::int64_t grain = to == from ? moved : std::min(moved, kGrain);  // a conversion is arithmetic
  const std::int64_t rows = walk.sizes[1];
  if (!transposes || walk.rank != 2 || count == 0 || rows >= 32) return parallel_for(count, grain, copy_range);
  // Threads that divided so few rows would each read every cache line of the source.
  parallel_for(walk.sizes[0], ceil_div(grain, rows), [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t to_step = walk.strides[0][0];
    convert_plane(to, from,
                  {target + begin * to_step * width_of(to), first + begin * step * width_of(from), rows, end - begin,
                   walk.strides[1][0], to_step, 1, step});
  });
}

void fill_with_zeros(const Tensor& dense) {
  std::byte* first = address_of(dense);
  parallel_for(dense.numel() * width_of(dense.dtype()), kClearedBytes, [&](std::int64_t begin, std::int64_t end) {
    const std::uint8_t zero = 0;
    convert_plane(uint8, uint8, {first + begin, &zero, 1, end - begin, 0, 1, 0, 0});
  });
}

}  // namespace reel::cpu
