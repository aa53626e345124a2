#include <reel/gpu/kernels/kernels.h>

#include <bit>

namespace reel::gpu {

std::vector<Family> families() { return {}; }

Number number_as(DType dtype, double value) {
  if (dtype == float64) return {std::bit_cast<std::int64_t>(value)};
  if (is_floating(dtype)) return {std::bit_cast<std::uint32_t>(static_cast<float>(value))};
  return {static_cast<std::int64_t>(value)};
}

}  // namespace reel::gpu
