#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace reel {

/// `meta` is the device of tensors that have a shape and no values.
enum class DeviceType : std::uint8_t { cpu, cuda, opencl, meta };
inline constexpr int kDeviceTypes = 4;

/// Where a tensor lives. The default is the CPU.
class Device {
 public:
  constexpr Device() = default;
  constexpr explicit Device(DeviceType type, std::uint8_t index = 0) : type_(type), index_(index) {}

  /// "cpu", "cuda", "cuda:1", "opencl", "meta", or "auto" for the best one present.
  /// A device that this machine or this build lacks is a DeviceError.
  Device(const std::string& name);
  Device(const char* name);

  constexpr DeviceType type() const { return type_; }
  constexpr int index() const { return index_; }
  constexpr bool is_cpu() const { return type_ == DeviceType::cpu; }
  constexpr bool is_meta() const { return type_ == DeviceType::meta; }
  constexpr bool operator==(const Device&) const = default;

 private:
  DeviceType type_ = DeviceType::cpu;
  std::uint8_t index_ = 0;
};

/// Every device that can compute, the best first: CUDA, OpenCL GPUs, the CPU, and other OpenCL devices.
std::vector<Device> devices();

/// The hardware and the libraries behind a device, in one line.
std::string describe(Device device);

/// Waits for the work that has been queued on a device, and throws if that met a bad label or index.
/// Reading a value does the same, so this is needed only for timing, or to find such an error sooner.
void synchronize(Device device);

std::string to_string(Device device);
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace reel
