// Indexing by tensors. All positions are checked before anything is written.
#include <reel/core/internal/geometry.h>
#include <reel/cpu/kernels/kernels.h>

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
      : count(call.input(first).numel()), offsets_(static_cast<std::int64_t*>(call.scratch)), start_(address_of(x)) {
    const int indexed = call.inputs.size() - first;
    std::fill_n(offsets_, count, 0);
    for (int axis = 0; axis < indexed; ++axis) add_offsets(call.input(first + axis), x, axis);
    for (int axis = indexed; axis < x.ndim(); ++axis) size *= x.size(axis);
  }

  std::byte* operator[](std::int64_t i) const { return start_ + offsets_[i]; }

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
      for (std::int64_t i = 0; i < length; ++i) {
        if (at[i] < -limit || at[i] >= limit)
          fail<IndexError>("index ", at[i], " is out of range for an axis of size ", limit);
        offsets_[first + i] += (at[i] < 0 ? at[i] + limit : at[i]) * stride;
      }
    }
  }

  std::int64_t* offsets_;
  std::byte* start_;
};

// A constant size makes the common case one instruction.
void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  switch (bytes) {
    case 4: std::memcpy(to, from, 4); break;
    case 8: std::memcpy(to, from, 8); break;
    default: std::memcpy(to, from, bytes);
  }
}

void take(const KernelCall& call) {
  const Tensor& x = call.input(0);
  const Slices slices(call, 1, x);
  const Elements pattern(x, x.shape(), axis_range(call.inputs.size() - 1, x.ndim()));
  const bool flat = pattern.direct(0, slices.size, x.dtype()) != nullptr;
  const std::size_t bytes = slices.size * size_of(x.dtype());
  std::byte* out = address_of(call.outputs[0]);
  parallel_for(slices.count, grain_for(slices.size), [&](std::int64_t begin, std::int64_t end) {
    Elements slice = pattern;
    for (std::int64_t i = begin; i < end; ++i) {
      if (flat) {
        copy_bytes(out + i * bytes, slices[i], bytes);
      } else {
        slice.move_to(slices[i]);
        slice.copy_to(out + i * bytes, x.dtype(), 0, slices.size);
      }
    }
  });
}

template <class T>
void add_slices(const Slices& slices, Elements& slice, const Tensor& values) {
  if (slices.size == 1 && values.dtype() == dtype_of<T>()) {
    const T* term = data_of<T>(values);
    for (std::int64_t i = 0; i < slices.count; ++i) *reinterpret_cast<T*>(slices[i]) += term[i];
    return;
  }
  const Elements terms(values);
  Buffer sum_buffer;
  Buffer term_buffer;
  for (std::int64_t i = 0; i < slices.count; ++i) {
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

// On one thread, so that repeated positions are met in order.
void put(const KernelCall& call) {
  const Tensor& out = call.outputs[0];
  const Tensor& values = call.input(1);
  const Slices slices(call, 2, out);
  if (address_of(out) != address_of(call.input(0))) {
    const Ints order = detail::memory_order(out.impl());
    copy_elements({out, out.shape(), order}, {call.input(0), out.shape(), order}, out.dtype(), out.numel());
  }
  Elements slice(out, out.shape(), axis_range(call.inputs.size() - 2, out.ndim()));
  if (call.attrs[0].flag()) {
    switch (compute_type(out.dtype())) {
      case float32: add_slices<float>(slices, slice, values); break;
      case float64: add_slices<double>(slices, slice, values); break;
      default: add_slices<std::int64_t>(slices, slice, values);
    }
    return;
  }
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
  const std::int64_t count = total - std::count(flags, flags + total, 0);
  if (count != call.outputs[0].size(0))
    fail<ValueError>("nonzero: there are ", count, " such elements, not ", call.outputs[0].size(0));
  auto* row = data_of<std::int64_t>(call.outputs[0]);
  for (std::int64_t i = 0; i < total; ++i) {
    if (flags[i] == 0) continue;
    std::int64_t rest = i;
    for (int axis = mask.ndim() - 1; axis > 0; rest /= mask.size(axis--)) row[axis] = rest % mask.size(axis);
    row[0] = rest;
    row += mask.ndim();
  }
}

}  // namespace

void register_selection() {
  add_kernel("take", {.run = take, .scratch = offsets_size});
  add_kernel("put", {.run = put, .scratch = offsets_size, .layouts = {Layout::any, Layout::contiguous}});
  add_kernel("nonzero", {.run = nonzero, .layouts = {Layout::contiguous}});
}

}  // namespace reel::cpu
