// Versions, and what holds for the whole process or thread.
#include <reel/capi/internal/boundary.h>
#include <reel/core/grad_mode.h>
#include <reel/core/ops/random.h>
#include <reel/core/threads.h>
#include <reel/runtime/info.h>

#include <new>

using namespace reel;
using namespace reel::capi::detail;

const char* reel_version() { return version(); }

uint32_t reel_abi_version() { return REEL_ABI_VERSION; }

reel_status reel_check_version(uint32_t abi_version) {
  return guarded(__func__, [&] {
    if (abi_version >> 16 == REEL_ABI_MAJOR && abi_version <= REEL_ABI_VERSION) return;
    const auto text = [](uint32_t number) {
      return joined({std::to_string(number >> 16), ".", std::to_string(number & 0xFFFF)});
    };
    refuse({"the program needs version ", text(abi_version), " of the C ABI, but reel ", version(), " has ",
            text(REEL_ABI_VERSION)},
           REEL_ERROR_VERSION);
  });
}

reel_status reel_manual_seed(uint64_t seed) {
  return guarded(__func__, [&] { manual_seed(seed); });
}

reel_status reel_set_num_threads(int32_t count) {
  return guarded(__func__, [&] { set_num_threads(count); });
}

reel_status reel_num_threads(int32_t* count) {
  return guarded(__func__, [&] { *not_null(count, "count") = num_threads(); });
}

reel_status reel_set_grad_enabled(int32_t enabled) {
  alignas(GradMode) char scope_that_never_ends[sizeof(GradMode)];
  new (scope_that_never_ends) GradMode(enabled != 0);
  return REEL_OK;
}

reel_status reel_is_grad_enabled(int32_t* enabled) {
  return guarded(__func__, [&] { *not_null(enabled, "enabled") = is_grad_enabled() ? 1 : 0; });
}

reel_status reel_synchronize(const char* device) {
  return guarded(__func__, [&] { synchronize(not_null(device, "device")); });
}
