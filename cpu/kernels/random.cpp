// Element i of a draw comes from block i / 4 of Philox if it needs 32 bits, and from block i / 2 if it needs 64.
#include <reel/core/internal/generator.h>
#include <reel/cpu/kernels/kernels.h>
#include <reel/cpu/simd/arrays.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

namespace reel::cpu {
namespace {

void next_key(const KernelCall& call) {
  detail::take_draw(data_of<std::int64_t>(call.input(0)), data_of<std::int64_t>(call.outputs[0]));
}

// `use(words, count, values)` makes each value from a word of its own size. The count is rounded up to whole blocks.
template <class T, class Use>
void draw(const KernelCall& call, const Use& use) {
  using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr std::int64_t kPerBlock = 16 / sizeof(T);
  const std::uint64_t seed = data_of<std::int64_t>(call.input(0))[0];
  const std::uint64_t number = data_of<std::int64_t>(call.input(0))[1];
  generate<T>(call.outputs[0], 4, [&](std::int64_t first, std::int64_t count, T* values) {
    const std::int64_t blocks = ceil_div(count, kPerBlock);
    alignas(64) std::uint64_t bits[kChunk];
    alignas(64) Word words[kChunk];
    simd::arrays().philox(seed, number, first / kPerBlock, ceil_div(blocks, 16) * 16, bits);
    static_assert(std::endian::native == std::endian::little);
    std::memcpy(words, bits, blocks * 16);
    use(words, blocks * kPerBlock, values);
  });
}

// In [0, 1), from a word's highest bits.
template <class T, class Word>
T unit(Word word, int bits = std::numeric_limits<T>::digits) {
  using Signed = std::make_signed_t<Word>;  // which converts in one instruction
  return static_cast<T>(static_cast<Signed>(word >> (8 * sizeof(Word) - bits))) * (1 / static_cast<T>(Word{1} << bits));
}

template <class T>
void uniform(const KernelCall& call) {
  // No more bits than the dtype holds, so that nothing rounds up to 1.
  const DType dtype = call.outputs[0].dtype();
  int bits = std::numeric_limits<T>::digits;
  if (is_half(dtype)) bits = dtype == float16 ? 11 : 8;
  draw<T>(call, [=](const auto* words, std::int64_t count, T* values) {
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) values[i] = unit<T>(words[i], bits);
  });
}

// Box and Muller's transform, of two uniform values to two normal ones.
template <class T>
void normal(const KernelCall& call) {
  static const Loops* const loops[] = {&loops_of(find_op("log")), &loops_of(find_op("cos")), &loops_of(find_op("sin"))};
  draw<T>(call, [](const auto* words, std::int64_t count, T* values) {
    const std::int64_t pairs = count / 2;
    alignas(64) T parts[3][kChunk / 2];
#pragma omp simd
    for (std::int64_t i = 0; i < pairs; ++i) {
      parts[0][i] = 1 - unit<T>(words[2 * i]);
      parts[1][i] = parts[2][i] = 2 * std::numbers::pi_v<T> * unit<T>(words[2 * i + 1]);
    }
    for (int i = 0; i < 3; ++i) {
      const void* const in = parts[i];
      (sizeof(T) == 4 ? loops[i]->float32 : loops[i]->float64)(parts[i], &in, pairs);
    }
#pragma omp simd
    for (std::int64_t i = 0; i < pairs; ++i) {
      const T radius = std::sqrt(-2 * parts[0][i]);
      values[2 * i] = radius * parts[1][i];
      values[2 * i + 1] = radius * parts[2][i];
    }
  });
}

template <KernelFunction Float32, KernelFunction Float64>
void by_result(const KernelCall& call) {
  (call.outputs[0].dtype() == float64 ? Float64 : Float32)(call);
}

void integers(const KernelCall& call) {
  const std::uint64_t low = call.attrs[2].integer();
  const std::uint64_t range = call.attrs[3].integer() - low;
  draw<std::int64_t>(call, [=](const std::uint64_t* words, std::int64_t count, std::int64_t* values) {
    for (std::int64_t i = 0; i < count; ++i)
      values[i] = static_cast<std::int64_t>(low + static_cast<std::uint64_t>((__uint128_t{words[i]} * range) >> 64));
  });
}

// Fisher and Yates's shuffle, inside out. Each place is chosen by a draw's highest 62 bits.
void permutation(const KernelCall& call) {
  const auto* key = data_of<std::uint64_t>(call.input(0));
  auto* order = data_of<std::int64_t>(call.outputs[0]);
  const std::int64_t total = call.outputs[0].numel();
  alignas(64) std::uint64_t words[kChunk];
  for (std::int64_t first = 0; first < total; first += kChunk) {
    const std::int64_t count = std::min(kChunk, total - first);
    simd::arrays().philox(key[0], key[1], first / 2, ceil_div(count, 32) * 16, words);
    for (std::int64_t i = first; i < first + count; ++i) {
      const auto place = static_cast<std::int64_t>(__uint128_t{words[i - first] >> 2} * (i + 1) >> 62);
      order[i] = i;
      std::swap(order[i], order[place]);
    }
  }
}

}  // namespace

void register_random() {
  add_kernel("next_key", {.run = next_key});
  add_kernel("rand", {.run = by_result<uniform<float>, uniform<double>>});
  add_kernel("randn", {.run = by_result<normal<float>, normal<double>>});
  add_kernel("randint", {.run = integers});
  add_kernel("permutation", {.run = permutation});
}

}  // namespace reel::cpu
