#pragma once

#include <reel/core/op.h>

namespace reel::detail {

// The shape rules of reel's pointwise ops whose result has the dtype of floating-point inputs.
void infer_same(const Call& call, Outputs& out);
void infer_number(const Call& call, Outputs& out);
void infer_floating(const Call& call, Outputs& out);

inline bool keeps_floating_dtype(const Op& op) {
  return op.infer == infer_same || op.infer == infer_floating || op.infer == infer_number;
}

/// With few elements, a kernel's own checks cost as much as its arithmetic. So the CPU's back end names its pointwise
/// kernel here, and the dispatcher calls the loop that starts its context, on operands that it has already checked.
using FlatLoop = void (*)(void* out, const void* const* in, std::int64_t count);  // on float32
inline void (*kernel_with_flat_loop)(const KernelCall&) = nullptr;
inline constexpr int kMostFlatInputs = 3;
inline constexpr std::int64_t kLongestFlatLoop = 2047;  // too short for threads

}  // namespace reel::detail
