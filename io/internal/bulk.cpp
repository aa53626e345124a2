#include <reel/io/internal/bulk.h>

#include <reel/core/threads.h>
#include <sys/mman.h>

#include <exception>
#include <memory>
#include <vector>

namespace reel::io {

void prefer_huge_pages(void* start, std::size_t bytes) {
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr) ::madvise(start, bytes, MADV_HUGEPAGE);
}

void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::vector<std::exception_ptr> failures(count);
  // Always the whole team, since OpenMP ends and restarts workers when a team's size changes.
#pragma omp parallel for if (count > 1) num_threads(num_threads()) schedule(static)
  for (std::size_t i = 0; i < count; ++i) {
    try {
      work(i);
    } catch (...) {
      failures[i] = std::current_exception();
    }
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace reel::io
