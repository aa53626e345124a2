// The one place that knows every back end. Each is made on first use and never destroyed.
#include <reel/core/backend.h>
#include <reel/cpu/backend.h>

namespace reel {

Backend* find_backend(DeviceType type) {
  if (type != DeviceType::cpu) return nullptr;
  static Backend* const host = cpu::load_backend();
  return host;
}

}  // namespace reel
