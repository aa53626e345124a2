// Pictures, as tensors [channels, height, width].
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <string>

namespace reel::io {

/// Options of `load_image`.
struct ImageOptions {
  /// 1 for grey, 2 for grey and alpha, 3 for RGB, 4 for RGBA; 0 for what the file has. Where alpha is dropped, the
  /// picture is laid over white.
  int channels = 0;
  /// uint8 runs to 255. float32 runs to 1, and keeps the precision of a 16-bit PNG.
  DType dtype = uint8;
  /// Turns the picture as its EXIF orientation says, which is how viewers show it.
  bool upright = true;
  /// A larger picture is refused before it is decoded.
  std::int64_t max_pixels = 200'000'000;
};

/// Reads a PNG or a JPEG, whatever the file's name. Needs stb_image.
Tensor load_image(const std::string& path, const ImageOptions& options = {});

/// Writes [height, width], or 1 to 4 channels, atomically and in 8 bits. Floats are clamped to between 0 and 1.
void save_png(const std::string& path, const Tensor& image);

}  // namespace reel::io
