#pragma once

#include <reel/core/internal/fail.h>
#include <reel/io/internal/descriptor.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace reel::io {

/// A regular file that is open for reading. Every failure is an IOError that names it.
class InputFile {
 public:
  explicit InputFile(std::string path);

  const std::string& path() const { return path_; }
  std::int64_t size() const { return size_; }

  /// Reads exactly `count` bytes.
  void read_at(std::int64_t offset, void* destination, std::int64_t count) const;
  bool has_at(std::int64_t offset, std::string_view magic) const;
  std::string read_all() const;

  /// The whole file as private memory: writes to it never reach the file. Null if the file cannot be mapped.
  std::shared_ptr<char> map() const;

  /// Refuses the file, for the reason that the parts spell.
  template <class... Parts>
  [[noreturn]] void reject(const Parts&... reason) const {
    fail<IOError>("cannot read '", path_, "': ", reason...);
  }
  /// The MemoryError for a file that cannot be held whole.
  [[noreturn]] void reject_size() const;

 private:
  std::string path_;
  Descriptor descriptor_;
  std::int64_t size_ = 0;
};

/// Text from a file, made fit for a message: in quotes, short, and free of control characters.
std::string excerpt(std::string_view text);

}  // namespace reel::io
