#pragma once

#include <reel/core/backend.h>
#include <reel/gpu/queue.h>

#include <array>
#include <memory>
#include <mutex>

namespace reel::gpu {

/// What the CUDA and OpenCL back ends derive from. They add `device_count`, `describe`, `why_no_devices` and `open`.
class Backend : public reel::Backend {
 public:
  /// Registers the shared kernels for this type of device.
  explicit Backend(DeviceType type);

  void* allocate(int device, std::size_t bytes) final;
  void free(int device, void* handle) noexcept final;
  std::size_t capacity(int device) final;
  void synchronize(int device) final;
  std::unique_ptr<LaunchList> keep_launches(int device, const std::function<void()>& kernels) final;

  /// Opens the device on first use.
  Queue& queue(int device);

 protected:
  /// Called once for each device that is used, and again if it threw.
  virtual std::unique_ptr<Runtime> open(int device) = 0;

 private:
  DeviceType type_;
  std::mutex mutex_;
  std::array<std::atomic<Queue*>, 256> queues_ = {};
};

}  // namespace reel::gpu
