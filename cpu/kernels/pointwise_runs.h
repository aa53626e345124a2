#pragma once

#include <reel/core/internal/pointwise.h>
#include <reel/cpu/kernels/kernels.h>

namespace reel::cpu::pointwise {

inline constexpr int kMostInputs = detail::kMostFlatInputs;
inline constexpr int kOperands = kMostInputs + 1;

/// The loop that serves a call, and the dtypes that it takes. Here the output is operand 0, and the inputs follow.
struct Choice {
  simd::Loop loop = nullptr;
  DType dtypes[kOperands] = {};
  std::int64_t grain = kGrain;
  const simd::Loop* with_constant = nullptr;
};

/// Computes a pointwise op along a walk whose innermost axis is long.
void run_long_runs(const KernelCall& call, const Choice& choice, const Walk<kOperands>& walk);

}  // namespace reel::cpu::pointwise
