#include <reel/core/internal/block_pool.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/poison.h>

#include <cstdlib>
#include <utility>

namespace reel::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadState thread_state;

namespace {

constexpr int kBlocksKept = kAddressSanitizer ? 0 : 4096;  // reuse would hide faults from the sanitizer

// Opens the thread's lists, and empties them when the thread ends. Blocks freed later go straight to the system.
struct PoolLifetime {
  PoolLifetime() {
    for (int& room : thread_state.room) room = kBlocksKept;
  }
  PoolLifetime(const PoolLifetime&) = delete;
  PoolLifetime& operator=(const PoolLifetime&) = delete;
  ~PoolLifetime() {
    for (int& room : thread_state.room) room = 0;
    for (FreeBlock*& list : thread_state.free_blocks) {
      while (list != nullptr) std::free(std::exchange(list, list->next));
    }
  }
};

}  // namespace

void* new_block(std::size_t bytes) {
  static thread_local const PoolLifetime lifetime;
  void* block = std::aligned_alloc(kAlignment, (bytes + kAlignment - 1) / kAlignment * kAlignment);
  if (block == nullptr) fail<MemoryError>("out of memory on cpu: cannot allocate ", bytes, " bytes");
  return block;
}

void retire_block(void* block) noexcept { std::free(block); }

}  // namespace reel::detail
