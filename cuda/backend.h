#pragma once

#include <reel/core/backend.h>

namespace reel::cuda {

/// Loads the driver and NVRTC. If that fails, the back end has no devices, and says why.
Backend* load_backend();

}  // namespace reel::cuda
