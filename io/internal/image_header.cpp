#include <reel/io/internal/image_header.h>

#include <zlib.h>

#include <algorithm>

namespace reel::io {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kPngMagic = "\x89PNG\r\n\x1A\n";
constexpr std::string_view kJpegMagic = "\xFF\xD8\xFF";

// Bytes past the end count as absent, so a short field reads as a small number.
std::int64_t integer_at(std::string_view bytes, std::size_t offset, std::size_t size, bool big_endian = true) {
  std::string field(bytes.substr(std::min(offset, bytes.size()), size));
  if (!big_endian) std::ranges::reverse(field);
  std::int64_t value = 0;
  for (const char byte : field) value = (value << 8) | static_cast<unsigned char>(byte);
  return value;
}

// EXIF is a TIFF directory. As in viewers, a damaged one means upright.
int orientation_in(std::string_view exif) {
  constexpr std::int64_t kOrientationTag = 0x0112;
  constexpr std::int64_t kLongType = 4;
  const auto field = [&](std::int64_t offset, std::size_t size) {
    return integer_at(exif, offset, size, exif.starts_with("MM"));
  };
  const std::int64_t directory = field(4, 4);
  const std::int64_t end = std::min(directory + 2 + (12 * field(directory, 2)), std::ssize(exif));
  for (std::int64_t entry = directory + 2; entry < end; entry += 12) {
    if (field(entry, 2) != kOrientationTag) continue;
    const std::int64_t value = field(entry + 8, field(entry + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

void expect_data(const InputFile& file, const ImageHeader& header, double most_pixels) {
  if (header.width == 0 || header.height == 0) file.reject("it declares no pixels");
  if (static_cast<double>(header.width) * static_cast<double>(header.height) <= most_pixels) return;
  file.reject("it has too little data for the ", header.width, " x ", header.height, " pixels that it declares");
}

ImageHeader inspect_png(const InputFile& file, std::string_view bytes) {
  constexpr double kBestDeflateRatio = 1032;
  if (bytes.size() >= 16 && bytes.substr(12, 4) != "IHDR")
    file.reject("it is not a standard PNG: it does not begin with IHDR");
  ImageHeader header{.width = integer_at(bytes, 16, 4), .height = integer_at(bytes, 20, 4)};
  const std::int64_t depth = integer_at(bytes, 24, 1);
  const std::int64_t colour = integer_at(bytes, 25, 1);  // 1: a palette, 2: colour, 4: alpha
  const std::int64_t samples = colour == 3 ? 1 : 1 + (colour & 2) + (colour >> 2 & 1);
  header.is_16_bit = depth == 16;

  double packed = 0;
  for (bytes.remove_prefix(kPngMagic.size());;) {
    const std::size_t length = integer_at(bytes, 0, 4);
    if (bytes.size() < length + 12) file.reject("the PNG is cut off");
    const std::string_view type = bytes.substr(4, 4);
    const bool is_critical = (type[0] & 0x20) == 0;
    if (is_critical && std::cmp_not_equal(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data() + 4), length + 4),
                                          integer_at(bytes, length + 8, 4))) {
      file.reject("the PNG is damaged: its chunk ", excerpt(type), " fails its checksum");
    }
    if (type == "IEND") break;
    if (type == "IDAT") packed += static_cast<double>(length);
    if (type == "eXIf") header.orientation = orientation_in(bytes.substr(8, length));
    bytes.remove_prefix(length + 12);
  }
  expect_data(file, header,
              packed * kBestDeflateRatio * 8 / static_cast<double>(std::max<std::int64_t>(depth * samples, 1)));
  return header;
}

// Older versions of stb_image write past a table that has more than 256 codes.
void check_huffman_tables(const InputFile& file, std::string_view tables) {
  while (!tables.empty()) {
    std::size_t codes = 0;
    for (std::size_t length = 1; length <= 16; ++length) codes += integer_at(tables, length, 1);
    if (codes > 256 || tables.size() < 17 + codes) file.reject("the JPEG is damaged: a Huffman table is too long");
    tables.remove_prefix(17 + codes);
  }
}

ImageHeader inspect_jpeg(const InputFile& file, std::string_view bytes) {
  enum Marker {
    kFrame = 0xC0,
    kProgressive = 0xC2,
    kHuffman = 0xC4,
    kRestart = 0xD0,
    kEnd = 0xD9,
    kScan = 0xDA,
    kExif = 0xE1
  };
  constexpr int kMostScans = 500;
  constexpr double kMostPixelsInAByte = 1024;  // a block of 64 takes a bit at least; doubled for subsampling
  ImageHeader header;
  bool has_tables = false;
  int scans = 0;
  std::size_t first_scan = 0;
  std::size_t at = 2;
  while (true) {
    at = bytes.find_first_not_of('\xFF', bytes.find('\xFF', at));
    if (at == std::string_view::npos) file.reject("the JPEG is cut off");
    const std::int64_t marker = integer_at(bytes, at++, 1);
    if (marker == kEnd) break;
    if (marker == 0 || (marker & ~7) == kRestart) continue;  // inside a scan's data
    const std::size_t length = integer_at(bytes, at, 2);
    if (length < 2 || bytes.size() - at < length) file.reject("the JPEG is cut off or damaged");
    const std::string_view segment = bytes.substr(at + 2, length - 2);
    at += length;

    if (marker == kHuffman) {
      check_huffman_tables(file, segment);
      has_tables = true;
    } else if ((marker & ~15) == kFrame) {
      if (marker > kProgressive || integer_at(segment, 0, 1) != 8) {
        file.reject("it is a 12-bit, lossless or arithmetic-coded JPEG, which reel does not read");
      }
      if (header.width != 0) file.reject("the JPEG is damaged: it has two frames");
      header.height = integer_at(segment, 1, 2);
      header.width = integer_at(segment, 3, 2);
    } else if (marker == kScan) {
      if (!has_tables) file.reject("the JPEG has no Huffman tables, as is usual for a frame cut from a video");
      if (scans == 0) first_scan = at;
      if (++scans > kMostScans) file.reject("the JPEG is past the limit of ", kMostScans, " scans");
    } else if (marker == kExif && segment.starts_with("Exif\0\0"sv) && header.orientation == 1) {
      header.orientation = orientation_in(segment.substr(6));
    }
  }
  expect_data(file, header, scans == 0 ? 0 : static_cast<double>(at - first_scan) * kMostPixelsInAByte);
  return header;
}

}  // namespace

ImageHeader inspect_image(const InputFile& file, std::string_view bytes) {
  if (bytes.starts_with(kPngMagic)) return inspect_png(file, bytes);
  if (bytes.starts_with(kJpegMagic)) return inspect_jpeg(file, bytes);
  if (bytes.empty()) file.reject("it is empty");
  static constexpr std::tuple<int, std::string_view, const char*> kOthers[] = {
      {0, "GIF8", "a GIF"}, {0, "BM", "a BMP"},       {8, "WEBP", "a WebP"},
      {0, "II*", "a TIFF"}, {0, "MM\0*"sv, "a TIFF"}, {4, "ftyp", "a HEIC, AVIF or video file"}};
  for (const auto& [offset, magic, what] : kOthers) {
    if (file.has_at(offset, magic)) file.reject("it is ", what, ", and reel reads only PNG and JPEG");
  }
  file.reject("it is neither a PNG nor a JPEG");
}

}  // namespace reel::io
