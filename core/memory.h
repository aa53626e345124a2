#pragma once

#include <reel/core/device.h>

#include <cstddef>

namespace reel {

/// Bytes held by the caching allocator. CPU tensors of up to 960 bytes come from a separate pool, and are not counted.
struct MemoryStats {
  std::size_t in_use = 0;
  std::size_t peak = 0;      ///< The most that has been in use at once.
  std::size_t cached = 0;    ///< Freed, and kept for reuse.
  std::size_t capacity = 0;  ///< All of the device's memory, which other programs may share; 0 for the CPU.
};

/// A device's figures at this moment.
MemoryStats memory_stats(Device device = {});

/// Gives all cached memory back to the system.
void empty_cache(Device device = {});

/// Bounds the memory that is kept for reuse. The default is 1 GiB on the CPU, and no bound on other devices.
void set_cache_limit(std::size_t bytes, Device device = {});

/// For testing kernels. On the CPU, fills each new tensor with NaN bytes, and guards both of its ends. On other
/// devices, gives each a block of its exact size outside the cache, for Oclgrind or compute-sanitizer to watch.
void set_memory_checks(bool enabled);

/// How many tensors had a guard overwritten, counted as each is freed.
std::size_t damaged_guards();

}  // namespace reel
