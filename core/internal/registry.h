#pragma once

#include <reel/core/backend.h>

namespace reel::detail {

/// The back end behind a device. One that is not there is a DeviceError.
Backend& backend_of(Device device);

}  // namespace reel::detail
