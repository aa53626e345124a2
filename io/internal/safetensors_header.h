// What comes before the data in a safetensors file: a 64-bit length, then that much JSON.
#pragma once

#include <reel/io/internal/input_file.h>
#include <reel/io/safetensors.h>

#include <cstdint>
#include <string>
#include <vector>

namespace reel::io {

struct SafetensorsHeader {
  struct Entry {
    std::string name;
    std::string dtype;
    Shape shape;
    /// The entry's bytes, counted from the start of the data.
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  std::vector<Entry> entries;
  Metadata metadata;
};

/// Reads a header and checks that its names are distinct and that its ranges tile the rest of the file exactly.
/// Returns where the data starts. Dtypes, and shapes against ranges, are the caller's to check.
std::int64_t read_header(const InputFile& file, SafetensorsHeader& header);

/// The header's bytes, padded to a multiple of 8. Text that the format cannot hold is a ValueError.
std::string encode_header(const SafetensorsHeader& header);

}  // namespace reel::io
