// Zip archives through libzip, which is loaded at first use so that other programs never map it.
#pragma once

#include <reel/io/internal/input_file.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace reel::io {

struct ZipMember {
  std::string name;
  std::int64_t index = 0;
  std::int64_t size = 0;
  std::int64_t packed_size = 0;
};

/// Why no archive can be read or written; empty if they can.
std::string zip_obstacle();

/// A folder's entry, or what an archiving tool has left.
inline bool is_archive_clutter(const std::string& name) { return name.ends_with('/') || name.starts_with("__MACOSX/"); }

/// Reads one member at a time: `open`, `read`, `finish`.
class ZipReader {
 public:
  explicit ZipReader(const InputFile& file);
  ~ZipReader();

  std::vector<ZipMember> members() const;

  /// After this, memory may be set aside for the member's size: a bold claim is checked by a trial unpacking.
  void open(const ZipMember& member);
  /// Without that trial, to read a little from its start.
  void open_unchecked(const ZipMember& member);
  /// Reads exactly `count` bytes.
  void read(void* destination, std::int64_t count);
  /// Checks the member's length and checksum.
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct NewZipMember {
  std::string name;
  std::vector<std::string_view> parts;
};

/// Writes atomically, as zip64 where the sizes need it.
void write_zip(const std::string& path, const std::vector<NewZipMember>& members, bool compress);

}  // namespace reel::io
