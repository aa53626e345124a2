#pragma once

#include <reel/cpu/simd/routines.h>

namespace reel::cpu {

/// How many multiply-adds repay the waking of another thread.
inline constexpr std::int64_t kProductGrain = 1 << 18;

/// Computes a product of any size by the quickest means, on several threads if it is large.
/// The means depends only on the operands, so the result has the same bits at any thread count. Only `a` may have
/// tables.
template <class T>
void gemm(const simd::Product<T>& product);

/// Whether `a` has so many zeros that skipping them is quicker than a dense rival, of which only the layout is read.
template <class T>
bool is_sparse_enough(const simd::Product<T>& product, const simd::Product<T>& rival);

}  // namespace reel::cpu
