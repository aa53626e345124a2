#pragma once

#include <reel/core/terminal.h>
#include <reel/plot/internal/text.h>

#include <string>
#include <vector>

namespace reel::plot::detail {

inline constexpr Rgb kWhite{255, 255, 255};

/// `share` of the way from one colour to the other.
Rgb mixed(Rgb from, Rgb to, double share);

/// Rows of pixels, from the top.
struct Picture {
  Picture(int across, int down, Rgb color = kWhite)
      : width(across), height(down), pixels(static_cast<std::size_t>(across) * down, color) {}

  Rgb& at(int x, int y) { return pixels[(static_cast<std::size_t>(y) * width) + x]; }
  Rgb at(int x, int y) const { return pixels[(static_cast<std::size_t>(y) * width) + x]; }

  /// Each new pixel is the mean of those that it covers.
  Picture resized(int across, int down) const;
  /// A data URL of a PNG.
  std::string url() const;
  /// A character for every two pixels, one above the other. Without colour, more ink stands for brighter.
  std::vector<std::string> lines(const Terminal& terminal) const;

  int width;
  int height;
  std::vector<Rgb> pixels;
};

}  // namespace reel::plot::detail
