#pragma once

#include <reel/core/backend.h>

namespace reel::cuda {

/// Loads the driver and NVRTC. If that fails, the back end has no devices, and says why.
Backend* load_backend();

/// See reel::find_cuda_function.
void* find_function(const std::string& library, const std::string& name);

}  // namespace reel::cuda
