#pragma once

#include <reel/core/backend.h>

namespace reel::cpu {

/// Chooses the SIMD target and fills the CPU's column of the kernel table. Call it once.
Backend* load_backend();

}  // namespace reel::cpu
