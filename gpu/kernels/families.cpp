#include <reel/gpu/kernels/kernels.h>

#include <bit>
#include <cmath>

namespace reel::gpu {

std::vector<Family> families() {
  return {checks_family(),     convolution_family(), creation_family(),  normalization_family(), pointwise_family(),
          pooling_family(),    products_family(),    quantized_family(), random_family(),        recurrence_family(),
          reductions_family(), scans_family(),       selection_family(), softmax_family(),       sorting_family(),
          updates_family(),    fused_family()};
}

Number number_as(DType dtype, double value) {
  if (dtype == float64) return {std::bit_cast<std::int64_t>(value)};
  if (is_floating(dtype)) return {std::bit_cast<std::uint32_t>(static_cast<float>(value))};
  if (dtype == bool_) return {value != 0 ? 1 : 0};
  if (std::abs(value) < 0x1p63) return {static_cast<std::int64_t>(value)};
  if (std::isnan(value)) return {};
  return {value > 0 ? INT64_MAX : INT64_MIN};
}

Variant any_dtype_variant(std::string_view file, DType arithmetic, bool with_float64) {
  Variant variant("elements");
  variant.include(file).dtype("T", arithmetic);
  if (with_float64 && arithmetic != float64) variant.dtype("WIDEST", float64);
  return variant;
}

}  // namespace reel::gpu
