#include <reel/core/ops/creation.h>
#include <reel/io/image.h>

#include <cmath>

#include "tests/io/bytes.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace std::string_literals;

std::string big(std::uint64_t value, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> (8 * bytes));
  return text;
}

std::string chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return big(data.size(), 4) + body + big(crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size()), 4);
}

// Each of the rows begins with its filter, 0.
std::string png(int width, int height, char depth, char colour, const std::string& rows,
                const std::string& chunks = "") {
  std::string packed(compressBound(rows.size()), '\0');
  uLongf size = packed.size();
  compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(rows.data()), rows.size());
  return "\x89PNG\r\n\x1A\n" + chunk("IHDR", big(width, 4) + big(height, 4) + depth + colour + "\0\0\0"s) + chunks +
         chunk("IDAT", packed.substr(0, size)) + chunk("IEND", "");
}

std::string segment(char marker, const std::string& data) { return "\xFF"s + marker + big(data.size() + 2, 2) + data; }

// One grey block of brightness 143: a DC coefficient of 15 at a quantum of 8 (0 1111), and the block's end (0).
std::string jpeg(int width, int height, const std::string& segments = "", char frame = '\xC0') {
  const std::string one_code = "\1" + std::string(15, '\0');
  return "\xFF\xD8" + segments + segment('\xDB', '\0' + std::string(64, '\10')) +
         segment(frame, "\10" + big(height, 2) + big(width, 2) + from_hex("01011100")) +
         segment('\xC4', '\0' + one_code + "\4\x10" + one_code + '\0') + segment('\xDA', from_hex("010100003f00")) +
         "\x7B\xFF\xD9";
}

std::string exif(int orientation) {
  return from_hex("4d4d002a0000000800010112000300000001") + big(orientation, 2) + big(0, 6);
}

Tensor bytes(const NestedList& values) { return tensor(values, {.dtype = uint8}); }

class Image : public testing::Test {
 protected:
  void SetUp() override {
#ifndef REEL_HAS_STB
    EXPECT_TRUE(refuses(jpeg(1, 1), "built without"));
    EXPECT_TRUE(throws<IOError>([&] { io::save_png(path, zeros({1, 1})); }, {path, "stb_image"}));
    GTEST_SKIP() << "built without stb_image";
#endif
  }

  Tensor load(const std::string& contents, const io::ImageOptions& options = {}) const {
    return io::load_image(write_file(path, contents), options);
  }

  testing::AssertionResult refuses(const std::string& contents, const std::string& reason,
                                   const io::ImageOptions& options = {}) const {
    return throws<IOError>([&] { load(contents, options); }, {path, reason});
  }

  TemporaryFolder folder;
  std::string path = folder / "picture";
};

TEST_F(Image, ReadsEachKindOfPng) {
  EXPECT_TRUE(identical(load(png(2, 1, 1, 0, from_hex("0080"))), bytes({{{255, 0}}})));
  EXPECT_TRUE(identical(load(png(2, 1, 8, 2, from_hex("00010203040506"))), bytes({{{1, 4}}, {{2, 5}}, {{3, 6}}})));
  const std::string palette = chunk("PLTE", "\1\2\3\4\5\6");
  EXPECT_TRUE(identical(load(png(1, 1, 4, 3, from_hex("0010"), palette)).flatten(), bytes({4, 5, 6})));
  EXPECT_TRUE(
      identical(load(png(1, 1, 4, 3, from_hex("0000"), palette + chunk("tRNS", "\7"))).flatten(), bytes({1, 2, 3, 7})));
  EXPECT_TRUE(
      identical(load(png(2, 1, 8, 0, from_hex("000506"), chunk("tRNS", big(5, 2)))), bytes({{{5, 6}}, {{0, 255}}})));
  const std::string deep = png(3, 1, 16, 0, from_hex("00000101ffffff"));
  EXPECT_TRUE(identical(load(deep), bytes({{{0, 2, 255}}})));
  EXPECT_TRUE(near(load(deep, {.dtype = float32}), tensor({{{1 / 65535.0, 511 / 65535.0, 1}}}), 1e-6, 0));
}

TEST_F(Image, ConvertsChannelsAndLaysAlphaOverWhite) {
  const std::string faint_red = png(1, 1, 8, 6, from_hex("00c8000033"));
  EXPECT_TRUE(identical(load(faint_red, {.channels = 3}).flatten(), bytes({244, 204, 204})));
  EXPECT_TRUE(identical(load(faint_red, {.channels = 2}).flatten(), bytes({60, 51})));
  EXPECT_TRUE(identical(load(faint_red, {.channels = 1}).flatten(), bytes({216})));
  EXPECT_TRUE(identical(load(png(1, 1, 8, 4, from_hex("000aff")), {.channels = 3}).flatten(), bytes({10, 10, 10})));
  EXPECT_TRUE(identical(load(jpeg(1, 1), {.channels = 4}).flatten(), bytes({143, 143, 143, 255})));
}

TEST_F(Image, TurnsPicturesUpright) {
  const Tensor upright[] = {bytes({{1, 2, 3}, {4, 5, 6}}),   bytes({{3, 2, 1}, {6, 5, 4}}),
                            bytes({{6, 5, 4}, {3, 2, 1}}),   bytes({{4, 5, 6}, {1, 2, 3}}),
                            bytes({{1, 4}, {2, 5}, {3, 6}}), bytes({{4, 1}, {5, 2}, {6, 3}}),
                            bytes({{6, 3}, {5, 2}, {4, 1}}), bytes({{3, 6}, {2, 5}, {1, 4}})};
  for (int orientation = 1; orientation <= 9; ++orientation) {
    const std::string contents = png(3, 2, 8, 0, from_hex("0001020300040506"), chunk("eXIf", exif(orientation)));
    EXPECT_TRUE(identical(load(contents).select(0, 0), upright[(orientation - 1) % 8])) << orientation;
    EXPECT_TRUE(identical(load(contents, {.upright = false}).select(0, 0), upright[0]));
  }
  EXPECT_EQ(load(jpeg(3, 2, segment('\xE1', "Exif\0\0"s + exif(6))) + "a trailer").shape(), (Shape{1, 3, 2}));
}

TEST_F(Image, RefusesCutOffAndLyingFiles) {
  for (const std::string& whole : {png(1, 1, 8, 0, "\0\1"s), jpeg(8, 8)}) {
    for (std::size_t length = 8; length < whole.size(); ++length)
      EXPECT_TRUE(refuses(whole.substr(0, length), "cut off"));
  }
  std::string changed = png(1, 1, 8, 0, "\0\1"s);
  changed[changed.find("IDAT") + 7] ^= 1;
  EXPECT_TRUE(refuses(changed, "checksum"));
  EXPECT_TRUE(refuses(png(10000, 10000, 8, 6, "\0\1"s), "too little data"));
  EXPECT_TRUE(refuses(png(-1, -1, 8, 6, "\0\1"s), "too little data"));
  EXPECT_TRUE(refuses(jpeg(10000, 10000), "too little data"));
  EXPECT_TRUE(refuses(png(2, 2, 8, 0, "\0\1\2"s), "cannot be decoded"));
  EXPECT_TRUE(refuses(png(1, 1, 8, 0, std::string(4 << 20, '\0')), "unpacks to more"));
  EXPECT_TRUE(refuses(jpeg(8, 8), "max_pixels", {.max_pixels = 63}));
  EXPECT_TRUE(refuses(jpeg(8, 8, segment('\xC4', '\0' + std::string(16 + (16 * 255), '\xFF'))), "Huffman"));
  EXPECT_TRUE(refuses(jpeg(8, 8, "", '\xC9'), "arithmetic"));
  EXPECT_TRUE(refuses("RIFF....WEBPVP8 ", "WebP"));
}

TEST_F(Image, SavesPngs) {
  for (int channels = 1; channels <= 4; ++channels) {
    const Tensor image = arange(channels * 15, {.dtype = uint8}).reshape({channels, 3, 5}).transpose();
    io::save_png(path, image);
    EXPECT_TRUE(identical(io::load_image(path), image));
  }
  io::save_png(path, tensor({{-1, 0.25, 0.999, 7}}));
  for (const Tensor& bad : {tensor({{NAN}}), zeros({8, 8, 3}), zeros({0, 2}), tensor({{1}})}) {
    EXPECT_TRUE(throws([&] { io::save_png(path, bad); }, {"save_png"}));
  }
  EXPECT_TRUE(identical(io::load_image(path), bytes({{{0, 64, 255, 255}}})));
}

}  // namespace
}  // namespace reel::test
