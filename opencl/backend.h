#pragma once

#include <reel/core/backend.h>

namespace reel::opencl {

/// Lists the devices, the best first. With no loader or no driver, the back end has none, and says why.
Backend* load_backend();

}  // namespace reel::opencl
