// Indexing by tensors. All positions are checked before anything is written.
#include <reel/core/internal/geometry.h>
#include <reel/cpu/kernels/kernels.h>
#include <reel/cpu/simd/arrays.h>

#include <algorithm>
#include <cstring>

namespace reel::cpu {
namespace {

// One offset for each element of the positions, which are the last inputs.
std::size_t offsets_size(const Call& call) { return call.input(call.inputs.size() - 1).numel() * sizeof(std::int64_t); }

// The slices of a tensor that the positions, which are the inputs from `first` on, pick out.
class Slices {
 public:
  Slices(const KernelCall& call, int first, const Tensor& x)
      : count(call.input(first).numel()),
        offsets_(static_cast<std::int64_t*>(call.scratch)),
        start_(address_of(x)),
        are_far_(is_streamed(x)) {
    const int indexed = call.inputs.size() - first;
    for (int axis = 0; axis < indexed; ++axis) add_offsets(call.input(first + axis), x, axis);
    for (int axis = indexed; axis < x.ndim(); ++axis) size *= x.size(axis);
  }

  std::byte* operator[](std::int64_t i) const { return start_ + offsets_[i]; }

  void collect(std::byte* out, std::int64_t bytes, std::int64_t begin, std::int64_t end) const {
    (are_far_ ? simd::arrays().collect_far_rows : simd::arrays().collect_near_rows)(
        out + begin * bytes, start_, offsets_ + begin, end - begin, bytes);
  }

  std::int64_t count;
  std::int64_t size = 1;  // of each

 private:
  void add_offsets(const Tensor& positions, const Tensor& x, int axis) {
    const std::int64_t limit = x.size(axis);
    const std::int64_t stride = x.strides()[axis] * static_cast<std::int64_t>(size_of(x.dtype()));
    const Elements elements(positions);
    Buffer buffer;
    for (std::int64_t first = 0; first < count; first += kChunk) {
      const std::int64_t length = std::min(kChunk, count - first);
      const std::int64_t* at = elements.read<std::int64_t>(first, length, buffer);
      std::int64_t* offsets = offsets_ + first;
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < length; ++i) {
        std::int64_t place = at[i];
        if (static_cast<std::uint64_t>(place) >= static_cast<std::uint64_t>(limit)) [[unlikely]] {
          if (place < -limit || place >= limit)
            fail<IndexError>("index ", at[i], " is out of range for an axis of size ", limit);
          place += limit;
        }
        offsets[i] = (axis == 0 ? 0 : offsets[i]) + place * stride;
      }
    }
  }

  std::int64_t* offsets_;
  std::byte* start_;
  bool are_far_;
};

// As two moves of a constant size, which may overlap.
template <std::size_t Size>
void copy_ends(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::memcpy(to, from, Size);
  std::memcpy(to + bytes - Size, from + bytes - Size, Size);
}

[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes < 4 || bytes > 64) return simd::arrays().copy(to, from, static_cast<std::int64_t>(bytes));
  if (bytes <= 8) return copy_ends<4>(to, from, bytes);
  if (bytes <= 16) return copy_ends<8>(to, from, bytes);
  if (bytes <= 32) return copy_ends<16>(to, from, bytes);
  copy_ends<32>(to, from, bytes);
}

template <std::size_t Size>
void take_words(const Slices slices, std::byte* out, std::int64_t begin, std::int64_t end) {
  for (std::int64_t i = begin; i < end; ++i) std::memcpy(out + i * Size, slices[i], Size);
}

void take_flat(const Slices slices, std::byte* out, std::size_t bytes, std::int64_t begin, std::int64_t end) {
  // As for single floats and labels, which a test of the size for each would slow.
  if (bytes == 4) return take_words<4>(slices, out, begin, end);
  if (bytes == 8) return take_words<8>(slices, out, begin, end);
  // The processor would be most of the way through a slice of a few pages before it had seen what to fetch.
  if (bytes >= 512 && bytes <= 16384) return slices.collect(out, static_cast<std::int64_t>(bytes), begin, end);
  for (std::int64_t i = begin; i < end; ++i) copy_bytes(out + i * bytes, slices[i], bytes);
}

void take(const KernelCall& call) {
  const Tensor& x = call.input(0);
  const Slices slices(call, 1, x);
  const Elements pattern(x, x.shape(), axis_range(call.inputs.size() - 1, x.ndim()));
  const bool flat = pattern.direct(0, slices.size, x.dtype()) != nullptr;
  const std::size_t bytes = slices.size * size_of(x.dtype());
  std::byte* out = address_of(call.outputs[0]);
  parallel_for(slices.count, grain_for(slices.size + 2), [&](std::int64_t begin, std::int64_t end) {
    if (flat) return take_flat(slices, out, bytes, begin, end);
    Elements slice = pattern;
    for (std::int64_t i = begin; i < end; ++i) {
      slice.move_to(slices[i]);
      slice.copy_to(out + i * bytes, x.dtype(), 0, slices.size);
    }
  });
}

// Only those slices that begin from `low` up to `high`.
template <class T>
void add_slices(const Slices& slices, Elements slice, const Tensor& values, const std::byte* low,
                const std::byte* high) {
  if (values.dtype() == dtype_of<T>() && slice.direct(0, slices.size, values.dtype()) != nullptr) {
    const std::int64_t size = slices.size;
    const T* term = data_of<T>(values);
    static const Loops& add = loops_of(find_op("add"));
    const simd::Loop long_add = sizeof(T) == 4 ? add.float32 : add.float64;
    for (std::int64_t i = 0; i < slices.count; ++i, term += size) {
      if (slices[i] < low || slices[i] >= high) continue;
      T* sum = reinterpret_cast<T*>(slices[i]);
      if (std::is_floating_point_v<T> && size >= 64) {
        const void* const in[] = {sum, term};
        long_add(sum, in, size);
        continue;
      }
#pragma omp simd
      for (std::int64_t j = 0; j < size; ++j) sum[j] += term[j];
    }
    return;
  }
  const Elements terms(values);
  Buffer sum_buffer;
  Buffer term_buffer;
  for (std::int64_t i = 0; i < slices.count; ++i) {
    if (slices[i] < low || slices[i] >= high) continue;
    slice.move_to(slices[i]);
    for (std::int64_t first = 0; first < slices.size; first += kChunk) {
      const std::int64_t count = std::min(kChunk, slices.size - first);
      T* sum = slice.read<T>(first, count, sum_buffer);
      const T* term = terms.read<T>(i * slices.size + first, count, term_buffer);
#pragma omp simd
      for (std::int64_t j = 0; j < count; ++j) sum[j] += term[j];
      if (static_cast<void*>(sum) == sum_buffer.bytes) slice.copy_from(sum, dtype_of<T>(), first, count);
    }
  }
}

// A slice belongs to the thread in whose share of the output it begins, so repeated positions are met in order.
void accumulate(const Slices& slices, const Elements& slice, const Tensor& out, const Tensor& values, bool is_shared) {
  auto* add = out.dtype() == float64 ? add_slices<double> : add_slices<float>;
  if (!is_floating(out.dtype())) add = add_slices<std::int64_t>;
  const auto [lowest, highest] = detail::reach(out.shape(), out.strides());
  const auto width = static_cast<std::int64_t>(size_of(out.dtype()));
  const std::byte* first = address_of(out) + lowest * width;
  const std::int64_t bytes = (highest - lowest + 1) * width;
  parallel_for(Share::kWhole, is_shared ? grain_for(values.numel() / Share::kWhole) : Share::kWhole,
               [&](std::int64_t begin, std::int64_t end) {
                 const Share share{begin, end};
                 add(slices, slice, values, first + share.first_of(bytes), first + share.end_of(bytes));
               });
}

void put(const KernelCall& call) {
  const Tensor& out = call.outputs[0];
  const Tensor& values = call.input(1);
  const Slices slices(call, 2, out);
  const bool is_shared = call.attrs[0].flag() && slices.size >= 32;
  if (address_of(out) != address_of(call.input(0))) {
    // One thread that is to write all over the output had better have it in its own cache.
    const Share all;
    copy_into(out, out.shape(), out.strides(), 0, call.input(0),
              !is_shared && values.numel() > out.numel() / 16 ? &all : nullptr);
  }
  Elements slice(out, out.shape(), axis_range(call.inputs.size() - 2, out.ndim()));
  if (call.attrs[0].flag()) return accumulate(slices, slice, out, values, is_shared);
  const std::size_t bytes = slices.size * size_of(out.dtype());
  for (std::int64_t i = 0; i < slices.count; ++i) {
    if (slices.size == 1) {
      copy_bytes(slices[i], address_of(values) + i * bytes, bytes);
    } else {
      slice.move_to(slices[i]);
      slice.copy_from(address_of(values) + i * bytes, out.dtype(), 0, slices.size);
    }
  }
}

void nonzero(const KernelCall& call) {
  const Tensor& mask = call.input(0);
  const auto* flags = data_of<std::uint8_t>(mask);
  const std::int64_t total = mask.numel();
  const std::int64_t wanted = call.outputs[0].size(0);
  const int rank = mask.ndim();
  const Dim* sizes = mask.shape().begin();
  auto* row = data_of<std::int64_t>(call.outputs[0]);
  double inverses[kMaxRank];
  for (int axis = 0; axis < rank; ++axis)
    inverses[axis] = 1 / static_cast<double>(std::max<std::int64_t>(sizes[axis].code(), 1));
  std::int64_t count = 0;
  for (std::int64_t first = 0; first < total; first += kChunk) {
    // With no branch on a flag, which could not be predicted.
    std::int64_t hits[kChunk];
    std::int64_t found = 0;
    for (std::int64_t i = first, end = std::min(first + kChunk, total); i < end; ++i) {
      hits[found] = i;
      found += flags[i] != 0 ? 1 : 0;
    }
    count += found;
    if (count > wanted) continue;
    if (rank == 1) {
      row = std::copy_n(hits, found, row);
      continue;
    }
    for (std::int64_t i = 0; i < found; ++i, row += rank) {
      std::int64_t rest = hits[i];
      for (int axis = rank - 1; axis > 0; --axis) {
        // Far quicker than a division. The half outweighs the rounding for any place below 2^50.
        const double middle = static_cast<double>(rest) + 0.5;
        const auto quotient = static_cast<std::int64_t>(middle * inverses[axis]);
        row[axis] = rest - quotient * sizes[axis].code();
        rest = quotient;
      }
      row[0] = rest;
    }
  }
  if (count != wanted) fail<ValueError>("nonzero: there are ", count, " such elements, not ", wanted);
}

}  // namespace

void register_selection() {
  add_kernel("take", {.run = take, .scratch = offsets_size});
  add_kernel("put", {.run = put, .scratch = offsets_size, .layouts = {Layout::any, Layout::contiguous}});
  add_kernel("nonzero", {.run = nonzero, .layouts = {Layout::contiguous}});
}

}  // namespace reel::cpu
