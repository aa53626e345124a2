#include <reel/cpu/parallel.h>

#include <reel/core/internal/environment.h>
#include <reel/core/threads.h>
#include <reel/cpu/float_mode.h>
#include <reel/cpu/governor.h>
#include <reel/cpu/openmp.h>
#include <strings.h>

#include <atomic>
#include <bit>
#include <ctime>
#include <exception>

namespace reel::cpu {
namespace {

template <clockid_t Clock>
std::int64_t nanoseconds() {
  timespec time{};
  clock_gettime(Clock, &time);
  return std::int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

constinit thread_local Governor governor(nanoseconds<CLOCK_THREAD_CPUTIME_ID>);
constinit thread_local bool is_working_alone = false;

struct Alone {
  Alone() { is_working_alone = true; }
  Alone(const Alone&) = delete;
  Alone& operator=(const Alone&) = delete;
  ~Alone() { is_working_alone = false; }
};

bool is_worth_sharing(RangeFunction function, std::int64_t count, std::int64_t most_parts, int threads) {
  static const bool is_fixed = strcasecmp(environment("OMP_DYNAMIC").c_str(), "false") == 0;
  std::uint64_t signature = std::bit_cast<std::uintptr_t>(function);
  for (const std::int64_t each : {count, most_parts, std::int64_t{threads}}) signature = signature * 1'000'003 + each;
  return is_fixed || governor.shares(signature);
}

}  // namespace

void run_parallel(std::int64_t count, std::int64_t most_parts, RangeFunction function, const void* body) {
  const int threads = omp_in_parallel() != 0 || is_working_alone ? 1 : num_threads();
  if (threads == 1) return function(body, 0, count);
  if (!is_worth_sharing(function, count, most_parts, threads)) {
    const Alone alone;  // so that the governor sees the same loops either way
    const std::int64_t began = nanoseconds<CLOCK_MONOTONIC>();
    function(body, 0, count);
    governor.add_work(nanoseconds<CLOCK_MONOTONIC>() - began);
    return;
  }
  const std::uint64_t mode = float_mode();
  // An exception that left the region would end the process, and even a copy of a long Shape allocates.
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
  // Always the whole team, since OpenMP ends and restarts workers when a team's size changes.
#pragma omp parallel num_threads(threads)
  {
    const std::int64_t parts = std::min<std::int64_t>(omp_get_num_threads(), most_parts);
    const std::int64_t part = omp_get_thread_num();
    // Long parts of an array begin on a cache line, or else every vector in them would straddle two.
    const std::int64_t kept_bits = count / parts >= kGrain / 2 ? -64 : -1;
    const auto start = [&](std::int64_t i) {
      return i == parts ? count : (count / parts * i + std::min(i, count % parts)) & kept_bits;
    };
    if (part < parts) {
      const FloatMode callers(mode);
      const std::int64_t began = part == 0 ? nanoseconds<CLOCK_MONOTONIC>() : 0;
      try {
        function(body, start(part), start(part + 1));
      } catch (...) {
        if (!has_failed.exchange(true)) failure = std::current_exception();
      }
      if (part == 0) governor.add_work((nanoseconds<CLOCK_MONOTONIC>() - began) * parts);
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace reel::cpu
