#include "tests/support/device.h"

#include <gtest/gtest.h>
#include <reel/core/error.h>
#include <reel/core/internal/environment.h>

namespace reel::test {
namespace {

class DeviceIsPresent : public testing::Environment {
  void SetUp() override {
    try {
      test_device();
    } catch (const DeviceError& error) {
      ASSERT_NE(environment("REEL_TEST_REQUIRE_DEVICE"), "1") << error.what();
      GTEST_SKIP() << "the device under test is absent: " << error.what();
    }
  }
};

const testing::Environment* const kDeviceIsPresent = testing::AddGlobalTestEnvironment(new DeviceIsPresent);

}  // namespace

Device test_device() {
  static const Device device = environment("REEL_TEST_DEVICE").empty() ? "cpu" : environment("REEL_TEST_DEVICE");
  return device;
}

}  // namespace reel::test
