// Memory, copies, launches, devices and threads, on the test double.
#include <cuda.h>
#include <reel/core/memory.h>
#include <reel/cuda/staging.h>
#include <reel/gpu/queue.h>

#include <cstring>
#include <thread>
#include <vector>

#include "tests/cuda/suite/stand_in.h"

namespace reel::test {
namespace {

using CudaRuntime = OnDouble;
using DoubleDeathTest = OnDouble;
using cuda::Staging;

constexpr const char* kSource = R"(
  extern "C" __global__ void poke(char* start, long long offset) { *(int*)(start + offset) = 1; }
  extern "C" __global__ void diverge(char* start, long long offset) { if (threadIdx.x == 0) __syncthreads(); })";

void launch(Device device, const char* name, void* handle, std::int64_t offset, const gpu::Grid& grid = {}) {
  gpu::Runtime& runtime = gpu::queue_of(device).runtime();
  static const std::string binary = runtime.compile(kSource);
  const gpu::Parameter parameters[] = {{&handle, sizeof handle}, {&offset, sizeof offset}};
  runtime.launch(runtime.find_kernel(runtime.load(binary), name), grid, parameters);
}

// The other tests mean little unless the double notices what it claims to.
TEST_F(DoubleDeathTest, CatchesMistakes) {
  GTEST_FLAG_SET(death_test_style, "fast");
  gpu::Runtime& runtime = gpu::queue_of(gpu).runtime();
  void* block = runtime.allocate(512);
  const auto run = [&](Device device, const char* name, std::int64_t offset) {
    launch(device, name, block, offset, {.group_size = {2, 1, 1}});
    synchronize(device);
  };
  run(gpu, "poke", 508);
  EXPECT_DEATH(run(gpu, "poke", 512), "");
  EXPECT_DEATH(run(gpu, "poke", 2), "");
  EXPECT_DEATH(run(gpu, "diverge", 0), "reach each barrier");
  EXPECT_DEATH(run(other_gpu, "poke", 0), "memory of its own device");
  EXPECT_DEATH(*static_cast<volatile char*>(block) = 1, "");
  runtime.free(block);
  EXPECT_DEATH(run(gpu, "poke", 0), "live memory");
}

TEST_F(CudaRuntime, LaunchPastTheLimitsIsAnError) {
  const Tensor x = zeros({1}, {.dtype = int32, .device = gpu});
  void* block = gpu::buffer_of(x).handle;
  for (const gpu::Grid& grid : {gpu::Grid{.groups = {1, 65536, 1}}, gpu::Grid{.groups = {(1LL << 32) + 1, 1, 1}},
                                gpu::Grid{.group_size = {64, 32, 1}}}) {
    EXPECT_TRUE(throws<DeviceError>([&] { launch(gpu, "poke", block, 0, grid); }, {"launch", "INVALID_VALUE"}));
  }
  EXPECT_EQ(x.item<int>(), 0);
  launch(gpu, "poke", block, 0, {.groups = {1, 65535, 1}});
  EXPECT_EQ(x.item<int>(), 1);
}

TEST_F(CudaRuntime, BinaryThatTheDriverRefusesIsNoError) {
  EXPECT_EQ(gpu::queue_of(gpu).runtime().load("something else"), nullptr);
}

TEST_F(CudaRuntime, UploadsDoNotWaitAndKeepTheirOwnCopy) {
  const Tensor host = zeros({300'001});
  std::vector<Tensor> copies;
  const int waits = fake.waits;
  for (int i = 0; i < 20; ++i) {
    host.copy_(full({}, static_cast<float>(i)));
    copies.push_back(host.to(gpu));
  }
  EXPECT_EQ(fake.waits, waits);
  for (int i = 0; i < 20; ++i) EXPECT_TRUE(equal(copies[i].to("cpu"), full({300'001}, static_cast<float>(i)))) << i;

  const std::size_t pinned = fake.pinned_bytes;
  for (int i = 0; i < 20; ++i) host.to(gpu).to("cpu");
  EXPECT_EQ(fake.pinned_bytes, pinned);
}

TEST_F(CudaRuntime, UploadLargerThanThePinnedMemory) {
  constexpr std::size_t kMostPinned = Staging::kChunkBytes * Staging::kMostChunks;
  const Tensor host = arange(static_cast<std::int64_t>(kMostPinned / 8) * 9 / 8 + 3);
  EXPECT_TRUE(identical(host.narrow(0, 0, 1).to(other_gpu), zeros({1}, {.dtype = int64})));
  const std::size_t pinned = fake.pinned_bytes;

  // First with no more pinned memory to be had.
  fake.failures["cuMemHostAlloc"] = {CUDA_ERROR_OUT_OF_MEMORY, 1000};
  EXPECT_TRUE(equal(host.to(other_gpu).to("cpu"), host));
  EXPECT_EQ(fake.pinned_bytes, pinned);
  fake.failures.clear();
  empty_cache(other_gpu);
  EXPECT_TRUE(equal(host.to(other_gpu).to("cpu"), host));
  EXPECT_LT(fake.pinned_bytes - pinned, kMostPinned);
  empty_cache(other_gpu);
}

TEST_F(CudaRuntime, MemoryIsFreedOnlyAfterTheWorkThatUsesIt) {
  const Tensor y = (ones({1000}, {.device = gpu}) + 1) * 3;
  EXPECT_GT(calls("cuMemFree_v2", [&] { empty_cache(gpu); }), 0);
  EXPECT_TRUE(identical(y, full({1000}, 6.0F)));
}

TEST_F(CudaRuntime, OutOfMemoryEmptiesTheCacheAndThenIsAnError) {
  empty_cache(gpu);
  const auto megabytes = [&](std::int64_t count) { return empty({count << 20}, {.dtype = uint8, .device = gpu}); };
  const std::size_t capacity = std::exchange(fake.capacity, fake.device_bytes + (10 << 20));
  megabytes(6);
  EXPECT_EQ(memory_stats(gpu).cached, 6 << 20);
  {
    const Tensor held = megabytes(8);
    EXPECT_EQ(memory_stats(gpu).cached, 0);
    EXPECT_TRUE(throws<MemoryError>([&] { megabytes(16); }, {"out of memory on cuda:0", "16777216"}));
  }
  fake.capacity = capacity;
  EXPECT_TRUE(identical(ones({3}, {.device = gpu}) + 1, full({3}, 2.0F)));
}

TEST_F(CudaRuntime, TwoDevices) {
  const Tensor x = randn({5, 7});
  const Tensor first = x.to(gpu) + 1;
  const Tensor second = first.to(other_gpu) * 2;
  EXPECT_EQ(second.device(), other_gpu);
  EXPECT_TRUE(near(matmul(second, second.transpose()), matmul((x + 1) * 2, ((x + 1) * 2).transpose()), 1e-5, 1e-4));
  EXPECT_TRUE(throws<DeviceError>([&] { first + second; }, {"cuda:0", "cuda:1"}));
  EXPECT_TRUE(throws<DeviceError>([] { Device("cuda:2"); }, {"2"}));
  EXPECT_NE(gpu::queue_of(gpu).runtime().compiler_identity(), gpu::queue_of(other_gpu).runtime().compiler_identity());
}

TEST_F(CudaRuntime, ThreadsShareDevices) {
  std::vector<std::jthread> threads(4);
  for (int t = 0; t < 4; ++t) {
    threads[t] = std::jthread([&, t] {
      const Device device = t % 2 == 0 ? gpu : other_gpu;
      for (int i = 0; i < 50; ++i) {
        const Tensor x = full({4, 5}, static_cast<float>(t + i)).to(device);
        const Tensor bias = full({3}, static_cast<float>(t)).to(device);
        const Tensor y = linear(x + 1, ones({3, 5}).to(device), bias);
        ASSERT_TRUE(identical(y, full({4, 3}, static_cast<float>(5 * (t + i + 1) + t))));
        if (i % 10 == 0) empty_cache(device);
      }
      EXPECT_FALSE(fake.has_current_context());
    });
  }
}

// Each call fails once, at its first use in the process; so this also covers a device that is half open.
TEST(CudaFailures, EachIsReportedAndTheProgramGoesOn) {
  in_new_process([] {
    fake::Controls& fake = use_double();
    const Tensor x = ones({1 << 20});
    const auto work = [&] { return (x.to("cuda").narrow(0, 0, 3) + x.to("cuda").narrow(0, 1, 3)).to("cpu"); };
    for (const char* function :
         {"cuDevicePrimaryCtxRetain", "cuCtxPushCurrent_v2", "cuStreamCreate", "cuMemAlloc_v2", "cuEventCreate",
          "cuMemHostAlloc", "cuMemcpyHtoDAsync_v2", "cuEventRecord", "cuEventQuery", "cuModuleLoadData",
          "cuModuleGetFunction", "cuLaunchKernel", "cuMemcpyDtoHAsync_v2"}) {
      fake.failures = {{function, {CUDA_ERROR_LAUNCH_FAILED}}};
      EXPECT_TRUE(throws<DeviceError>(work, {"cuda: cannot", "CUDA_ERROR_LAUNCH_FAILED"})) << function;
      EXPECT_FALSE(fake.has_current_context()) << function;
    }
    fake.failures = {{"cuStreamSynchronize", {CUDA_ERROR_LAUNCH_FAILED}}};
    EXPECT_TRUE(throws<DeviceError>([] { synchronize("cuda"); }, {"queued work"}));
    fake.failures = {{"cuLaunchKernel", {CUDA_ERROR_OUT_OF_MEMORY}}};
    EXPECT_TRUE(throws<MemoryError>(work));
    EXPECT_TRUE(identical(work(), full({3}, 2.0F)));

    fake.failures = {{"cuCtxPushCurrent_v2", {CUDA_ERROR_DEINITIALIZED, 1000}}};
    EXPECT_NO_THROW(empty_cache("cuda"));
  });
}

}  // namespace
}  // namespace reel::test
