#include "tests/cuda/suite/stand_in.h"

#include <dlfcn.h>
#include <gtest/gtest-spi.h>

#include <cstdlib>
#include <iostream>

namespace reel::test {

// NOLINTBEGIN(concurrency-mt-unsafe): these run before a test starts any thread

void set_variable(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

fake::Controls& use_double() {
  static fake::Controls* const controls = [] {
    set_variable("REEL_CUDA_PATH", DOUBLE_DIR);
    set_variable("REEL_KERNEL_CACHE", DOUBLE_DIR "/cache");
    void* library = dlopen(DOUBLE_DIR "/libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw IOError(dlerror());
    return reinterpret_cast<decltype(&fake_cuda_controls)>(dlsym(library, "fake_cuda_controls"))();
  }();
  return *controls;
}

void in_new_process(const std::function<void()>& checks) {
  const auto run_and_exit = [&] {
    testing::TestPartResultArray failures;
    {
      const testing::ScopedFakeTestPartResultReporter reporter(&failures);
      checks();
    }
    for (int i = 0; i < failures.size(); ++i) std::cerr << failures.GetTestPartResult(i);
    std::exit(failures.size());
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run_and_exit(), testing::ExitedWithCode(0), "");
}

// NOLINTEND(concurrency-mt-unsafe)

void OnDouble::SetUp() {
  ASSERT_TRUE(mentions(describe(gpu), {"Test double 0"}));
  synchronize(gpu);
}

void OnDouble::TearDown() {
  fake.failures.clear();
  synchronize(gpu);
  EXPECT_FALSE(fake.has_current_context());
}

int OnDouble::calls(const std::string& function, const std::function<void()>& action) const {
  const int before = fake.calls[function];
  action();
  return fake.calls[function] - before;
}

}  // namespace reel::test
