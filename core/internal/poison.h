// AddressSanitizer knows only the blocks that malloc gives out. These tell it of the bounds within those that reel
// pools, rounds up or divides, and do nothing in other builds.
#pragma once

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#define REEL_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define REEL_ADDRESS_SANITIZER
#endif
#endif

#ifdef REEL_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace reel::detail {

#ifdef REEL_ADDRESS_SANITIZER
inline constexpr bool kAddressSanitizer = true;

/// Has any access to these bytes reported. `offset` is from `block`.
inline void poison(const void* block, std::size_t offset, std::size_t bytes) {
  __asan_poison_memory_region(static_cast<const char*>(block) + offset, bytes);
}

inline void unpoison(const void* block, std::size_t offset, std::size_t bytes) {
  __asan_unpoison_memory_region(static_cast<const char*>(block) + offset, bytes);
}
#else
inline constexpr bool kAddressSanitizer = false;

inline void poison(const void* /*block*/, std::size_t /*offset*/, std::size_t /*bytes*/) {}
inline void unpoison(const void* /*block*/, std::size_t /*offset*/, std::size_t /*bytes*/) {}
#endif

}  // namespace reel::detail
