#include <reel/plot/internal/picture.h>

#include <reel/core/error.h>

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace reel::plot::detail {
namespace {

std::string big_endian(std::uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16), static_cast<char>(value >> 8),
          static_cast<char>(value)};
}

const Bytef* bytes_of(const std::string& text) { return reinterpret_cast<const Bytef*>(text.data()); }

std::string png_chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size()) + body + big_endian(crc32_z(0, bytes_of(body), body.size()));
}

// io::save_png needs stb_image, which a build may lack, and plots are always there.
std::string png_of(const Picture& picture) {
  std::string rows;
  for (int y = 0; y < picture.height; ++y) {
    rows += '\0';  // no filter
    for (int x = 0; x < picture.width; ++x) {
      const auto [red, green, blue] = picture.at(x, y);
      rows += {static_cast<char>(red), static_cast<char>(green), static_cast<char>(blue)};
    }
  }
  uLongf size = compressBound(rows.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size, bytes_of(rows), rows.size()) != Z_OK) {
    throw MemoryError("plot: no memory to compress a picture");
  }
  packed.resize(size);
  const std::string eight_bit_rgb{8, 2, 0, 0, 0};
  return "\x89PNG\r\n\x1a\n" +
         png_chunk("IHDR", big_endian(picture.width) + big_endian(picture.height) + eight_bit_rgb) +
         png_chunk("IDAT", packed) + png_chunk("IEND", "");
}

std::string base64(const std::string& bytes) {
  constexpr const char* kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (std::size_t first = 0; first < bytes.size(); first += 3) {
    const std::size_t count = std::min<std::size_t>(bytes.size() - first, 3);
    std::uint32_t bits = 0;
    for (std::size_t i = 0; i < count; ++i) bits |= bytes_of(bytes)[first + i] << (16 - (8 * i));
    for (std::size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[(bits >> (18 - (6 * i))) & 63] : '=';
  }
  return text;
}

double brightness(Rgb color) { return ((0.299 * color.red) + (0.587 * color.green) + (0.114 * color.blue)) / 255; }

}  // namespace

Rgb mixed(Rgb from, Rgb to, double share) {
  const auto mix = [share](double a, double b) {
    return static_cast<std::uint8_t>(std::lround(std::lerp(a, b, share)));
  };
  return {mix(from.red, to.red), mix(from.green, to.green), mix(from.blue, to.blue)};
}

Picture Picture::resized(int across, int down) const {
  const auto covered = [](std::int64_t at, int old_size, int new_size) {
    const auto first = static_cast<int>(at * old_size / new_size);
    return std::pair{first, std::max(first + 1, static_cast<int>((at + 1) * old_size / new_size))};
  };
  Picture result(across, down);
  for (int y = 0; y < down; ++y) {
    const auto [top, bottom] = covered(y, height, down);
    for (int x = 0; x < across; ++x) {
      const auto [left, right] = covered(x, width, across);
      std::array<std::int64_t, 3> sums{};
      for (int row = top; row < bottom; ++row) {
        for (int column = left; column < right; ++column) {
          const auto [red, green, blue] = at(column, row);
          sums = {sums[0] + red, sums[1] + green, sums[2] + blue};
        }
      }
      const std::int64_t count = std::int64_t{bottom - top} * (right - left);
      const auto mean = [&](int channel) { return static_cast<std::uint8_t>((sums[channel] + (count / 2)) / count); };
      result.at(x, y) = {mean(0), mean(1), mean(2)};
    }
  }
  return result;
}

std::string Picture::url() const { return "data:image/png;base64," + base64(png_of(*this)); }

std::vector<std::string> Picture::lines(const Terminal& terminal) const {
  constexpr std::string_view kInks = " .:-=+*#%@";
  std::vector<std::string> result;
  for (int y = 0; y < height; y += 2) {
    std::string& line = result.emplace_back();
    for (int x = 0; x < width; ++x) {
      const Rgb upper = at(x, y);
      const Rgb lower = at(x, std::min(y + 1, height - 1));
      const Rgb both = mixed(upper, lower, 0.5);
      if (!terminal.color) {
        line += kInks[std::lround(brightness(both) * (kInks.size() - 1))];
      } else if (terminal.unicode) {
        line += styled("▄", foreground(lower, terminal) + ';' + background(upper, terminal), terminal);
      } else {
        line += styled(" ", background(both, terminal), terminal);
      }
    }
  }
  return result;
}

}  // namespace reel::plot::detail
