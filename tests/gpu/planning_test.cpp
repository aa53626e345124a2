// What happens on the host, checked without a device.
#include <reel/gpu/binary_cache.h>
#include <reel/gpu/elementwise.h>
#include <reel/gpu/walk.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace gpu;

TEST(Walks, MergeAxesThatStepAsOne) {
  EXPECT_EQ(walk_of({2, 3, 1, 4}, {12, 4, 99, 1}).rank, 1);
  EXPECT_EQ(walk_of({2, 3, 4}, {0, 0, 0}).rank, 1);
  EXPECT_EQ(walk_of({2, 3, 4}, {1, 2, 6}, {2, 1, 0}).rank, 1);
  const Walk bias = walk_of({2, 3, 4}, {0, 0, -1});
  ASSERT_EQ(bias.rank, 2);
  EXPECT_EQ(bias.axes[0].size, 4);
  EXPECT_EQ(bias.axes[0].stride, -1);
  EXPECT_EQ(bias.axes[1].size, 6);
}

TEST(Walks, HoldEightAxes) {
  Shape shape;
  Strides strides;
  for (int axis = 0; axis < 9; ++axis) {
    EXPECT_TRUE(fits_walk(shape, strides));
    shape.push_back(2);
    strides.push_back(1 << axis);
  }
  EXPECT_FALSE(fits_walk(shape, strides));
  EXPECT_TRUE(throws<ShapeError>([&] { walk_of(shape, strides); }, {"contiguous"}));
}

TEST(Walks, DivideExactlyByMultiplying) {
  for (const std::uint32_t size : {2, 3, 7, 28, 641, 65535, 65536, 65537, 1000003, (1 << 30) - 1}) {
    const Walk::Axis axis = walk_of({2, size}, {0, 1}).axes[0];
    const std::uint32_t last_multiple = INT32_MAX / size * size;
    for (const std::uint32_t i : {0U, size - 1, size, last_multiple - 1, last_multiple, std::uint32_t{INT32_MAX}}) {
      const auto high = static_cast<std::uint32_t>(std::uint64_t{i} * axis.multiplier >> 32);
      EXPECT_EQ((high + i) >> axis.shift, i / size) << i << " / " << size;
    }
  }
}

TEST(Walks, AreWideForLargeCountsOrFarOffsets) {
  EXPECT_FALSE(needs_wide_offsets({1000, 1000}, {1000, 1}));
  EXPECT_TRUE(needs_wide_offsets({65536, 65536}, {0, 0}));
  EXPECT_TRUE(needs_wide_offsets({2}, {-(std::int64_t{1} << 31)}));
}

std::string only_file(const TemporaryFolder& folder) {
  const std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(folder.path()), {});
  EXPECT_EQ(files.size(), 1);
  return files.at(0);
}

TEST(BinaryCache, IgnoresEveryTruncationAndChangedByte) {
  const TemporaryFolder folder;
  const std::string binary("some\0code\n", 10);
  store_binary(folder.path(), "a\nkey", binary);
  EXPECT_EQ(find_binary(folder.path(), "a\nkey"), binary);
  EXPECT_EQ(find_binary(folder.path(), "another"), std::nullopt);

  const std::string path = only_file(folder);
  std::string whole;
  std::getline(std::ifstream(path), whole, '\xff');
  ASSERT_TRUE(whole.ends_with(binary));
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string changed = whole;
    changed[i] ^= 1;
    for (const std::string& damaged : {changed, whole.substr(0, i)}) {
      std::ofstream(path) << damaged;
      EXPECT_EQ(find_binary(folder.path(), "a\nkey"), std::nullopt) << i;
    }
  }
}

TEST(BinaryCache, AlwaysHoldsAWholeEntryWhileOthersWrite) {
  const TemporaryFolder folder;
  constexpr std::size_t kSize = 100000;
  const auto write_and_read = [&](char letter) {
    for (int i = 0; i < 50; ++i) {
      store_binary(folder.path(), "key", std::string(kSize, letter));
      const std::string found = find_binary(folder.path(), "key").value_or("?");
      EXPECT_TRUE(found == std::string(kSize, found[0]));
    }
  };
  {
    const std::jthread threads[] = {std::jthread(write_and_read, 'a'), std::jthread(write_and_read, 'b')};
  }
  only_file(folder);
}

// A device without doubles that runs nothing.
struct IdleRuntime final : Runtime {
  Limits small{.group_size = 100, .has_float64 = false};
  std::string identity = "first";
  std::string last_source;
  int refusals = 0;

  const Limits& limits() const override { return small; }
  void* allocate(std::size_t /*bytes*/) override { return nullptr; }
  void free(void* /*handle*/) noexcept override {}
  void upload(Buffer /*to*/, const void* /*from*/, std::size_t /*bytes*/) override {}
  void download(void* /*to*/, Buffer /*from*/, std::size_t /*bytes*/) override {}
  void synchronize() override {}
  std::string compiler_identity() const override { return identity; }
  std::string compile(const std::string& source) override { return last_source = source; }
  void* load(const std::string& /*binary*/) override { return refusals-- > 0 ? nullptr : this; }
  void* find_kernel(void* module, const char* /*name*/) override { return module; }
  void launch(void* /*kernel*/, const Grid& /*grid*/, std::span<const Parameter> /*parameters*/) override {}
};

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs
class Queues : public testing::Test {
 protected:
  void SetUp() override { use_cache(folder.path()); }
  void TearDown() override { use_cache(usual_); }
  static void use_cache(const std::string& path) { setenv("REEL_KERNEL_CACHE", path.c_str(), 1); }

  // In a new queue, as in a new process.
  std::int64_t compilations_to_fill(DType dtype) {
    Queue queue(Device(DeviceType::opencl), runtime);
    for (int i = 0; i < 2; ++i) fill_with_zeros(queue, {{}, dtype, {3}, {1}});
    EXPECT_EQ(queue.counters().launches, 2);
    return queue.counters().compilations;
  }

  TemporaryFolder folder;
  IdleRuntime runtime;

 private:
  std::string usual_ = binary_cache_folder().empty() ? "off" : binary_cache_folder();
};
// NOLINTEND(concurrency-mt-unsafe)

TEST_F(Queues, CompileOnceForEachCompiler) {
  EXPECT_EQ(compilations_to_fill(float32), 1);
  EXPECT_EQ(compilations_to_fill(float32), 0);
  runtime.identity = "second";
  EXPECT_EQ(compilations_to_fill(float32), 1);
}

TEST_F(Queues, CompileAgainWhatTheDriverRefuses) {
  compilations_to_fill(float32);
  runtime.refusals = 1;
  EXPECT_EQ(compilations_to_fill(float32), 1);
  runtime.refusals = 2;
  EXPECT_TRUE(throws<DeviceError>([&] { compilations_to_fill(float32); }, {"refuses", "pointwise"}));
}

TEST_F(Queues, WorkWithoutADiskCache) {
  std::ofstream(folder / "file") << "not a folder";
  for (const std::string& path : {std::string("off"), folder / "file/kernels"}) {
    use_cache(path);
    for (int i = 0; i < 2; ++i) EXPECT_EQ(compilations_to_fill(float32), 1);
  }
}

TEST_F(Queues, KeepToTheDevicesLimits) {
  EXPECT_EQ(Queue(Device(DeviceType::opencl), runtime).group_size(), 64);
  EXPECT_TRUE(throws<DTypeError>([&] { compilations_to_fill(float64); }, {"opencl:0", "no float64"}));
  compilations_to_fill(float16);
  EXPECT_TRUE(runtime.last_source.starts_with("#define HAS_FLOAT64 0\n"));
}

}  // namespace
}  // namespace reel::test
