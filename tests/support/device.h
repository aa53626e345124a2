#pragma once

#include <reel/core/device.h>

namespace reel::test {

/// The device under test: `REEL_TEST_DEVICE`, or else the CPU. If the machine lacks it, the whole program is skipped
/// with the words "the device under test is absent", or fails if `REEL_TEST_REQUIRE_DEVICE` is 1.
Device test_device();

}  // namespace reel::test
