// What the library shares with the rest of the process: memory, threads, devices and the floating-point mode.
#include <reel/core/core.h>
#include <reel/core/internal/cpu_quota.h>
#include <reel/core/internal/host_alignment.h>
#include <reel/core/internal/poison.h>

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;

Tensor bytes(std::size_t count) { return empty({count}, {.dtype = uint8}); }

TEST(Allocator, CountsReusesAndGivesBack) {
  empty_cache();
  const std::size_t before = memory_stats().in_use;
  const void* address = nullptr;
  {
    const Tensor x = bytes(8 * kMiB);
    const Tensor view = x[0];
    address = x.raw_data();
    EXPECT_GE(memory_stats().in_use, before + 8 * kMiB);
    EXPECT_LE(memory_stats().in_use, before + 10 * kMiB);
  }
  EXPECT_EQ(memory_stats().in_use, before);
  EXPECT_GE(memory_stats().peak, before + 8 * kMiB);
  EXPECT_GE(memory_stats().cached, 8 * kMiB);
  EXPECT_EQ(bytes(8 * kMiB).raw_data() == address, !detail::kAddressSanitizer);
  empty_cache();
  EXPECT_EQ(memory_stats().cached, 0U);
}

TEST(Allocator, KeepsNoMoreThanItsLimit) {
  bytes(64 * kMiB);
  set_cache_limit(4 * kMiB);
  EXPECT_LE(memory_stats().cached, 4 * kMiB);
  for (std::size_t size = 1000; size < 20 * kMiB; size += size / 7) {
    bytes(size);
    EXPECT_LE(memory_stats().cached, 4 * kMiB);
  }
  set_cache_limit(1024 * kMiB);
}

TEST(Allocator, GoesOnAfterRunningOut) {
  const Tensor kept = ones({1000});
  bytes(kMiB);
  const std::size_t before = memory_stats().in_use;
  EXPECT_TRUE(throws<MemoryError>([] { bytes(std::size_t{1} << 58); }, {"cpu"}));
  EXPECT_TRUE(throws<MemoryError>([&] { kept.expand({std::int64_t{1} << 46, 1000}) + 1; }));
  EXPECT_EQ(memory_stats().in_use, before);
  EXPECT_EQ(memory_stats().cached, 0U) << "it gives its cache back before it gives up";
  EXPECT_EQ(sum(kept + 1).item<float>(), 2000);
}

TEST(Allocator, NeverHandsOutOneBlockTwice) {
  std::vector<Tensor> made(4000);
  const auto make = [&](int first, int step) {
    for (int i = first; i < 4000; i += step) made[i] = full({i % 700}, i, {.dtype = int32});
  };
  for (int round = 0; round < 3; ++round) {  // each thread frees what another, by now finished, allocated
    std::thread other(make, round % 2, 2);
    make(1 - round % 2, 2);
    other.join();
  }
  for (int i = 0; i < 4000; ++i) ASSERT_EQ(made[i].to_vector<int>(), std::vector<int>(i % 700, i));
}

// Blocks from 16 KiB to 8 MiB share pages. With no cache, each one that is freed leaves a gap there.
TEST(Allocator, KeepsMediumBlocksApart) {
  set_cache_limit(0);
  std::vector<Tensor> held(160);
  for (std::size_t turn = 0; turn < 5 * held.size(); ++turn) {
    const std::size_t slot = turn * turn / 7 % held.size();
    const std::size_t size = (std::size_t{8192} << turn % 11) + turn * 37;
    held[slot] = full({size}, slot, {.dtype = uint8});
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(held[slot].raw_data()) % detail::host_alignment(size), 0U);
  }
  for (std::size_t slot = 0; slot < held.size(); ++slot) {
    if (!held[slot].defined()) continue;
    ASSERT_TRUE(identical(held[slot], full_like(held[slot], slot))) << slot;
  }
  set_cache_limit(1024 * kMiB);
}

// Whether the system holds memory at this address.
bool is_resident(void* address) {
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  unsigned char state = 0;
  char* const start = static_cast<char*>(address) - reinterpret_cast<std::uintptr_t>(address) % page;
  return mincore(start, 1, &state) == 0 && (state & 1) != 0;
}

TEST(Allocator, GivesTheSystemThePagesBetweenBlocksInUse) {
  if (detail::kAddressSanitizer) GTEST_SKIP() << "the sanitizer's own allocator holds on to what is freed";
  empty_cache();
  std::vector<Tensor> held(1000);
  std::vector<void*> addresses;
  for (Tensor& each : held) {
    each = ones({25'000});
    addresses.push_back(each.raw_data());
  }
  ASSERT_EQ(std::ranges::count_if(addresses, is_resident), 1000);
  for (std::size_t i = 0; i < held.size(); ++i) {
    if (i % 250 != 100) held[i] = Tensor();
  }
  empty_cache();
  // Each of the four may lie across two huge pages, which hold 21 such blocks each.
  EXPECT_LE(std::ranges::count_if(addresses, is_resident), 4 * 2 * 21);
  for (std::size_t i = 100; i < held.size(); i += 250) EXPECT_TRUE(identical(held[i], ones({25'000})));
}

// Runs `result` in a new process, which inherits this one's environment and affinity and is free to do damage.
// NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment meanwhile
void expect_in_new_process(int (*result)(), int wanted) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(result()), testing::ExitedWithCode(wanted), "");
}

class ThreadCount : public testing::Test {
 protected:
  void SetUp() override {
    if (const char* value = std::getenv(kVariable)) variable_ = value;
    unsetenv(kVariable);
    ASSERT_EQ(sched_getaffinity(0, sizeof allowed_, &allowed_), 0);
  }
  void TearDown() override {
    variable_.empty() ? unsetenv(kVariable) : setenv(kVariable, variable_.c_str(), 1);
    sched_setaffinity(0, sizeof allowed_, &allowed_);
  }

  static void request(const char* count) { setenv(kVariable, count, 1); }
  static void pin_to_one_cpu() {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  }

 private:
  static constexpr const char* kVariable = "REEL_NUM_THREADS";
  std::string variable_;
  cpu_set_t allowed_ = {};
};
// NOLINTEND(concurrency-mt-unsafe)

TEST_F(ThreadCount, FaultContainerWithOneCpu) {
  pin_to_one_cpu();
  expect_in_new_process(num_threads, 1);
}

TEST_F(ThreadCount, FollowsTheEnvironment) {
  pin_to_one_cpu();
  request("5");
  expect_in_new_process(num_threads, 5);
}

TEST_F(ThreadCount, IgnoresARequestThatIsNoCount) {
  pin_to_one_cpu();
  request("4x");
  expect_in_new_process(num_threads, 1);
}

// The quota that a file system with these files under /sys/fs/cgroup gives a process in `groups`.
int quota_with(const std::string& groups, const std::map<std::string, std::string>& files) {
  const TemporaryFolder root;
  const auto write = [&](const std::filesystem::path& path, const std::string& text) {
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  };
  write(root / "proc/self/cgroup", groups);
  for (const auto& [name, text] : files) write(root / ("sys/fs/cgroup/" + name), text);
  return detail::cpu_quota(root.path());
}

TEST(Fault, ContainerWithAQuota) {
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "200000 100000"}}), 2);
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "5000 100000"}}), 1);
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "max 100000"}}), 0);
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "100000 0"}}), 0);
  EXPECT_EQ(quota_with("", {}), 0);
  EXPECT_EQ(quota_with("0::/a/b:c", {{"a/cpu.max", "250000 100000"}, {"a/b:c/cpu.max", "800000 100000"}}), 3);
  EXPECT_EQ(quota_with("0::/a/b", {{"a/b/cpu.max", "400000 100000"}, {"other/cpu.max", "100000 100000"}}), 4);
  const std::string version1 = "5:cpuset:/x\n4:cpu,cpuacct:/a";
  EXPECT_EQ(quota_with(version1, {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}}), 0);
  EXPECT_EQ(quota_with(version1, {{"cpu/cpu.cfs_quota_us", "300000"}, {"cpu/cpu.cfs_period_us", "100000"}}), 3);
  EXPECT_EQ(quota_with(version1, {{"cpu,cpuacct/a/cpu.cfs_quota_us", "10"}, {"cpu,cpuacct/a/cpu.cfs_period_us", "2"}}),
            5);
}

TEST_F(ThreadCount, CanBeSet) {
  const int before = num_threads();
  set_num_threads(3);
  EXPECT_TRUE(throws<ValueError>([] { set_num_threads(0); }, {"0"}));
  EXPECT_EQ(num_threads(), 3);
  set_num_threads(before);
}

TEST(MemoryChecks, FillNewTensorsWithNaN) {
  set_memory_checks(true);
  for (const DType dtype : {float16, bfloat16, float32, float64}) {
    for (const int size : {1, 5000}) EXPECT_TRUE(all(isnan(empty({size}, {.dtype = dtype}))).item<bool>());
  }
  set_memory_checks(false);
}

TEST(MemoryChecks, CountWritesPastEitherEnd) {
  if (detail::kAddressSanitizer) GTEST_SKIP() << "the sanitizer stops at the first such write";
  const auto damage = [] {
    set_memory_checks(true);
    for (const int size : {3, 5001}) {
      for (const int at : {-1, 0, size - 1, size}) bytes(size).data<std::uint8_t>()[at] = 0;
    }
    return static_cast<int>(damaged_guards());
  };
  expect_in_new_process(damage, 4);
}

Tensor training_step(const Tensor& images, const Tensor& filters) {
  const Tensor w = filters.clone().requires_grad_();
  const Tensor features = tanh(max_pool2d(conv2d(images, w), 2)).flatten(1);
  cross_entropy(matmul(features.transpose(), features), arange(features.size(1))).backward();
  return w.grad();
}

TEST(Threads, OfTheUserComputeSideBySide) {
  const Tensor images = randn({64, 3, 14, 14});
  const Tensor filters = randn({16, 3, 3, 3}) * 0.1;
  const Tensor wanted = training_step(images, filters);
  const auto work = [&] {
    for (int i = 0; i < 5; ++i) EXPECT_TRUE(identical(training_step(images, filters), wanted));
  };
  std::thread other(work);
  work();
  other.join();
}

TEST(FloatingPointMode, IsLeftAsItWas) {
  const auto keeps_denormals = [] {
    const volatile float tiny = 1e-40F;
    return tiny * 0.5F > 0;
  };
  training_step(randn({64, 3, 14, 14}), randn({16, 3, 3, 3}));
  const Tensor parameter = ones({100000});
  adam_update({{parameter, parameter * 1e-30, zeros({100000}), zeros({100000}), tensor(0)}}, tensor(0.1));
  EXPECT_TRUE(throws([] { cross_entropy(ones({9000, 10}), full({9000}, 10)); }));
  EXPECT_TRUE(keeps_denormals());
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
  EXPECT_GT(min(full({1000000}, 1e-40) * 0.5).item<float>(), 0) << "a worker thread flushes denormals";
}

TEST(Devices, AreNamedAndChecked) {
  EXPECT_EQ(Device("cpu"), Device());
  EXPECT_EQ(to_string(Device("meta")), "meta");
  EXPECT_EQ(Device("auto"), devices().front());
  EXPECT_EQ(std::ranges::count(devices(), Device()), 1);
  EXPECT_TRUE(mentions(describe(Device()), {"SIMD"}));
  for (const char* name : {"gpu", "cuda:99", "cuda:", "cuda:x", "cpu:1", "cpu:256", "opencl:-1"}) {
    EXPECT_TRUE(throws<DeviceError>([&] { return Device(name); }, {name}));
  }
  EXPECT_TRUE(throws<DeviceError>([] { zeros({2}, {.device = Device(DeviceType::cuda, 99)}); }, {"cuda"}));
  EXPECT_TRUE(throws<DeviceError>([] { zeros({2}, {.device = Device(DeviceType::cpu, 3)}); }));
}

}  // namespace
}  // namespace reel::test
