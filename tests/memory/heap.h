// Counts and refuses this program's allocations: those of operator new, and those that reel makes for tensors and
// nodes.
#pragma once

#include <cstdint>
#include <functional>

namespace reel::test {

/// The bytes in use, once the allocator's cache and this thread's free lists have been emptied.
std::int64_t live_bytes();

/// Fails one allocation among those made inside `survives`, on any thread.
class Shortage {
 public:
  /// If it is `lasting`, so do all that follow until that call returns.
  Shortage(std::int64_t allocations_before, bool lasting);

  /// Runs the action with no memory kept for reuse. False if it threw for want of memory.
  bool survives(const std::function<void()>& action);
  bool has_struck() const { return left_ < 0; }

 private:
  std::int64_t left_;
  bool lasting_;
};

}  // namespace reel::test
