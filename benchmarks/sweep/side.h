// The sweep program is compiled twice: on reel, and by scripts/bench on libtorch.
#pragma once

#ifdef SWEEP_ON_LIBTORCH
#include "../peer/libtorch_side.h"
#else
#include "reel_side.h"
#endif

namespace sweep {

/// Whole numbers from 0 up to `limit`.
inline Tensor drawn_below(std::int64_t limit, const Sizes& sizes, std::uint64_t seed) {
  return (drawn(sizes, seed).to(float64) * limit).to(int64);
}

}  // namespace sweep
