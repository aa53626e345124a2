// A walk over a picture's structure, before a decoder that trusts its input may see it.
#pragma once

#include <reel/io/internal/input_file.h>

#include <cstdint>
#include <string_view>

namespace reel::io {

struct ImageHeader {
  std::int64_t width = 0;
  std::int64_t height = 0;
  bool is_16_bit = false;
  int orientation = 1;  ///< EXIF's, from 1 to 8.
};

/// Refuses a file that is no PNG or JPEG, is cut off, fails a checksum, or has too little data for its size.
ImageHeader inspect_image(const InputFile& file, std::string_view bytes);

}  // namespace reel::io
