// What the kernels that compute pointwise formulas have in common.
#pragma once

#include <reel/gpu/kernels/kernels.h>

namespace reel::gpu {

/// The most that a work-item loads with one instruction.
inline constexpr std::int64_t kVectorBytes = 16;

// Kinds of operand besides the dtypes, as in elements.cl.
inline constexpr int kBits16 = 9;
inline constexpr int kNumber = 10;

/// Whether this many elements are worth a kernel made for their formula and dtypes.
inline bool is_worth_specialising(const Queue& queue, std::int64_t count) {
  return count >= (queue.limits().is_gpu ? 1 << 15 : 1 << 17);  // off a GPU, each takes a third of a second to compile
}

/// Whether few programs use this op. The shared kernels have a second form with these, which takes twice as long to
/// compile.
bool is_rare(std::string_view op);

/// The value of a 0-d CPU tensor, converted as the CPU converts to `dtype`.
Number number_of(const Tensor& x, DType dtype);

}  // namespace reel::gpu
