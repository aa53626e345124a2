// The device registry: what a back end provides besides its kernels.
#pragma once

#include <reel/core/device.h>

#include <cstddef>
#include <string>

namespace reel {

class Backend {
 public:
  virtual ~Backend() = default;

  virtual int device_count() const = 0;
  /// What is missing, when the count is zero.
  virtual std::string why_no_devices() const { return "this machine has none"; }
  virtual std::string describe(int device) const = 0;
  /// Whether the device is a better choice than the CPU.
  virtual bool is_accelerator(int /*device*/) const { return true; }

  /// The size of its memory; 0 if that is not known.
  virtual std::size_t capacity(int /*device*/) { return 0; }

  /// Waits for the work that has been queued on a device.
  virtual void synchronize(int /*device*/) {}

  /// A handle to new memory, or null if there is none to be had. Only the caching allocator calls these.
  virtual void* allocate(int device, std::size_t bytes) = 0;
  virtual void free(int device, void* handle) noexcept = 0;
};

/// The back end for a type of device, loaded on first use; null if this build has none.
/// The runtime defines this, being the one place that knows every back end.
Backend* find_backend(DeviceType type);

}  // namespace reel
