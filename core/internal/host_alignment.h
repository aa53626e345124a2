#pragma once

#include <cstddef>

namespace reel::detail {

/// Where a block of the CPU's memory starts. On AMD's processors a loop takes up to four times as long if it writes a
/// few cache lines ahead of where it reads, modulo 32 KiB. Large blocks on multiples of 512 never lie like that.
constexpr std::size_t host_alignment(std::size_t bytes) { return bytes >= 16384 ? 512 : 64; }

}  // namespace reel::detail
