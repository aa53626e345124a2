#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace reel {

/// `meta` is the device of tensors that have a shape and no values.
enum class DeviceType : std::uint8_t { cpu, cuda, opencl, meta };
/// How many values DeviceType has.
inline constexpr int kDeviceTypes = 4;

/// Where a tensor lives. The default is the CPU.
class Device {
 public:
  constexpr Device() = default;
  /// An index outside 0 to 255 is a DeviceError. Whether there is such a device is checked when it is used.
  constexpr explicit Device(DeviceType type, int index = 0) : type_(type), index_(static_cast<std::uint8_t>(index)) {
    if (index != index_) throw_bad_index(index);
  }

  /// "cpu", "cuda", "cuda:1", "opencl", "meta", or "auto" for the best one present.
  /// A device that this machine or this build lacks is a DeviceError.
  Device(const std::string& name);
  Device(const char* name);
  /// Stops `x.to(0)`, whose 0 would be taken for a null name.
  Device(std::nullptr_t) = delete;

  /// The type, and the number among the devices of that type.
  constexpr DeviceType type() const { return type_; }
  constexpr int index() const { return index_; }
  constexpr bool is_cpu() const { return type_ == DeviceType::cpu; }
  constexpr bool is_meta() const { return type_ == DeviceType::meta; }
  constexpr bool operator==(const Device&) const = default;

 private:
  [[noreturn]] static void throw_bad_index(int index);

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

/// "cpu", "cuda:0" and so on.
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace reel
