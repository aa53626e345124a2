#pragma once

#include <cstdint>

namespace reel {
class Observer;
}

namespace reel::detail {

inline constexpr int kBlockClasses = 4;

class Recording;

struct FreeBlock {
  FreeBlock* next;
};

/// All that an op reads from its thread. It is plain data, so that reaching it needs no guard and no call.
struct ThreadState {
  bool grad_enabled = true;
  Observer* observer = nullptr;
  Recording* recording = nullptr;  // one of the observers, while a step is recorded for replay
  std::uint64_t last_node = 0;     // the number of the latest tape node made here
  FreeBlock* free_blocks[kBlockClasses] = {};
  int room[kBlockClasses] = {};  // how many more blocks each list may take
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local ThreadState thread_state;

}  // namespace reel::detail
