#pragma once

#include <reel/io/internal/descriptor.h>

#include <string>
#include <string_view>

namespace reel::nn::detail {

/// A file that grows by whole records, each of which other programs can read at once.
class LogFile {
 public:
  /// Replaces any earlier file by one that holds `start`.
  LogFile(std::string path, std::string_view start);

  /// If the disk is full, it throws an IOError and leaves no part of the record.
  void append(std::string_view record);

 private:
  std::string path_;
  io::Descriptor descriptor_;
  off_t size_;
};

}  // namespace reel::nn::detail
