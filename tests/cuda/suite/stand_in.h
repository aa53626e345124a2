// Running tests on the test double. No test here reaches a GPU.
#pragma once

#include <reel/core/core.h>

#include <functional>
#include <string>

#include "tests/cuda/double/controls.h"
#include "tests/support/checks.h"

namespace reel::test {

/// Points reel to the double, which must happen before the process first uses CUDA, and gives the double's controls.
fake::Controls& use_double();

void set_variable(const char* name, const std::string& value);

/// Runs checks in a process that has loaded nothing of CUDA.
void in_new_process(const std::function<void()>& checks);

class OnDouble : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  /// How often `action` calls a function of NVIDIA's.
  int calls(const std::string& function, const std::function<void()>& action) const;

  fake::Controls& fake = use_double();
  const Device gpu = Device(DeviceType::cuda, 0);
  const Device other_gpu = Device(DeviceType::cuda, 1);
};

}  // namespace reel::test
