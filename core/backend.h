// The device registry: what a back end provides besides its kernels.
#pragma once

#include <reel/core/device.h>
#include <reel/core/std_handles.h>

#include <cstddef>
#include <string>

namespace reel {

/// Kernels that were launched once, and can be launched again with the same memory at less cost.
class LaunchList {
 public:
  virtual ~LaunchList() = default;

  /// Queues them all, and allocates nothing. One thread at a time may call it.
  virtual void launch() = 0;
};

/// One type of device: its memory, and what is known of each device. Its kernels come through `set_kernel`.
class Backend {
 public:
  virtual ~Backend() = default;

  /// How many devices of this type the machine has.
  virtual int device_count() const = 0;
  /// What is missing, when the count is zero.
  virtual std::string why_no_devices() const { return "this machine has none"; }
  /// The hardware and the libraries behind a device, in one line.
  virtual std::string describe(int device) const = 0;
  /// Whether the device is a better choice than the CPU.
  virtual bool is_accelerator(int /*device*/) const { return true; }

  /// The size of its memory; 0 if that is not known.
  virtual std::size_t capacity(int /*device*/) { return 0; }

  /// Waits for the work that has been queued on a device.
  virtual void synchronize(int /*device*/) {}

  /// Calls `kernels`, which runs ops' kernels on this device and copies nothing from or to the host. What this thread
  /// launches meanwhile is kept instead of queued. Null, without a call, if the back end has no such means.
  virtual std::unique_ptr<LaunchList> keep_launches(int /*device*/, const std::function<void()>& /*kernels*/) {
    return nullptr;
  }

  /// A handle to new memory, or null if there is none to be had. Only the caching allocator calls these.
  virtual void* allocate(int device, std::size_t bytes) = 0;
  virtual void free(int device, void* handle) noexcept = 0;
};

/// The back end for a type of device, loaded on first use; null if this build has none.
/// The runtime defines this, being the one place that knows every back end.
Backend* find_backend(DeviceType type);

}  // namespace reel
