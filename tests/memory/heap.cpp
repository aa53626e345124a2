#include "tests/memory/heap.h"

#include <gtest/gtest.h>
#include <reel/core/error.h>
#include <reel/core/internal/thread_state.h>
#include <reel/core/memory.h>
#include <reel/core/ops/creation.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <map>
#include <mutex>
#include <new>
#include <utility>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): the linker's names
extern "C" {
void* __real_aligned_alloc(std::size_t alignment, std::size_t size);
int __real_posix_memalign(void** block, std::size_t alignment, std::size_t size);
void __real_free(void* block);
}
// NOLINTEND(readability-identifier-naming)

namespace {

std::atomic<std::int64_t> live = 0;
std::atomic<bool> is_armed = false;
std::atomic<bool> is_lasting = false;
std::atomic<std::int64_t> allocations_left = 0;
std::atomic<bool> struck_tensor = false;
thread_local bool is_bookkeeping = false;
thread_local bool refuses_retry = false;

bool refuses() {
  if (!is_armed || is_bookkeeping) return false;
  const std::int64_t left = allocations_left--;
  return left == 0 || (left < 0 && is_lasting);
}

// `free` also gets blocks from the C library, so reel's are looked up. A size of 0 forgets one.
void note(void* block, std::size_t size) {
  if (block == nullptr) return;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  is_bookkeeping = true;
  static auto* const sizes = new std::map<void*, std::int64_t>;
  if (size > 0) {
    live += (*sizes)[block] = static_cast<std::int64_t>(size);
  } else if (const auto entry = sizes->extract(block)) {
    live -= entry.mapped();
  }
  is_bookkeeping = false;
}

constexpr std::size_t kPlain = alignof(std::max_align_t);

// The size is kept in front of the block.
void* take(std::size_t size, std::size_t alignment) noexcept {
  void* block = nullptr;
  alignment = std::max(alignment, kPlain);
  if (refuses() || size > SIZE_MAX / 2 || __real_posix_memalign(&block, alignment, alignment + size) != 0)
    return nullptr;
  live += *static_cast<std::int64_t*>(block) = static_cast<std::int64_t>(size);
  return static_cast<char*>(block) + alignment;
}

void* take_or_throw(std::size_t size, std::size_t alignment) {
  if (void* block = take(size, alignment)) return block;
  throw std::bad_alloc();
}

void give(void* object, std::size_t alignment) noexcept {
  if (object == nullptr) return;
  void* block = static_cast<char*>(object) - std::max(alignment, kPlain);
  live -= *static_cast<std::int64_t*>(block);
  __real_free(block);
}

void empty_free_lists() {
  reel::detail::ThreadState& state = reel::detail::thread_state;
  for (int i = 0; i < reel::detail::kBlockClasses; ++i) {
    for (auto*& list = state.free_blocks[i]; list != nullptr; ++state.room[i]) {
      void* block = std::exchange(list, list->next);
      note(block, 0);
      __real_free(block);
    }
  }
}

}  // namespace

// NOLINTBEGIN: the linker's and the language's names
extern "C" void* __wrap_aligned_alloc(std::size_t alignment, std::size_t size) {
  if (refuses()) {
    struck_tensor = true;
    return nullptr;
  }
  void* block = __real_aligned_alloc(alignment, size);
  note(block, size);
  return block;
}

// The caching allocator tries twice.
extern "C" int __wrap_posix_memalign(void** block, std::size_t alignment, std::size_t size) {
  if (std::exchange(refuses_retry, false)) return ENOMEM;
  if (refuses()) {
    struck_tensor = refuses_retry = true;
    return ENOMEM;
  }
  const int error = __real_posix_memalign(block, alignment, size);
  if (error == 0) note(*block, size);
  return error;
}

extern "C" void __wrap_free(void* block) {
  note(block, 0);
  __real_free(block);
}

void* operator new(std::size_t size) { return take_or_throw(size, kPlain); }
void* operator new[](std::size_t size) { return take_or_throw(size, kPlain); }
void* operator new(std::size_t size, std::align_val_t to) { return take_or_throw(size, std::size_t(to)); }
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return take(size, kPlain); }
void* operator new[](std::size_t size, const std::nothrow_t&) noexcept { return take(size, kPlain); }
void operator delete(void* object) noexcept { give(object, kPlain); }
void operator delete[](void* object) noexcept { give(object, kPlain); }
void operator delete(void* object, std::size_t) noexcept { give(object, kPlain); }
void operator delete[](void* object, std::size_t) noexcept { give(object, kPlain); }
void operator delete(void* object, std::align_val_t to) noexcept { give(object, std::size_t(to)); }
void operator delete(void* object, std::size_t, std::align_val_t to) noexcept { give(object, std::size_t(to)); }
// NOLINTEND

namespace reel::test {

std::int64_t live_bytes() {
  // The cache keeps a list for each size that it has served, so those are made before anything is counted.
  static std::once_flag once;
  std::call_once(once, [] {
    for (std::int64_t bytes = 1000; bytes < 100'000; bytes += bytes / 20) {
      std::vector<Tensor> blocks(64);
      for (Tensor& block : blocks) block = empty({bytes}, {.dtype = uint8});
    }
  });
  empty_cache();
  empty_free_lists();
  return live;
}

Shortage::Shortage(std::int64_t allocations_before, bool lasting) : left_(allocations_before), lasting_(lasting) {}

bool Shortage::survives(const std::function<void()>& action) {
  if (has_struck()) {
    action();
    return true;
  }
  set_cache_limit(0);
  empty_free_lists();
  const detail::ThreadState pools = detail::thread_state;
  std::ranges::fill(detail::thread_state.room, 0);
  allocations_left = left_;
  is_lasting = lasting_;
  struck_tensor = false;
  std::exception_ptr error;
  is_armed = true;
  try {
    action();
  } catch (...) {
    error = std::current_exception();
  }
  is_armed = false;
  left_ = allocations_left;
  std::ranges::copy(pools.room, detail::thread_state.room);
  set_cache_limit(std::size_t{1} << 30);
  try {
    if (error) std::rethrow_exception(error);
  } catch (const MemoryError&) {
    EXPECT_TRUE(has_struck());
  } catch (const std::bad_alloc&) {
    // In a lasting shortage there is no room for a message.
    EXPECT_TRUE(lasting_ || !struck_tensor) << "a tensor that cannot be allocated must give a MemoryError";
  }
  return !error;
}

}  // namespace reel::test
