// Element i of a draw comes from block i / 4 of Philox if it needs 32 bits, and from block i / 2 if it needs 64.
#include <reel/core/internal/philox.h>
#include <reel/cpu/kernels/kernels.h>

#include <atomic>
#include <cmath>
#include <numbers>

namespace reel::cpu {
namespace {

using detail::PhiloxBlock;

void next_key(const KernelCall& call) {
  auto* state = data_of<std::int64_t>(call.input(0));
  auto* key = data_of<std::int64_t>(call.outputs[0]);
  key[0] = state[0];
  key[1] = std::atomic_ref(state[1]).fetch_add(1, std::memory_order_relaxed);  // threads may share a generator
}

// `use(block, values)` makes 16 bytes of values from each block.
template <class T, class Use>
void draw(const KernelCall& call, const Use& use) {
  constexpr std::int64_t kPerBlock = sizeof(PhiloxBlock) / sizeof(T);
  const std::uint64_t seed = data_of<std::int64_t>(call.input(0))[0];
  const std::uint64_t number = data_of<std::int64_t>(call.input(0))[1];
  generate<T>(call.outputs[0], 8, [&](std::int64_t first, std::int64_t count, T* values) {
    for (std::int64_t i = 0; i < count; i += kPerBlock)
      use(detail::philox(seed, number, (first + i) / kPerBlock), values + i);
  });
}

std::uint64_t wide_word(const PhiloxBlock& block, std::size_t i) {
  return std::uint64_t{block[2 * i + 1]} << 32 | block[2 * i];
}
double unit_double(const PhiloxBlock& block, std::size_t i) {
  return static_cast<double>(wide_word(block, i) >> 11) * 0x1p-53;
}

void uniform(const KernelCall& call) {
  const DType dtype = call.outputs[0].dtype();
  if (dtype == float64) {
    draw<double>(call, [](const PhiloxBlock& block, double* values) {
      for (std::size_t i = 0; i < 2; ++i) values[i] = unit_double(block, i);
    });
    return;
  }
  // No more bits than the dtype holds, so that nothing rounds up to 1.
  int bits = 24;
  if (is_half(dtype)) bits = dtype == float16 ? 11 : 8;
  const float unit = std::ldexp(1.0F, -bits);
  draw<float>(call, [=](const PhiloxBlock& block, float* values) {
    for (std::size_t i = 0; i < 4; ++i) values[i] = static_cast<float>(block[i] >> (32 - bits)) * unit;
  });
}

// Box and Muller's transform, of two values in [0, 1).
template <class T>
void normal_pair(T u, T v, T* values) {
  const T radius = std::sqrt(-2 * std::log(1 - u));
  const T angle = 2 * std::numbers::pi_v<T> * v;
  values[0] = radius * std::cos(angle);
  values[1] = radius * std::sin(angle);
}

void normal(const KernelCall& call) {
  if (call.outputs[0].dtype() == float64) {
    draw<double>(call, [](const PhiloxBlock& block, double* values) {
      normal_pair(unit_double(block, 0), unit_double(block, 1), values);
    });
    return;
  }
  draw<float>(call, [](const PhiloxBlock& block, float* values) {
    const auto unit = [&](std::size_t i) { return static_cast<float>(block[i] >> 8) * 0x1p-24F; };
    for (const std::size_t i : {0, 2}) normal_pair(unit(i), unit(i + 1), values + i);
  });
}

void integers(const KernelCall& call) {
  const std::uint64_t low = call.attrs[2].integer();
  const std::uint64_t range = call.attrs[3].integer() - low;
  draw<std::int64_t>(call, [=](const PhiloxBlock& block, std::int64_t* values) {
    for (std::size_t i = 0; i < 2; ++i) {
      values[i] =
          static_cast<std::int64_t>(low + static_cast<std::uint64_t>((__uint128_t{wide_word(block, i)} * range) >> 64));
    }
  });
}

}  // namespace

void register_random() {
  add_kernel("next_key", {.run = next_key});
  add_kernel("rand", {.run = uniform});
  add_kernel("randn", {.run = normal});
  add_kernel("randint", {.run = integers});
}

}  // namespace reel::cpu
