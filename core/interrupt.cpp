#include <reel/core/interrupt.h>

#include <atomic>

namespace reel {
namespace {

std::atomic<bool> is_requested = false;

}  // namespace

void request_interrupt() noexcept { is_requested = true; }
void withdraw_interrupt() noexcept { is_requested = false; }
bool interrupt_requested() noexcept { return is_requested.load(std::memory_order_relaxed); }

void throw_if_interrupted() {
  if (interrupt_requested() && is_requested.exchange(false)) throw Interrupted();
}

}  // namespace reel
