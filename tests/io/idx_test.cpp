#include <reel/core/memory.h>
#include <reel/core/ops/creation.h>
#include <reel/io/idx.h>

#include <random>

#include "tests/io/bytes.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

class Idx : public testing::Test {
 protected:
  Tensor load(const std::string& bytes, const io::IdxOptions& options = {}) const {
    return io::load_idx(write_file(path, bytes), options);
  }

  testing::AssertionResult refuses(const std::string& bytes, const std::string& reason) const {
    return throws<IOError>([&] { load(bytes); }, {path, reason});
  }

  TemporaryFolder folder;
  std::string path = folder / "sample";
  std::string sample = from_hex("000008020000000200000003000102fdfeff");
  Tensor values = tensor({{0, 1, 2}, {253, 254, 255}}, {.dtype = uint8});
};

TEST_F(Idx, ReadsEachTypeAsBigEndian) {
  const auto pair = [&](char type, const std::string& hex) { return load(idx_bytes(type, {2}, from_hex(hex))); };
  EXPECT_TRUE(identical(load(sample), values));
  EXPECT_TRUE(identical(pair(0x09, "7f80"), tensor({127, -128}, {.dtype = int8})));
  EXPECT_TRUE(identical(pair(0x0B, "0180ff01"), tensor({384, -255}, {.dtype = int32})));
  EXPECT_TRUE(identical(pair(0x0C, "01020304fffffffe"), tensor({0x01020304, -2}, {.dtype = int32})));
  EXPECT_TRUE(identical(pair(0x0D, "3fc00000c0000000"), tensor({1.5, -2.0})));
  EXPECT_TRUE(identical(pair(0x0E, "3ff8000000000000c000000000000000"), tensor({1.5, -2.0}, {.dtype = float64})));
}

TEST_F(Idx, ReadsScalarsAndEmptyArrays) {
  EXPECT_TRUE(identical(load(idx_bytes(8, {}, "\7")), tensor(7, {.dtype = uint8})));
  EXPECT_EQ(load(gzipped(idx_bytes(8, {0, 300}, ""))).shape(), (Shape{0, 300}));
}

TEST_F(Idx, KnowsGzipByItsMagicAndNotByTheName) {
  EXPECT_TRUE(identical(load(gzipped(sample)), values));
  EXPECT_TRUE(identical(load(gzipped(sample.substr(0, 7)) + gzipped(sample.substr(7))), values));
  EXPECT_TRUE(identical(load(gzipped(sample) + std::string(512, '\0')), values));
  path += ".gz";
  EXPECT_TRUE(identical(load(sample), values));
}

TEST_F(Idx, ReadsALargeGzippedFileAfterItsTrialUnpacking) {
  constexpr std::uint32_t kSize = 65 << 20;
  const std::string megabyte = gzipped(std::string(1 << 20, '\1'));
  std::string bytes = gzipped(idx_bytes(8, {kSize + 2}, "\2"));
  for (std::uint32_t done = 0; done < kSize; done += 1 << 20) bytes += megabyte;
  const Tensor loaded = load(bytes + gzipped("\3"));
  ASSERT_EQ(loaded.shape(), Shape{kSize + 2});
  EXPECT_TRUE(identical(loaded.narrow(0, 0, 2), tensor({2, 1}, {.dtype = uint8})));
  EXPECT_TRUE(identical(loaded.narrow(0, kSize, 2), tensor({1, 3}, {.dtype = uint8})));
}

TEST_F(Idx, RefusesBadFilesWithoutALargeAllocation) {
  std::string noise(1 << 20, '\0');  // too long, even gzipped, for its size alone to expose a claim of 2^29 bytes
  std::minstd_rand random;
  for (char& byte : noise) byte = static_cast<char>(random());
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"<html>Not found</html>", "not an IDX file"},
      {idx_bytes(0x0A, {1}, "x"), "not an IDX file"},
      {sample + "x", "more data than its shape [2, 3]"},
      {idx_bytes(8, std::vector<std::uint32_t>(33, 1), "x"), "33 axes"},
      {idx_bytes(8, {1 << 29}, "x"), "cut off"},
      {idx_bytes(8, {1 << 29}, noise), "cut off"},
      {idx_bytes(8, {1 << 16, 1 << 17}, "x"), "limit of 4294967296"},
      {idx_bytes(8, {1U << 31, 1U << 31, 4}, ""), "limit"},  // the product wraps round to 0
      {idx_bytes(8, {0, 1U << 31, 1U << 31, 4}, ""), "limit"},
  };
  const std::size_t peak = memory_stats().peak;
  for (const auto& [bytes, reason] : cases) {
    EXPECT_TRUE(refuses(bytes, reason));
    EXPECT_TRUE(refuses(gzipped(bytes), reason));
  }
  EXPECT_EQ(memory_stats().peak, peak);
}

TEST_F(Idx, TheLimitIsTheCallersToSet) {
  EXPECT_TRUE(identical(load(sample, {.max_bytes = 6}), values));
  EXPECT_TRUE(throws<IOError>([&] { load(sample, {.max_bytes = 5}); }, {"limit of 5", "max_bytes"}));
}

TEST_F(Idx, RefusesAFileCutOffAtAnyByte) {
  for (const std::string& whole : {sample, gzipped(sample)}) {
    for (std::size_t size = 0; size < whole.size(); ++size) EXPECT_TRUE(refuses(whole.substr(0, size), "")) << size;
  }
}

// Here the data can be complete while the checksum that follows it is not.
TEST_F(Idx, RefusesALongGzippedFileWithADamagedOrMissingEnd) {
  const std::string whole = gzipped(idx_bytes(8, {1 << 20}, std::string(1 << 20, 'x')));
  for (std::size_t at = whole.size() - 16; at < whole.size(); ++at) {
    EXPECT_TRUE(refuses(whole.substr(0, at), "cut off")) << whole.size() - at;
  }
  std::string damaged = whole;
  damaged[whole.size() - 8] ^= 1;
  EXPECT_TRUE(refuses(damaged, "damaged"));
}

TEST_F(Idx, DamageAtAnyBitOfAGzippedFileIsRefusedOrHarmless) {
  const std::string whole = gzipped(sample);
  for (std::size_t bit = 0; bit < whole.size() * 8; ++bit) {
    std::string damaged = whole;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << (bit % 8)));
    try {
      EXPECT_TRUE(identical(load(damaged), values)) << bit;
    } catch (const IOError& error) {
      EXPECT_TRUE(mentions(error.what(), {path}));
    }
  }
}

TEST_F(Idx, RefusesDamageAtAnyBitOfAPlainHeader) {
  constexpr std::size_t kSignBit = 16;  // turns uint8 into int8, which is as sound a file
  for (std::size_t bit = 0; bit < 96; ++bit) {
    std::string damaged = sample;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << (bit % 8)));
    EXPECT_EQ(static_cast<bool>(refuses(damaged, "")), bit != kSignBit) << bit;
  }
}

}  // namespace
}  // namespace reel::test
