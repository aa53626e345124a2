#pragma once

#include <reel/gpu/queue.h>

#include "tests/support/checks.h"
#include "tests/support/device.h"

namespace reel::test {

/// For tests of what every GPU back end must do.
class OnDevice : public testing::Test {
 protected:
  void SetUp() override {
    if (device.is_cpu()) GTEST_SKIP() << "REEL_TEST_DEVICE names no GPU back end";
  }

  gpu::Counters counters() const { return gpu::queue_of(device).counters(); }

  const Device device = test_device();
};

}  // namespace reel::test
