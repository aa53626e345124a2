#include <reel/core/internal/environment.h>
#include <reel/core/ops/creation.h>
#include <reel/data/internal/download.h>
#include <reel/data/internal/idx_set.h>
#include <reel/data/mnist.h>
#include <reel/data/tiny_shakespeare.h>

#include <cmath>
#include <cstdlib>

#include "tests/data/loopback_server.h"
#include "tests/io/bytes.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

namespace fs = std::filesystem;
using data::kIdxSetFiles;

constexpr const char* kDebianFashion = "/usr/share/datasets/fashion-mnist";

// Tiny sets of 3 training and 2 test images, whose pixels and labels count up from the seed.
constexpr int kOurs = 0;
constexpr int kTwin = 1;
constexpr int kUnpublished = 2;

std::string tiny_file(int seed, std::size_t i) {
  const std::uint32_t count = i < 2 ? 3 : 2;
  const bool labels = i % 2 == 1;
  std::string values;
  for (std::uint32_t k = 0; k < count * (labels ? 1 : 784); ++k) values += static_cast<char>(k + seed);
  return labels ? idx_bytes(8, {count}, values) : idx_bytes(8, {count, 28, 28}, values);
}

void expect_tiny(const data::Samples& samples, int count, int seed) {
  std::vector<float> pixels(count * 784);
  for (std::size_t k = 0; k < pixels.size(); ++k) pixels[k] = static_cast<float>((k + seed) % 256) / 255;
  EXPECT_TRUE(identical(samples.x, tensor(pixels).reshape({count, 1, 28, 28})));
  EXPECT_TRUE(identical(samples.y, arange(seed, seed + count)));
}

void expect_tiny(const data::Split& split, int seed = kOurs) {
  expect_tiny(split.train, 3, seed);
  expect_tiny(split.test, 2, seed);
}

std::string archive(std::size_t i) { return std::string("/") + kIdxSetFiles[i] + ".gz"; }

void write_tiny(const std::string& folder, int seed = kOurs) {
  for (std::size_t i = 0; i < 4; ++i) write_file(folder + archive(i), gzipped(tiny_file(seed, i)));
}

// Each test starts offline, with a cache of its own and with the mirror at its own server.
class DataSet : public testing::Test {
 protected:
  void SetUp() override {
    set_variable("REEL_OFFLINE", "1");
    set_variable("REEL_DATA_MIRROR", server.url());
    set_variable("REEL_DATA_DIR", cache.path());
    set_variable("no_proxy", "*");
  }

  void TearDown() override {
    for (const auto& [name, value] : earlier_) write_variable(name, value);
  }

  void set_variable(const std::string& name, const std::string& value) {
    earlier_.try_emplace(name, environment(name.c_str()));
    write_variable(name, value);
  }

  data::Split load(const std::string& from = "") const { return data::load_idx_set(set, twin, from); }

  testing::AssertionResult fails(const std::string& from, const std::vector<std::string>& words) const {
    return throws<IOError>([&] { load(from); }, words);
  }

  LoopbackServer server;
  TemporaryFolder cache;
  TemporaryFolder folder;
  // The digests are from Python's hashlib.
  data::IdxSet set = {.title = "Tiny",
                      .folders = {"tiny", "TINY"},
                      .system_folder = "",
                      .sources = {server.url("/first"), server.url("/second")},
                      .digests = {"3b19e3258efc6ccde6e6e90f9c9d5e185d5c8bde3bddf41340c7dfbcaeaa6214",
                                  "b42326e57648289720e40f7c6f074d678a6bb041e7d1157a777e375b9269c0f5",
                                  "efef388bd39fc0c5e2c9bca13e24d9c762163f943a740d716804fd76869b25b3",
                                  "8c50639ad7f90a8211edb1bbdfb25436fd8e2a10794b6d5e3d479d1b22c7e318"}};
  data::IdxSet twin = {.title = "Twin",
                       .folders = {"twin"},
                       .system_folder = "",
                       .sources = {},
                       .digests = {"6aec29214a22fa82b802ad1ff9382c98c09c4d0a1a602239b4bb28cb6a8eaf25",
                                   "398a8a7fbd9531f1d9aa2ae368533e137cb53c202c3665f25affcf1ca88844ab",
                                   "276bbcec057865abaf47df4ff181b218994b47309d41b3c001bda873c3c911f9",
                                   "7d8d5bbc33d5b40c823ac6678cbbc756ecb1462a2b5bb7feefb0e7a953dbb0f9"}};

 private:
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment meanwhile
  static void write_variable(const std::string& name, const std::string& value) {
    value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
  }
  // NOLINTEND(concurrency-mt-unsafe)

  std::map<std::string, std::string> earlier_;
};

TEST_F(DataSet, FindsEveryLayoutAndSpelling) {
  for (const char* place : {"", "raw", "tiny", "TINY/raw"}) {
    for (int variant = 0; variant < 32; ++variant) {
      const auto has = [&](int bit) { return (variant >> bit & 1) == 1; };
      const TemporaryFolder root;
      for (std::size_t i = 0; i < 4; ++i) {
        const std::string dashed = kIdxSetFiles[i];
        const std::string dotted = std::string(dashed).replace(dashed.size() - 11, 1, ".");
        const std::string name = (has(0) ? dotted : dashed) + (has(1) ? ".gz" : "");
        const std::string own_folder = has(2) ? (has(3) ? dotted : dashed) : "";
        write_file(fs::path(root / place) / own_folder / name,
                   has(4) ? gzipped(tiny_file(kOurs, i)) : tiny_file(kOurs, i));
      }
      expect_tiny(load(root.path()));
    }
  }
}

TEST_F(DataSet, LooksInTheDataFolderThenInTheUsersCache) {
  set_variable("XDG_CACHE_HOME", folder / "xdg");
  set_variable("HOME", folder / "home");
  EXPECT_TRUE(fails("", {"cannot load Tiny", "train-images-idx3-ubyte", cache.path(), "REEL_OFFLINE=1"}));
  set_variable("REEL_DATA_DIR", "");
  EXPECT_TRUE(fails("", {folder / "xdg/reel/data"}));
  set_variable("XDG_CACHE_HOME", "");
  write_tiny(folder / "home/.cache/reel/data/tiny");
  expect_tiny(load());
  set_variable("HOME", "");
  EXPECT_TRUE(fails("", {"REEL_DATA_DIR"}));
  EXPECT_EQ(server.requests(), 0);
  EXPECT_TRUE(names_in(cache.path()).empty());
}

TEST_F(DataSet, ANamedFolderIsTheOnlyPlaceSearched) {
  set.system_folder = folder / "system";
  write_tiny(set.system_folder);
  expect_tiny(load());
  write_tiny(cache.path());
  EXPECT_TRUE(fails(folder / "typo", {folder / "typo"}));
  EXPECT_FALSE(fs::exists(folder / "typo"));
}

TEST_F(DataSet, NeverTakesTheTwinForTheSet) {
  write_tiny(cache.path(), kTwin);
  EXPECT_TRUE(fails("", {"belongs to Twin"}));
  EXPECT_TRUE(fails(cache.path(), {"belongs to Twin"}));
  write_tiny(cache / "tiny");
  expect_tiny(load());
  expect_tiny(data::load_idx_set(twin, set, cache.path()), kTwin);

  write_tiny(folder.path(), kUnpublished);
  write_file(folder.path() + archive(3), tiny_file(kTwin, 3));
  EXPECT_TRUE(fails(folder.path(), {archive(3), "belongs to Twin"}));
}

TEST_F(DataSet, UsesOtherDataOnlyFromANamedFolderAndWithAWarning) {
  write_tiny(cache.path(), kUnpublished);
  EXPECT_TRUE(fails("", {"differs from the published Tiny"}));
  testing::internal::CaptureStderr();
  expect_tiny(load(cache.path()), kUnpublished);
  EXPECT_TRUE(mentions(testing::internal::GetCapturedStderr(), {archive(0), "differs from the published Tiny"}));
}

TEST_F(DataSet, ChecksOtherData) {
  const auto fails_with = [&](std::size_t i, const std::string& bytes, const std::string& reason) {
    write_tiny(folder.path());
    return fails(folder.path(), {write_file(folder.path() + archive(i), bytes), reason});
  };
  EXPECT_TRUE(fails_with(0, idx_bytes(8, {3, 1, 1}, "abc"), "[3, 1, 1]"));
  EXPECT_TRUE(fails_with(0, tiny_file(kOurs, 1), "[N, 28, 28]"));
  EXPECT_TRUE(fails_with(1, tiny_file(kOurs, 3), "each of 3 images"));
  EXPECT_TRUE(fails_with(3, idx_bytes(8, {2}, "\x09\x0A"), "label 10"));
  EXPECT_TRUE(fails_with(2, tiny_file(kOurs, 2).substr(0, 100), "cut off"));
}

TEST_F(DataSet, ReportsDamageAtAnyByteOfACachedFile) {
  write_tiny(cache / "tiny");
  const std::string whole = tiny_file(kOurs, 1);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] ^= 1;
    for (const std::string& bytes : {damaged, whole.substr(0, at)}) {
      EXPECT_TRUE(fails("", {write_file(cache / "tiny" + archive(1), bytes)})) << at;
    }
  }
}

class Download : public DataSet {
 protected:
  void SetUp() override {
    DataSet::SetUp();
    set_variable("REEL_OFFLINE", "0");
    if (const std::string obstacle = data::download_obstacle(); !obstacle.empty()) {
      ASSERT_TRUE(mentions(obstacle, {"libcurl"}));
      GTEST_SKIP() << obstacle;
    }
  }

  void serve_tiny(const std::string& place, int seed = kOurs) {
    for (std::size_t i = 0; i < 4; ++i) server.serve(place + archive(i), gzipped(tiny_file(seed, i)));
  }

  testing::AssertionResult refuses(const std::string& path, const std::string& reason) const {
    return throws<IOError>([&] { data::download(server.url(path), {.max_bytes = 100, .stall_seconds = 1}); },
                           {server.url(path), reason});
  }
};

TEST_F(Download, FetchesOnceIntoTheCache) {
  serve_tiny("/tiny");
  expect_tiny(load());
  expect_tiny(load());
  EXPECT_EQ(server.requests(), 4);
  EXPECT_EQ(names_in(cache / "tiny").size(), 4U);
  EXPECT_EQ(read_file(cache / "tiny" + archive(2)), gzipped(tiny_file(kOurs, 2)));
}

TEST_F(Download, FetchesIntoANamedFolder) {
  serve_tiny("/tiny");
  expect_tiny(load(folder / "new/place"));
  EXPECT_EQ(names_in(folder / "new/place/tiny").size(), 4U);
  EXPECT_TRUE(names_in(cache.path()).empty());
  EXPECT_TRUE(fails(write_file(folder / "file", ""), {"cannot make the folder"}));
}

TEST_F(Download, OfflineMakesNoRequest) {
  serve_tiny("/tiny");
  set_variable("REEL_OFFLINE", "1");
  EXPECT_TRUE(fails("", {"REEL_OFFLINE=1"}));
  EXPECT_TRUE(refuses("/tiny" + archive(1), "REEL_OFFLINE=1"));
  EXPECT_EQ(server.requests(), 0);
}

TEST_F(Download, AMirrorReplacesTheUsualSources) {
  serve_tiny("/first");
  set_variable("REEL_DATA_MIRROR", "http://user:secret@" + server.host() + "/m/");
  EXPECT_TRUE(fails("", {server.url("/m/tiny" + archive(0)), server.url("/m" + archive(0)), "404"}));
  serve_tiny("/m");
  expect_tiny(load());
}

TEST_F(Download, AMirrorMayBeAFolder) {
  write_tiny(folder / "tiny");
  set_variable("REEL_DATA_MIRROR", folder.path());
  expect_tiny(load());
}

TEST_F(Download, DropsASourceThatFails) {
  set_variable("REEL_DATA_MIRROR", "");
  serve_tiny("/first", kTwin);
  serve_tiny("/second");
  expect_tiny(load());
  EXPECT_EQ(server.requests(), 5);
}

TEST_F(Download, KeepsNothingThatFailsTheDigest) {
  const std::string good = gzipped(tiny_file(kOurs, 0));
  for (const std::string& body : {gzipped(tiny_file(kTwin, 0)), gzipped(tiny_file(kUnpublished, 0)),
                                  good.substr(0, good.size() - 1), std::string("<html>Sign in</html>")}) {
    server.serve("/tiny" + archive(0), body);
    EXPECT_TRUE(fails("", {server.url("/tiny" + archive(0)), "digest"}));
    EXPECT_TRUE(names_in(cache / "tiny").empty());
  }
}

TEST_F(Download, TakesAFileThatWasUnpackedOnTheWay) {
  serve_tiny("/tiny");
  server.serve("/tiny" + archive(0), tiny_file(kOurs, 0));
  expect_tiny(load());
}

TEST_F(Download, FetchesADamagedFileAgain) {
  serve_tiny("/tiny");
  write_tiny(cache / "tiny");
  fs::resize_file(cache / "tiny" + archive(2), 50);
  expect_tiny(load());
  expect_tiny(load());
  EXPECT_EQ(server.requests(), 1);
}

TEST_F(Download, NeverReplacesOrCompletesSomeonesOwnData) {
  serve_tiny("/tiny");
  const std::string own = write_file(cache / "tiny" + archive(0), tiny_file(kUnpublished, 0));
  EXPECT_TRUE(fails("", {own, "move it away"}));
  EXPECT_TRUE(fails(cache.path(), {"found no train-labels-idx1-ubyte"}));
  EXPECT_EQ(read_file(own), tiny_file(kUnpublished, 0));
  EXPECT_EQ(server.requests(), 0);
}

// The lock belongs to an open folder and not to a process, so threads contend for it as processes do.
TEST_F(Download, RivalsShareOneDownload) {
  serve_tiny("/tiny");
  std::array<std::thread, 4> rivals;
  for (std::thread& rival : rivals) rival = std::thread([&] { expect_tiny(load()); });
  for (std::thread& rival : rivals) rival.join();
  EXPECT_EQ(server.requests(), 4);
  EXPECT_EQ(names_in(cache / "tiny").size(), 4U);
}

TEST_F(Download, BoundsTheSize) {
  server.serve("/fits", std::string(100, 'x'));
  server.serve("/declared", std::string(101, 'x'));
  server.reply("/undeclared", "HTTP/1.0 200 OK\r\n\r\n" + std::string(101, 'x'));
  EXPECT_EQ(data::download(server.url("/fits"), {.max_bytes = 100}), std::string(100, 'x'));
  EXPECT_TRUE(refuses("/declared", "limit of 100 bytes"));
  EXPECT_TRUE(refuses("/undeclared", "limit of 100 bytes"));
}

TEST_F(Download, GivesUpOnABrokenOrSilentServer) {
  server.reply("/cut", "HTTP/1.0 200 OK\r\nContent-Length: 50\r\n\r\nshort");
  server.reply("/silent", "");
  EXPECT_TRUE(refuses("/cut", "45 bytes"));
  EXPECT_TRUE(refuses("/silent", "timed out"));
}

TEST_F(Download, FollowsRedirectsButNotForEverNorToAFile) {
  server.serve("/target", "here");
  server.redirect("/moved", "/target");
  server.redirect("/loop", "/loop");
  server.redirect("/local", "file://" + write_file(folder / "file", "private"));
  EXPECT_EQ(data::download(server.url("/moved"), {.max_bytes = 100}), "here");
  EXPECT_TRUE(refuses("/loop", "redirects"));
  EXPECT_TRUE(refuses("/local", "file"));
}

// The first labels and the last image's sum, as Python reads them from the files.
void expect_real(const data::Samples& samples, int count, const std::vector<int>& labels, int last_sum) {
  ASSERT_EQ(samples.x.shape(), (Shape{count, 1, 28, 28}));
  ASSERT_EQ(samples.y.shape(), Shape{count});
  EXPECT_EQ(samples.y.narrow(0, 0, 5).to_vector<int>(), labels);
  long sum = 0;
  for (const double pixel : samples.x.select(0, -1).to_vector<double>()) sum += std::lround(pixel * 255);
  EXPECT_EQ(sum, last_sum);
}

void expect_mnist(const data::Split& split) {
  expect_real(split.train, 60'000, {5, 0, 4, 1, 9}, 20920);
  expect_real(split.test, 10'000, {7, 2, 1, 0, 4}, 41833);
}

TEST_F(DataSet, Mnist) {
  const std::string real = environment("REEL_TEST_DATA") + "/mnist";
  if (!fs::exists(real)) GTEST_SKIP() << "REEL_TEST_DATA has no mnist folder";
  expect_mnist(data::mnist(real));
  EXPECT_TRUE(throws<IOError>([&] { data::fashion_mnist(real); }, {"belongs to MNIST"}));
}

TEST_F(DataSet, FashionMnistFromDebian) {
  if (!fs::exists(kDebianFashion)) GTEST_SKIP() << "dataset-fashion-mnist is not installed";
  const auto [train, test] = data::fashion_mnist();
  expect_real(train, 60'000, {9, 0, 0, 3, 0}, 16684);
  expect_real(test, 10'000, {9, 2, 1, 1, 6}, 24390);
  EXPECT_TRUE(throws<IOError>([] { data::mnist(); }, {"cannot load MNIST", "found no"}));
  EXPECT_TRUE(throws<IOError>([] { data::mnist(kDebianFashion); }, {"belongs to Fashion-MNIST"}));
}

TEST_F(Download, Mnist) {
  const std::string real = environment("REEL_TEST_DATA") + "/mnist";
  if (!fs::exists(real + archive(0))) GTEST_SKIP() << "REEL_TEST_DATA has no mnist folder";
  for (std::size_t i = 0; i < 4; ++i) server.serve("/mnist" + archive(i), read_file(real + archive(i)));
  expect_mnist(data::mnist());
  EXPECT_EQ(names_in(cache / "mnist").size(), 4U);
}

TEST_F(Download, Shakespeare) {
  server.serve("/tinyshakespeare/input.txt", "Not the Bard");
  EXPECT_TRUE(throws<IOError>([] { data::tiny_shakespeare(); }, {"tinyshakespeare.txt", "SHA-256"}));
  EXPECT_FALSE(fs::exists(cache / "tinyshakespeare.txt"));

  const std::string real = environment("REEL_TEST_DATA") + "/text/tinyshakespeare.txt";
  if (!fs::exists(real)) GTEST_SKIP() << "REEL_TEST_DATA has no text folder";
  server.serve("/input.txt", read_file(real));
  EXPECT_TRUE(data::tiny_shakespeare() == read_file(real));
  set_variable("REEL_OFFLINE", "1");
  EXPECT_TRUE(data::tiny_shakespeare() == read_file(real));
  EXPECT_TRUE(throws<IOError>([&] { data::tiny_shakespeare(folder.path()); }, {"REEL_OFFLINE"}));
}

}  // namespace
}  // namespace reel::test
