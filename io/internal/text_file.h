#pragma once

#include <reel/io/internal/input_file.h>

#include <memory>
#include <string>
#include <string_view>

namespace reel::io {

/// Letters that are followed by a NUL and have no other, and the memory that they lie in.
struct Text {
  std::string_view letters;
  std::shared_ptr<const void> memory;
};

/// A file's text in UTF-8, with no byte-order mark. Without an encoding, the file is UTF-16 or UTF-32 if
/// it shows so, else UTF-8 if it is valid, else Windows-1252.
Text read_text(const InputFile& file, const std::string& encoding);

bool is_utf8(std::string_view text);

}  // namespace reel::io
