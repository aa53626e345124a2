// The memory under the CPU's caching allocator.
#pragma once

#include <cstddef>

namespace reel::cpu {

/// A block that starts where `host_alignment` says, or null if there is no room.
void* allocate_host_memory(std::size_t bytes);
void free_host_memory(void* block) noexcept;

}  // namespace reel::cpu
