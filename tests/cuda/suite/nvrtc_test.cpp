// The real NVRTC compiles every kernel. Nothing is run.
#include <reel/core/threads.h>
#include <reel/cuda/compiler.h>
#include <reel/gpu/variant.h>

#include <atomic>
#include <thread>
#include <vector>

#include "tests/cuda/suite/stand_in.h"

namespace reel::test {
namespace {

constexpr const char* kKernel = "extern \"C\" __global__ void set(int* x) { *x = 1; }";

TEST(Nvrtc, CompilesEveryVariantForTheOldestGpuAndForHopper) {
  in_new_process([] {
    set_variable("REEL_CUDA_PATH", "");
    const std::vector<gpu::Variant> variants = gpu::all_variants();
    ASSERT_GT(variants.size(), 10);
    const cuda::Compiler compilers[] = {cuda::Compiler(75), cuda::Compiler(90)};
    std::vector<std::string> results(2 * variants.size());
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
      for (std::size_t i = next++; i < results.size(); i = next++) {
        try {
          results[i] = compilers[i % 2].compile(variants[i / 2].source());
        } catch (const Error& error) {
          results[i] = error.what();
        }
      }
    };
    std::vector<std::jthread> threads(num_threads());
    for (std::jthread& thread : threads) thread = std::jthread(work);
    threads.clear();
    for (std::size_t i = 0; i < results.size(); ++i) {
      const bool has_code = results[i].starts_with("\177ELF") && results[i].find(".text.") != std::string::npos;
      ASSERT_TRUE(has_code) << compilers[i % 2].option() << '\n' << variants[i / 2].key() << results[i];
    }
  });
}

TEST(Nvrtc, ErrorsAndUnknownArchitectures) {
  in_new_process([] {
    set_variable("REEL_CUDA_PATH", "");
    EXPECT_TRUE(throws<DeviceError>([] { cuda::Compiler(90).compile("int x = oops;"); }, {"oops", "undefined"}));
    EXPECT_TRUE(throws<DeviceError>([] { cuda::Compiler(30); }, {"sm_30"}));
    EXPECT_TRUE(mentions(cuda::Compiler(990).compile(kKernel), {".target sm_", ".entry set"}));
  });
}

}  // namespace
}  // namespace reel::test
