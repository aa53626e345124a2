// Each op that draws is a pure function of a key, which is its first input.
#pragma once

#include <reel/core/op.h>

namespace reel::detail {

/// A copy of the device's generator, which moves on by one draw. For a symbolic shape, that is the meta device's.
Tensor next_key(const Shape& shape, Device device);

void expect_key(const Call& call);

}  // namespace reel::detail
