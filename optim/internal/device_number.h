#pragma once

#include <reel/core/internal/recording.h>
#include <reel/core/setting.h>
#include <reel/core/tensor.h>

#include <utility>

namespace reel::optim::detail {

/// State with no axes, which is updated in place and moves to the device that needs it.
class DeviceNumber {
 public:
  explicit DeviceNumber(Tensor initial) : value_(std::move(initial)) {}

  const Tensor& get() const {
    moves_.get();
    return value_;
  }

  const Tensor& on(Device device) {
    if (value_.device() != device && !device.is_meta()) {
      const reel::detail::Unobserved once;  // a replay must not move the old value again
      value_ = value_.to(device);
      moves_.set(moves_.get() + 1);
    }
    return get();
  }

 private:
  Tensor value_;
  Setting moves_;  // so that a captured step notices another tensor
};

}  // namespace reel::optim::detail
