#include <reel/core/internal/autocast.h>

#include <reel/core/internal/fail.h>

namespace reel {

constinit thread_local std::optional<DType> detail::autocast_mode;

Autocast::Autocast(std::optional<DType> dtype) : previous_(detail::autocast_mode) {
  if (dtype && !is_half(*dtype)) fail<DTypeError>("Autocast: takes float16 or bfloat16, not ", *dtype);
  detail::autocast_mode = dtype;
}

Autocast::~Autocast() { detail::autocast_mode = previous_; }

std::optional<DType> autocast_dtype() { return detail::autocast_mode; }

Tensor detail::autocast(const Tensor& x) {
  return autocasts() && x.defined() && is_floating(x.dtype()) && x.dtype() != float64 ? x.to(*autocast_mode) : x;
}

}  // namespace reel
