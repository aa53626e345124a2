// Kernels that are wrong on purpose, which only the check of Oclgrind itself runs.
#include <gtest/gtest.h>
#include <reel/core/core.h>
#include <reel/gpu/queue.h>

#include "tests/support/device.h"

namespace reel::test {
namespace {

// Runs a statement in each of eight items, with `x` a tensor of eight floats and `i` the item.
void run_faulty(const std::string& statement) {
  ASSERT_NE(describe(test_device()).find("Oclgrind"), std::string::npos);
  set_memory_checks(true);
  const Tensor x = ones({8}).to(test_device());
  set_memory_checks(false);
  gpu::Runtime& runtime = gpu::queue_of(test_device()).runtime();
  void* module = runtime.load(
      runtime.compile("__kernel void faulty(__global float* x) { const int i = get_local_id(0); " + statement + "; }"));
  const gpu::Buffer buffer = gpu::buffer_of(x);
  const gpu::Parameter parameters[] = {{&buffer.handle, sizeof buffer.handle}};
  runtime.launch(runtime.find_kernel(module, "faulty"), {.group_size = {8, 1, 1}}, parameters);
  runtime.synchronize();
}

TEST(DISABLED_Faulty, Race) { run_faulty("x[i] = x[7 - i] + i"); }
TEST(DISABLED_Faulty, Overrun) { run_faulty("if (i == 7) x[0] = x[i + 1]"); }

}  // namespace
}  // namespace reel::test
