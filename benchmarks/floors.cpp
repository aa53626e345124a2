// The least that each workload could take: its matrix arithmetic as multiply-adds on registers, or where memory is the
// limit, one pass over its bytes. REEL_SIMD=avx2 holds it to AVX2, as it does reel.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>

#include <vector>

#include "harness.h"

namespace {

constexpr int kChains = 12;  // enough to hide the latency on two units, and few enough for sixteen registers

using Vector16 [[gnu::vector_size(16)]] = float;
using Vector32 [[gnu::vector_size(32)]] = float;
using Vector64 [[gnu::vector_size(64)]] = float;

// Both loops are compiled for each width of vector.
template <class Vector>
struct Loops {
  static constexpr int kLanes = sizeof(Vector) / sizeof(float);

  [[gnu::always_inline]] static void keep(const Vector (&chains)[kChains]) {
    Vector total = {};
#pragma GCC unroll 12
    for (const Vector& chain : chains) total += chain;
    [[maybe_unused]] const volatile float kept = total[0];
  }

  [[gnu::always_inline]] static void multiply_add(std::int64_t count) {
    const volatile float unknown = 0.5F;
    const Vector factor = Vector{} + unknown;
    Vector chains[kChains];
#pragma GCC unroll 12
    for (Vector& chain : chains) chain = Vector{} + unknown;
    for (; count > 0; count -= kChains * kLanes) {
#pragma GCC unroll 12
      for (Vector& chain : chains) chain = chain * factor + factor;
    }
    keep(chains);
  }

  // Without `to`, it only reads.
  [[gnu::always_inline]] static void pass(const float* from, float* to, std::int64_t count) {
    Vector chains[kChains] = {};
    for (std::int64_t i = 0; i + kChains * kLanes <= count; i += kChains * kLanes) {
#pragma GCC unroll 12
      for (int c = 0; c < kChains; ++c) {
        Vector loaded;
        std::memcpy(&loaded, from + i + c * kLanes, sizeof(Vector));
        chains[c] += loaded;
        if (to != nullptr) std::memcpy(to + i + c * kLanes, &chains[c], sizeof(Vector));
      }
    }
    keep(chains);
  }
};

struct Target {
  const char* name;
  void (*multiply_add)(std::int64_t count);
  void (*pass)(const float* from, float* to, std::int64_t count);
};

// NOLINTBEGIN(bugprone-macro-parentheses): attributes take no brackets
#define FLOOR_TARGET(name, bytes, attributes)                                               \
  Target {                                                                                  \
    name, [](std::int64_t count) attributes { Loops<Vector##bytes>::multiply_add(count); }, \
        [](const float* from, float* to, std::int64_t count)                                \
            attributes { Loops<Vector##bytes>::pass(from, to, count); }                     \
  }
// NOLINTEND(bugprone-macro-parentheses)

Target best_target() {
#ifdef __x86_64__
  const char* held = std::getenv("REEL_SIMD");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  if (__builtin_cpu_supports("avx512f") && (held == nullptr || std::string(held) != "avx2"))
    return FLOOR_TARGET("avx512", 64, __attribute__((target("avx512f"))));
  if (__builtin_cpu_supports("fma")) return FLOOR_TARGET("avx2", 32, __attribute__((target("avx2,fma"))));
#endif
  return FLOOR_TARGET("128-bit", 16, );
}

const Target kTarget = best_target();
int threads = 1;

// Threads are taken to share the arithmetic perfectly.
harness::Workload arithmetic(const char* name, std::int64_t multiply_adds) {
  return {name, [=]() -> harness::Step { return [=] { kTarget.multiply_add(multiply_adds / threads); }; }};
}

// The same for memory, which flatters the floor: cores share a path to it.
harness::Workload memory(const char* name, std::int64_t floats, bool writes) {
  return {name, [=]() -> harness::Step {
            constexpr std::size_t kLine = 64;
            const std::int64_t count = floats / threads / kLine * kLine;
            const std::shared_ptr<float> room(static_cast<float*>(std::aligned_alloc(kLine, 2 * count * sizeof(float))),
                                              [](float* memory) { std::free(memory); });
            std::fill_n(room.get(), 2 * count, 1.0F);
            return [=] { kTarget.pass(room.get(), writes ? room.get() + count : nullptr, count); };
          }};
}

// A layer has three products in a step, and the first only two, since its input needs no gradient.
std::vector<harness::Workload> floors() {
  constexpr std::int64_t kBlock = 128 * (384 + 128 + 2 * 512) + 2 * 64 * 128;
  return {
      arithmetic("fizzbuzz", 128L * (2 * 10 * 100 + 3 * 100 * 4)),
      arithmetic("mnist_mlp", 64L * (2 * 784 * 128 + 3 * 128 * 10)),
      arithmetic("mnist_cnn", 32L * (2 * 24 * 24 * 20 * 25 + 3 * (8 * 8 * 50 * 20 * 25 + 800 * 500 + 500 * 10))),
      arithmetic("char_gru", 32L * 64 * 3 * (32 * 384 + 128 * 384 + 128 * 65)),
      arithmetic("tiny_gpt", 12L * 64 * 3 * (4 * kBlock + 128 * 65)),
      memory("softmax_ce", 4096L * 1000, true),
      memory("infer_mlp", 784L * 128 + 128 * 10, false),
      arithmetic("matmul1024", 1024L * 1024 * 1024),
  };
}

std::string describe() {
  constexpr std::int64_t kCount = 100'000'000;
  double least = 1e300;
  for (int i = 0; i < 9; ++i)
    least = std::min(least, harness::mean_microseconds([] { kTarget.multiply_add(kCount); }, 1));
  return std::string("floors: ") + kTarget.name + ", " + std::to_string(static_cast<int>(2e-3 * kCount / least)) +
         " GFLOP/s a core";
}

}  // namespace

int main(int argc, char** argv) {
  return harness::run(argc, argv, {[](int count) { threads = count; }, [] {}, describe, floors()});
}
