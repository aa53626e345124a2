#include <reel/core/internal/autocast.h>

#include <reel/core/internal/fail.h>
#include <reel/core/setting.h>

namespace reel {

constinit thread_local bool detail::autocast_is_on = false;

namespace {

constexpr double kOff = -1;

const Setting& mode() {
  thread_local const Setting setting(kOff);
  return setting;
}

void set_mode(std::optional<DType> dtype) {
  if (dtype == autocast_dtype()) return;
  mode().set(dtype ? static_cast<int>(*dtype) : kOff);
  detail::autocast_is_on = dtype.has_value();
}

}  // namespace

Autocast::Autocast(std::optional<DType> dtype) : previous_(autocast_dtype()) {
  if (dtype && !is_half(*dtype)) fail<DTypeError>("Autocast: takes float16 or bfloat16, not ", *dtype);
  set_mode(dtype);
}

Autocast::~Autocast() { set_mode(previous_); }

std::optional<DType> autocast_dtype() {
  if (!detail::autocast_is_on && detail::thread_state.recording == nullptr) return std::nullopt;
  const double code = mode().get();
  return code == kOff ? std::nullopt : std::optional(static_cast<DType>(static_cast<int>(code)));
}

Tensor detail::autocast(const Tensor& x) {
  const std::optional<DType> dtype = autocast_dtype();
  return dtype && x.defined() && is_floating(x.dtype()) && x.dtype() != float64 ? x.to(*dtype) : x;
}

}  // namespace reel
