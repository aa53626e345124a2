// Per-thread free lists for what each op makes: tensors, small storages and tape nodes. They take no lock.
// A block may be freed on any thread, and joins that thread's list.
#pragma once

#include <reel/core/internal/thread_state.h>

#include <bit>
#include <cstddef>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

namespace reel::detail {

inline constexpr std::size_t kAlignment = 64;
inline constexpr std::size_t kSmallestBlock = 128;
inline constexpr std::size_t kLargestBlock = kSmallestBlock << (kBlockClasses - 1);

constexpr int block_class(std::size_t bytes) { return static_cast<int>(std::bit_width((bytes - 1) / kSmallestBlock)); }

void* new_block(std::size_t bytes);
void retire_block(void* block) noexcept;

/// At least `bytes`, aligned to kAlignment. Sizes past kLargestBlock are served, but not pooled.
inline void* take_block(std::size_t bytes) {
  if (bytes > kLargestBlock) [[unlikely]]
    return new_block(bytes);
  const int size_class = block_class(bytes);
  FreeBlock* block = thread_state.free_blocks[size_class];
  if (block == nullptr) [[unlikely]]
    return new_block(kSmallestBlock << size_class);
  thread_state.free_blocks[size_class] = block->next;
  ++thread_state.room[size_class];
  return block;
}

inline void give_block(void* block, std::size_t bytes) noexcept {
  const int size_class = block_class(bytes);
  if (size_class >= kBlockClasses || thread_state.room[size_class] == 0) [[unlikely]] {
    retire_block(block);
    return;
  }
  --thread_state.room[size_class];
  static_cast<FreeBlock*>(block)->next = thread_state.free_blocks[size_class];
  thread_state.free_blocks[size_class] = static_cast<FreeBlock*>(block);
}

/// Whether the process has never started a thread, and so can spare the locked instructions, as `std::shared_ptr` does.
inline bool is_only_thread() noexcept {
#if __has_include(<sys/single_threaded.h>)
  return __libc_single_threaded != 0;
#else
  return false;
#endif
}

inline void add_reference(int& count) noexcept {
  if (is_only_thread()) {
    ++count;
  } else {
    __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
  }
}

inline bool is_sole_reference(const int& count) noexcept { return __atomic_load_n(&count, __ATOMIC_ACQUIRE) == 1; }

/// Whether that was the last one. A sole owner cannot race with anyone, and so skips the locked instruction.
inline bool drop_reference(int& count) noexcept {
  return is_sole_reference(count) ||
         (is_only_thread() ? --count : __atomic_sub_fetch(&count, 1, __ATOMIC_ACQ_REL)) == 0;
}

}  // namespace reel::detail
