// What the files that plan launches have in common. Each family NAME has NAME.cpp, and its source in NAME.cl.
#pragma once

#include <reel/core/internal/fail.h>
#include <reel/gpu/elementwise.h>
#include <reel/gpu/queue.h>
#include <reel/gpu/walk.h>

#include <array>
#include <vector>

namespace reel::gpu {

struct Family {
  /// Calls `set_kernel` for each of its ops.
  void (*add_kernels)(DeviceType type);
  /// Appends its share of `all_variants()`.
  void (*add_variants)(std::vector<Variant>& variants);
};

Family checks_family();
Family convolution_family();
Family creation_family();
Family fused_family();
Family normalization_family();
Family pointwise_family();
Family pooling_family();
Family products_family();
Family quantized_family();
Family random_family();
Family recurrence_family();
Family reductions_family();
Family scans_family();
Family selection_family();
Family softmax_family();
Family sorting_family();
Family updates_family();

/// Every family; families.cpp lists them.
std::vector<Family> families();

inline constexpr std::array kAllDTypes = {bool_, uint8, int8, int32, int64, float16, bfloat16, float32, float64};
inline constexpr std::array kFloatingDTypes = {float16, bfloat16, float32, float64};

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// The dtype whose elements are a kernel's VALUE(dtype): float32, float64 or int64.
constexpr DType compute_type(DType dtype) {
  if (!is_floating(dtype)) return int64;
  return dtype == float64 ? float64 : float32;
}

/// A number for a kernel's `Number` parameter, which `AS(T, number)` reads as a VALUE(T).
struct Number {
  std::int64_t bits = 0;
};
Number number_as(DType dtype, double value);

/// elements.cl and then `file`, computing in `arithmetic`. Its elements may be float64 only if `with_float64`.
Variant any_dtype_variant(std::string_view file, DType arithmetic, bool with_float64);

}  // namespace reel::gpu
