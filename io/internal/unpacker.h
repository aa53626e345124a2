#pragma once

#include <reel/io/internal/input_file.h>

#include <cstdint>

struct gzFile_s;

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
  bool may_hold(std::int64_t count);

 private:
  const InputFile& file_;
  gzFile_s* gzip_ = nullptr;
  std::int64_t position_ = 0;
};

}  // namespace reel::io
