#pragma once

#include <reel/core/dtype.h>

#include <optional>

namespace reel {

/// `Autocast mixed(float16);` has this thread's products and convolutions convert their inputs to float16 or bfloat16,
/// and its losses to float32, until the end of the scope. float64 is left alone, and `std::nullopt` turns it off.
class Autocast {
 public:
  [[nodiscard]] explicit Autocast(std::optional<DType> dtype);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  std::optional<DType> previous_;
};

/// The dtype of this thread's innermost Autocast.
std::optional<DType> autocast_dtype();

}  // namespace reel
