#pragma once

#include <string>

namespace reel::cuda {

/// NVRTC for one architecture. It needs neither a driver nor a GPU.
class Compiler {
 public:
  /// `architecture` is a compute capability, such as 90 for 9.0. One that is too old for NVRTC is a DeviceError.
  explicit Compiler(int architecture);

  /// NVRTC's version, such as "13.0".
  static std::string version();
  const std::string& option() const { return option_; }

  /// Machine code; or PTX, for the driver to finish, if NVRTC does not know the architecture.
  std::string compile(const std::string& source) const;

 private:
  bool is_native_ = false;
  std::string option_;
};

}  // namespace reel::cuda
