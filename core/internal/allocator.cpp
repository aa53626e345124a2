// The caching allocator that serves every device.
#include <reel/core/internal/allocator.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/poison.h>
#include <reel/core/internal/registry.h>
#include <reel/core/memory.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <new>
#include <vector>

namespace reel {
namespace {

using detail::kAlignment;

constexpr std::size_t kLargestAllocation = std::size_t{1} << 62;

// Sizes are rounded up to one of eight steps between powers of two, which wastes at most an eighth.
constexpr int kStepBits = 3;
constexpr std::size_t kSmallestSize = 512;

std::size_t rounded(std::size_t bytes) {
  if (bytes <= kSmallestSize) return kSmallestSize;
  const std::size_t step = std::bit_floor(bytes) >> kStepBits;
  return (bytes + step - 1) & ~(step - 1);
}

std::size_t size_class(std::size_t size) {
  const int shift = static_cast<int>(std::bit_width(size)) - 1 - kStepBits;
  return (static_cast<std::size_t>(shift) << kStepBits) + (size >> shift) - (1U << kStepBits);
}

class Cache {
 public:
  explicit Cache(Device device) : backend_(detail::backend_of(device)), device_(device) {
    // Freeing may wait for a device, so there the cache gives blocks back only when it has to.
    if (!device.is_cpu()) limit_ = SIZE_MAX;
    stats_.capacity = backend_.capacity(device.index());
  }

  void* take(std::size_t bytes) {
    const std::size_t size = rounded(bytes);
    const std::scoped_lock lock(mutex_);
    Bin& bin = bins_.at(size_class(size));
    bin.size = size;
    bin.last_use = ++clock_;
    void* handle = nullptr;
    if (bin.free.empty()) {
      handle = allocate(bin);
    } else {
      handle = bin.free.back();
      bin.free.pop_back();
      stats_.cached -= size;
      if (is_watched()) handle = replace(bin, handle);
    }
    if (is_watched()) detail::poison(handle, bytes, size - bytes);
    stats_.in_use += size;
    stats_.peak = std::max(stats_.peak, stats_.in_use);
    return handle;
  }

  void give(void* handle, std::size_t bytes) noexcept {
    const std::size_t size = rounded(bytes);
    const std::scoped_lock lock(mutex_);
    if (is_watched()) detail::poison(handle, 0, size);
    bins_[size_class(size)].free.push_back(handle);
    stats_.in_use -= size;
    stats_.cached += size;
    shrink_to(limit_);
  }

  void set_limit(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    limit_ = bytes;
    shrink_to(limit_);
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    shrink_to(0);
  }

  MemoryStats stats() {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

 private:
  struct Bin {
    std::vector<void*> free;
    std::size_t size = 0;
    std::size_t blocks = 0;  // free or in use
    std::uint64_t last_use = 0;
  };

  bool is_watched() const { return detail::kAddressSanitizer && device_.is_cpu(); }

  // A block that was used again would make a stale pointer into it good again.
  void* replace(Bin& bin, void* handle) {
    backend_.free(device_.index(), handle);
    --bin.blocks;
    return allocate(bin);
  }

  void* allocate(Bin& bin) {
    // Room for every block to come back, so that giving one back cannot fail.
    if (bin.free.capacity() <= bin.blocks) bin.free.reserve(2 * bin.blocks + 4);
    // Sizes that keep changing would otherwise fill the cache with blocks that nothing asks for again.
    constexpr std::size_t kAlwaysAllowed = std::size_t{32} << 20;
    shrink_to(std::max(2 * stats_.peak, kAlwaysAllowed));
    void* handle = backend_.allocate(device_.index(), bin.size);
    if (handle == nullptr) {
      shrink_to(0);
      handle = backend_.allocate(device_.index(), bin.size);
    }
    if (handle == nullptr) {
      fail<MemoryError>("out of memory on ", device_, ": cannot allocate ", bin.size, " bytes, with ", stats_.in_use,
                        " in use");
    }
    ++bin.blocks;
    return handle;
  }

  // Frees from the sizes that were asked for longest ago.
  void shrink_to(std::size_t bytes) noexcept {
    while (stats_.cached > bytes) {
      Bin& bin =
          *std::ranges::min_element(bins_, {}, [](const Bin& b) { return b.free.empty() ? UINT64_MAX : b.last_use; });
      for (; !bin.free.empty() && stats_.cached > bytes; bin.free.pop_back()) {
        backend_.free(device_.index(), bin.free.back());
        stats_.cached -= bin.size;
        --bin.blocks;
      }
    }
  }

  Backend& backend_;
  Device device_;
  std::mutex mutex_;
  std::array<Bin, 64 << kStepBits> bins_;
  MemoryStats stats_;
  std::size_t limit_ = std::size_t{1} << 30;
  std::uint64_t clock_ = 0;
};

// Caches are never destroyed, since users' global tensors may go after them.
Cache& cache_of(Device device) {
  if (device.is_cpu()) {
    static auto* const host = new Cache(device);
    return *host;
  }
  static std::mutex mutex;
  static auto* const caches = new std::map<std::pair<DeviceType, int>, Cache>;
  const std::scoped_lock lock(mutex);
  return caches->try_emplace({device.type(), device.index()}, device).first->second;
}

Storage* cached_storage(std::size_t bytes, Device device) {
  Cache& cache = cache_of(device);
  void* handle = cache.take(bytes);
  try {
    const auto give_back = [](Storage& s) noexcept { static_cast<Cache*>(s.owner)->give(s.handle, s.bytes); };
    return detail::wrap_storage(handle, bytes, device, give_back, &cache);
  } catch (...) {
    cache.give(handle, bytes);
    throw;
  }
}

std::atomic<bool> checking = false;
std::atomic<std::size_t> damaged = 0;
constexpr std::size_t kGuardBytes = 4 * kAlignment;
constexpr unsigned char kPoison = 0xff;  // NaN in every floating dtype

Storage* guarded_storage(std::size_t bytes) {
  Storage* storage = cached_storage(bytes + 2 * kGuardBytes, {});
  std::memset(storage->handle, kPoison, storage->bytes);
  detail::poison(storage->handle, 0, kGuardBytes);
  detail::poison(storage->handle, kGuardBytes + bytes, kGuardBytes);
  storage->handle = static_cast<char*>(storage->handle) + kGuardBytes;
  storage->bytes = bytes;
  storage->release = [](Storage& s) noexcept {
    unsigned char* before = static_cast<unsigned char*>(s.handle) - kGuardBytes;
    detail::unpoison(before, 0, s.bytes + 2 * kGuardBytes);
    const auto intact = [](const unsigned char* guard) {
      return std::count(guard, guard + kGuardBytes, kPoison) == kGuardBytes;
    };
    if (!intact(before) || !intact(before + kGuardBytes + s.bytes)) ++damaged;
    static_cast<Cache*>(s.owner)->give(before, s.bytes + 2 * kGuardBytes);
  };
  return storage;
}

// No larger than asked and never used again, so that a device's own checker sees an access just past the end.
Storage* exact_storage(std::size_t bytes, Device device) {
  Backend& backend = detail::backend_of(device);
  void* handle = backend.allocate(device.index(), std::max<std::size_t>(bytes, 1));
  if (handle == nullptr) return cached_storage(bytes, device);  // which makes room, or throws
  if (bytes == 0 && device.is_cpu()) detail::poison(handle, 0, 1);
  const auto free = [](Storage& s) noexcept { static_cast<Backend*>(s.owner)->free(s.device.index(), s.handle); };
  return detail::wrap_storage(handle, bytes, device, free, &backend);
}

[[gnu::noinline]] Storage* large_storage(std::size_t bytes, Device device, bool guarded) {
  if (bytes > kLargestAllocation) fail<MemoryError>("out of memory on ", device, ": cannot allocate ", bytes, " bytes");
  if (!guarded) return cached_storage(bytes, device);
  return device.is_cpu() ? guarded_storage(bytes) : exact_storage(bytes, device);
}

}  // namespace

Storage* detail::allocate_storage(std::size_t bytes, Device device) {
  static_assert(sizeof(Storage) <= kAlignment);
  const bool guarded = checking.load(std::memory_order_relaxed);
  if (bytes > kLargestBlock - kAlignment || !device.is_cpu() || guarded) return large_storage(bytes, device, guarded);
  if (kAddressSanitizer) return exact_storage(bytes, device);
  const auto block_bytes = static_cast<std::uint16_t>(kAlignment + bytes);
  auto* block = static_cast<char*>(take_block(block_bytes));
  return new (block)
      Storage{.handle = block + kAlignment, .bytes = bytes, .block_bytes = block_bytes, .device = device};
}

Storage* detail::wrap_storage(void* handle, std::size_t bytes, Device device, void (*release)(Storage&) noexcept,
                              void* owner) {
  return new (take_block(sizeof(Storage))) Storage{.handle = handle,
                                                   .bytes = bytes,
                                                   .release = release,
                                                   .owner = owner,
                                                   .block_bytes = sizeof(Storage),
                                                   .device = device};
}

MemoryStats memory_stats(Device device) { return cache_of(device).stats(); }
void empty_cache(Device device) { cache_of(device).clear(); }
void set_cache_limit(std::size_t bytes, Device device) { cache_of(device).set_limit(bytes); }
void set_memory_checks(bool enabled) { checking = enabled; }
std::size_t damaged_guards() { return damaged; }

}  // namespace reel
