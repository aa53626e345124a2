// What the files of CPU kernels have in common.
#pragma once

#include <reel/core/internal/fail.h>
#include <reel/core/internal/geometry.h>
#include <reel/core/op.h>
#include <reel/cpu/elements.h>
#include <reel/cpu/parallel.h>
#include <reel/cpu/simd/routines.h>

namespace reel::cpu {

void register_attention();
void register_convolution();
void register_copies();
void register_distributions();
void register_extremes();
void register_fused();
void register_gathering();
void register_interpolation();
void register_linalg();
void register_normalization();
void register_pointwise();
void register_pooling();
void register_products();
void register_quantized();
void register_random();
void register_ranges();
void register_recurrence();
void register_reductions();
void register_requirements();
void register_scans();
void register_selection();
void register_softmax();
void register_sorting();
void register_standardization();
void register_updates();

inline void add_kernel(const char* op, const Kernel& kernel) { set_kernel(op, DeviceType::cpu, kernel); }

struct OtherLoops;

/// A pointwise op's loops, which its kernel has for a context.
struct Loops {
  simd::Loop float32 = nullptr;  ///< First, as the dispatcher's `FlatLoop`.
  simd::Loop float64 = nullptr;
  simd::Loop int64 = nullptr;          ///< None if integers are computed as floats.
  const OtherLoops* others = nullptr;  ///< For particular dtypes and operands, if there are any.
  // The fewest elements that repay another thread.
  std::int64_t float32_grain = kGrain;
  std::int64_t float64_grain = kGrain;
  std::int64_t int64_grain = kGrain;
};

/// The kernel of every pointwise op, for up to three inputs.
void run_pointwise(const KernelCall& call);

inline const Loops& loops_of(const Op& op) {
  return *static_cast<const Loops*>(op.kernels[static_cast<int>(DeviceType::cpu)].context);
}

/// Whether a pointwise op's operand lies in memory just as its output does, with no gaps.
inline bool runs_in_step(const detail::TensorImpl& input, const detail::TensorImpl& out) {
  // With as many elements as the output, an input is not broadcast, though it may lack leading axes of size 1.
  return input.numel == out.numel &&
         ((input.contiguous && out.contiguous) ||
          (out.dense && input.shape.size() == out.shape.size() && detail::same_strides(input, out)));
}

/// Null for an optional input that is absent.
template <class T>
const T* data_if_any(const Tensor& x) {
  return x.defined() ? data_of<T>(x) : nullptr;
}

using KernelFunction = void (*)(const KernelCall&);

/// Picks one of a kernel's two forms by the dtype of the first input.
template <KernelFunction Float32, KernelFunction Float64>
void by_precision(const KernelCall& call) {
  (call.input(0).dtype() == float64 ? Float64 : Float32)(call);
}

/// The type that a dtype's arithmetic is done in: float32, float64 or int64.
constexpr DType compute_type(DType dtype) {
  if (!is_floating(dtype)) return int64;
  return dtype == float64 ? float64 : float32;
}

/// Fills a contiguous output chunk by chunk: `make(first, count, values)` gives the values in type T, and has
/// room for kChunk.
template <class T, class Make>
void generate(const Tensor& out, std::int64_t cost, const Make& make) {
  const Elements elements(out);
  const std::int64_t total = out.numel();
  parallel_for(ceil_div(total, kChunk), grain_for(kChunk * cost), [&](std::int64_t begin, std::int64_t end) {
    T values[kChunk];
    for (std::int64_t first = begin * kChunk; first < std::min(end * kChunk, total); first += kChunk) {
      const std::int64_t count = std::min(kChunk, total - first);
      void* direct = count == kChunk ? elements.direct(first, count, dtype_of<T>()) : nullptr;
      make(first, count, direct != nullptr ? static_cast<T*>(direct) : values);
      if (direct == nullptr) elements.copy_from(values, dtype_of<T>(), first, count);
    }
  });
}

/// Calls `visit` with a zero of the unsigned type that is as wide as an element.
template <class Visit>
void with_bits_of(DType dtype, const Visit& visit) {
  switch (size_of(dtype)) {
    case 1: visit(std::uint8_t{0}); break;
    case 2: visit(std::uint16_t{0}); break;
    case 4: visit(std::uint32_t{0}); break;
    default: visit(std::uint64_t{0});
  }
}

/// Where one matrix of a batch begins, in elements from the first.
inline std::int64_t batch_offset(const Tensor& x, std::int64_t batch) {
  std::int64_t offset = 0;
  for (int axis = x.ndim() - 3; axis >= 0; batch /= x.size(axis--)) offset += batch % x.size(axis) * x.strides()[axis];
  return offset;
}

/// The value for axis 2 or 3 of an image, from an attribute that holds one number or {height, width}.
inline std::int64_t along(const Attr& pair, int axis) { return pair.ints()[axis == 2 ? 0 : -1]; }

}  // namespace reel::cpu
