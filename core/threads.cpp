#include <reel/core/threads.h>

#include <pthread.h>
#include <reel/core/internal/cpu_quota.h>
#include <reel/core/internal/environment.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <reel/core/internal/worker.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <thread>

namespace reel {
namespace {

constexpr int kMostThreads = 1024;

[[gnu::tls_model("initial-exec")]] constinit thread_local bool works_alone = false;

int available_cpus() {
  cpu_set_t allowed;
  const int affinity = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : static_cast<int>(std::thread::hardware_concurrency());
  const int quota = detail::cpu_quota();
  return std::clamp(quota > 0 ? std::min(affinity, quota) : affinity, 1, kMostThreads);
}

int default_count() {
  const std::string wanted = environment("REEL_NUM_THREADS");
  if (wanted.empty()) return available_cpus();
  int count = 0;
  const auto [end, error] = std::from_chars(wanted.data(), wanted.data() + wanted.size(), count);
  if (error == std::errc() && *end == '\0' && count >= 1 && count <= kMostThreads) return count;
  logging::warn(message("ignoring REEL_NUM_THREADS='", wanted, "': it must be a number from 1 to ", kMostThreads));
  return available_cpus();
}

std::atomic<int>& thread_count() {
  static std::atomic<int> count = [] {
    // OpenMP's workers do not survive a fork, and a child that waited for them would hang.
    pthread_atfork(nullptr, nullptr, [] {
      thread_count() = 1;
      works_alone = true;  // whatever count the child sets
    });
    return default_count();
  }();
  return count;
}

}  // namespace

void detail::keep_to_one_thread() { works_alone = true; }

int num_threads() { return works_alone ? 1 : thread_count().load(std::memory_order_relaxed); }

void set_num_threads(int count) {
  if (count < 1 || count > kMostThreads) {
    fail<ValueError>("set_num_threads: the count must be from 1 to ", kMostThreads, ", but is ", count);
  }
  thread_count() = count;
}

}  // namespace reel
