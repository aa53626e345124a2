#pragma once

#include <reel/cuda/stream.h>

#include <deque>
#include <mutex>

namespace reel::cuda {

/// Copies to the device through pinned memory, from which the driver reads without holding up the host.
class Staging {
 public:
  static constexpr std::size_t kChunkBytes = std::size_t{4} << 20;
  /// With this many chunks still unread, an upload waits for the oldest.
  static constexpr std::size_t kMostChunks = 32;

  explicit Staging(const Stream& stream) : stream_(stream) {}

  /// The context must be current. `from` may be overwritten as soon as this returns.
  void upload(gpu::Buffer to, const void* from, std::size_t bytes);

 private:
  struct Chunk {
    void* memory = nullptr;
    CUevent read = nullptr;  // follows the last copy out of a full chunk
  };

  void next_chunk();

  const Stream& stream_;
  std::mutex mutex_;
  std::deque<Chunk> chunks_;  // the oldest first; the last is being filled
  Chunk spare_;
  std::size_t used_ = kChunkBytes;
};

}  // namespace reel::cuda
