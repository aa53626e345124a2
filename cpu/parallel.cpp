#include <reel/cpu/parallel.h>

#include <reel/core/threads.h>
#include <reel/cpu/float_mode.h>
#include <reel/cpu/openmp.h>

namespace reel::cpu {

void run_parallel(std::int64_t count, std::int64_t most_parts, RangeFunction function, const void* body) {
  const int threads = omp_in_parallel() != 0 ? 1 : num_threads();
  if (threads == 1) {
    function(body, 0, count);
    return;
  }
  const std::uint64_t mode = float_mode();
  // Always the whole team, since OpenMP ends and restarts workers when a team's size changes.
#pragma omp parallel num_threads(threads)
  {
    const std::int64_t parts = std::min<std::int64_t>(omp_get_num_threads(), most_parts);
    const std::int64_t part = omp_get_thread_num();
    const auto start = [&](std::int64_t i) { return count / parts * i + std::min(i, count % parts); };
    if (part < parts) {
      const FloatMode callers(mode);
      function(body, start(part), start(part + 1));
    }
  }
}

}  // namespace reel::cpu
