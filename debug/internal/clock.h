#pragma once

#include <cstdint>

namespace reel::debug::detail {

/// Nanoseconds on a clock of this thread's, which stands still while an Untimed lives there.
std::int64_t timed_nanoseconds();

}  // namespace reel::debug::detail
