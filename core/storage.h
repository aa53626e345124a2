#pragma once

#include <reel/core/device.h>

#include <cstddef>
#include <cstdint>

namespace reel {

/// A block of memory on one device, shared by a tensor and its views.
struct Storage {
  void* handle = nullptr;  ///< An address on the CPU; opaque on other devices.
  std::size_t bytes = 0;
  void (*release)(Storage&) noexcept = nullptr;  ///< Gives `handle` back, after the last tensor has gone.
  void* owner = nullptr;                         ///< For `release`.
  std::uint64_t version = 0;                     ///< Counts writes, so that the tape notices a stale value.
  int references = 1;
  int leaves = 0;                 ///< How many tensors on this memory are leaves that require a gradient.
  std::uint16_t block_bytes = 0;  ///< Of the pooled block that holds this struct, and small data after it.
  bool foreign = false;           ///< The memory is a caller's, who may still be looking at it.
  Device device;
};

}  // namespace reel
