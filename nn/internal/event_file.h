#pragma once

#include <reel/nn/history.h>
#include <reel/nn/internal/log_file.h>

#include <cstdint>
#include <string>

namespace reel::nn::detail {

/// A TensorBoard event file: checksummed records, each one a protocol buffer. The few fields are written by hand, so
/// that a training program need not load protobuf.
class EventFile {
 public:
  /// Makes the folder if need be, and a new file in it. TensorBoard drops what earlier files have from `first_step` on.
  EventFile(const std::string& folder, std::int64_t first_step);

  void add(std::int64_t step, const Logs& figures);

 private:
  LogFile file_;
};

}  // namespace reel::nn::detail
