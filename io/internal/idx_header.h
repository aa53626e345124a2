#pragma once

#include <reel/io/internal/elements.h>
#include <reel/io/internal/unpacker.h>

namespace reel::io {

struct IdxHeader {
  Encoding encoding;
  Shape shape;
};

/// Leaves `contents` at the first element.
IdxHeader read_idx_header(const InputFile& file, Unpacker& contents);

}  // namespace reel::io
