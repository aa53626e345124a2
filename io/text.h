#pragma once

#include <string>

namespace reel::io {

/// Writes the bytes as they are, and atomically: an earlier file stays whole if it fails.
void save_text(const std::string& path, const std::string& text);

}  // namespace reel::io
