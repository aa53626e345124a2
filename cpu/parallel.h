#pragma once

#include <algorithm>
#include <cstdint>

namespace reel::cpu {

/// The fewest elements of a simple loop that repay the waking of another thread.
inline constexpr std::int64_t kGrain = 32768;

using RangeFunction = void (*)(const void* body, std::int64_t begin, std::int64_t end);
void run_parallel(std::int64_t count, std::int64_t most_parts, RangeFunction function, const void* body);

/// Calls `body(begin, end)` on parts of 0 to `count`, of about `grain` or more, in the caller's floating-point mode.
/// The body must not throw, and its results must not depend on where the parts begin.
template <class Body>
void parallel_for(std::int64_t count, std::int64_t grain, const Body& body) {
  if (count / 2 < grain || count < 2) {
    body(std::int64_t{0}, count);
    return;
  }
  const auto call = [](const void* erased, std::int64_t begin, std::int64_t end) {
    (*static_cast<const Body*>(erased))(begin, end);
  };
  run_parallel(count, count / std::max<std::int64_t>(grain, 1), call, &body);
}

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// The grain for items that each take `work` simple steps.
constexpr std::int64_t grain_for(std::int64_t work) { return ceil_div(kGrain, std::max<std::int64_t>(work, 1)); }

}  // namespace reel::cpu
