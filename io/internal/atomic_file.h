#pragma once

#include <reel/io/internal/descriptor.h>

#include <cstddef>
#include <string>

namespace reel::io {

/// A file that appears under its name whole or not at all. It is written beside its target, and removed again unless
/// `commit` succeeds. A symbolic link is followed, and an earlier file's permissions are kept.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(const void* bytes, std::size_t count);
  /// Where the bytes can be read back before `commit`.
  const std::string& temporary_path() const { return temporary_; }
  /// Takes over the file that another library has put at `temporary_path`.
  void reopen();
  /// Syncs the bytes to the disk, then gives them the file's name.
  void commit();

  /// Throws an IOError that names the file.
  [[noreturn]] void give_up(const std::string& reason) const;

 private:
  std::string path_;
  std::string target_;  // the path with its links followed
  std::string temporary_;
  Descriptor descriptor_;
};

}  // namespace reel::io
