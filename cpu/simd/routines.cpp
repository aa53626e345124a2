#include <reel/cpu/simd/routines.h>

#include <reel/core/internal/environment.h>
#include <reel/core/internal/log.h>
#include <reel/cpu/simd/arrays.h>
#include <reel/cpu/simd/targets.h>
// After targets.h.
#include <hwy/targets.h>

#include <array>

namespace reel::cpu::simd {
namespace {

struct Target {
  const char* name;
  std::int64_t bits;  // lower is better
};

constexpr std::int64_t kScalar = HWY_EMU128 | HWY_SCALAR;
constexpr std::array kTargets = {Target{"avx512", HWY_AVX3}, Target{"avx2", HWY_AVX2}, Target{"sse4", HWY_SSE4},
                                 Target{"neon", HWY_NEON | (HWY_NEON << 1)}, Target{"scalar", kScalar}};

std::int64_t allowed_targets() {
  const std::int64_t usable = (hwy::SupportedTargets() | kScalar) & HWY_TARGETS;
  const std::string wanted = environment("REEL_SIMD");
  for (const Target& target : kTargets) {
    if (wanted == target.name) return usable & -(target.bits & -target.bits);  // it, and all that are worse
  }
  if (!wanted.empty()) logging::warn("ignoring REEL_SIMD='" + wanted + "': use avx512, avx2, sse4, neon or scalar");
  return usable;
}

}  // namespace

const Table* loaded = nullptr;
const ArrayRoutines* loaded_arrays = nullptr;

const Table& load() {
  auto* table = new Table{};
  const std::int64_t allowed = allowed_targets();
  for (const Target& target : kTargets) {
    table->target = target.name;
    if ((allowed & target.bits) != 0) break;
  }
  // Highway's choice is global, and other users of it in this process get theirs back afterwards.
  hwy::GetChosenTarget().Update(allowed);
  for (const auto add : {add_attention, add_cells, add_depthwise, add_folds, add_integer_products, add_normalization,
                         add_pointwise, add_pooling, add_products, add_quantized, add_shallow_products, add_softmax,
                         add_sparse_products, add_thin_products, add_updates})
    add(*table);
  auto* for_arrays = new ArrayRoutines{};
  for (const auto add : {add_halves, add_integers, add_moves, add_philox, add_pointwise_forms}) add(*for_arrays);
  loaded_arrays = for_arrays;
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
  loaded = table;
  return *table;
}

}  // namespace reel::cpu::simd
