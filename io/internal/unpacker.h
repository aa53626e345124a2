#pragma once

#include <reel/io/internal/input_file.h>
#include <zlib.h>

#include <cstdint>
#include <vector>

namespace reel::io {

/// Reads a file from its start, and unpacks it on the way if it begins with gzip's magic.
class Unpacker {
 public:
  explicit Unpacker(const InputFile& file);
  Unpacker(const Unpacker&) = delete;
  Unpacker& operator=(const Unpacker&) = delete;
  ~Unpacker();

  /// Reads `count` bytes, or fewer where the contents end, and returns how many. Gzip's checksum is verified only
  /// once a read has met the end.
  std::int64_t read(void* destination, std::int64_t count);

  /// Whether `count` more bytes may follow, so that memory can be set aside for them. A large claim on a gzipped file
  /// is checked by a trial unpacking that keeps nothing.
  bool may_hold(std::int64_t count) const;

 private:
  std::int64_t unpack(Bytef* destination, std::int64_t count);
  void refill();

  const InputFile& file_;
  bool gzipped_;
  std::int64_t position_ = 0;  // in the contents

  // Driven by hand, as gzread can miss a cut-off end, and with it the checksum.
  z_stream stream_ = {};
  std::vector<Bytef> packed_;
  std::int64_t packed_position_ = 0;
  bool ended_ = false;
};

}  // namespace reel::io
