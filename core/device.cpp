#include <reel/core/device.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/registry.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ostream>

namespace reel {
namespace {

constexpr std::array<std::string_view, kDeviceTypes> kNames = {"cpu", "cuda", "opencl", "meta"};

std::string_view name_of(DeviceType type) { return kNames.at(static_cast<std::size_t>(type)); }

void add_devices(DeviceType type, bool accelerators, std::vector<Device>& found) {
  const Backend* backend = find_backend(type);
  for (int i = 0; backend != nullptr && i < backend->device_count(); ++i) {
    if (backend->is_accelerator(i) == accelerators) found.emplace_back(type, i);
  }
}

// Loads no more back ends than it must.
Device best_device() {
  std::vector<Device> found;
  for (const DeviceType type : {DeviceType::cuda, DeviceType::opencl}) {
    add_devices(type, true, found);
    if (!found.empty()) return found.front();
  }
  return {};
}

Device parse(std::string_view name) {
  if (name == "auto") return best_device();
  const std::size_t colon = name.find(':');
  const auto* type = std::ranges::find(kNames, name.substr(0, colon));
  std::uint8_t index = 0;
  bool valid = type != kNames.end();
  if (colon != std::string_view::npos) {
    const auto [end, error] = std::from_chars(name.begin() + colon + 1, name.end(), index);
    valid = valid && error == std::errc() && end == name.end();
  }
  if (!valid)
    fail<DeviceError>("'", name, "' is not a device; use cpu, cuda, opencl or auto, or an index as in cuda:1");
  const auto kind = static_cast<DeviceType>(type - kNames.begin());
  if (kind == DeviceType::meta) return Device(kind);
  detail::backend_of(Device(kind, index));
  return Device(kind, index);
}

}  // namespace

Backend& detail::backend_of(Device device) {
  Backend* backend = find_backend(device.type());
  if (backend == nullptr) {
    fail<DeviceError>("cannot use ", device, ": this build of reel has no ", name_of(device.type()), " back end");
  }
  if (device.index() >= backend->device_count()) {
    if (backend->device_count() == 0) fail<DeviceError>("cannot use ", device, ": ", backend->why_no_devices());
    fail<DeviceError>("cannot use ", name_of(device.type()), ":", device.index(), ": this machine has ",
                      backend->device_count(), " such devices, numbered from 0");
  }
  return *backend;
}

Device::Device(const std::string& name) : Device(parse(name)) {}
Device::Device(const char* name) : Device(parse(name != nullptr ? name : "")) {}

void Device::throw_bad_index(int index) { fail<DeviceError>("a device's index runs from 0 to 255, not ", index); }

std::vector<Device> devices() {
  std::vector<Device> found;
  add_devices(DeviceType::cuda, true, found);
  add_devices(DeviceType::opencl, true, found);
  found.emplace_back();
  add_devices(DeviceType::opencl, false, found);
  return found;
}

void synchronize(Device device) {
  if (!device.is_meta()) detail::backend_of(device).synchronize(device.index());
}

std::string describe(Device device) {
  return device.is_meta() ? "shapes without values" : detail::backend_of(device).describe(device.index());
}

std::string to_string(Device device) {
  const bool single = (device.is_cpu() || device.is_meta()) && device.index() == 0;
  return single ? message(name_of(device.type())) : message(name_of(device.type()), ":", device.index());
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }

}  // namespace reel
