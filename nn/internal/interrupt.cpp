#include <reel/nn/internal/interrupt.h>

#include <atomic>
#include <csignal>
#include <mutex>

namespace reel::nn::detail {
namespace {

std::atomic<unsigned> caught = 0;
std::mutex watches_mutex;
int watches = 0;
struct sigaction earlier_action;  // written only while `on_interrupt` is not installed

void on_interrupt(int /*signal*/) {
  sigaction(SIGINT, &earlier_action, nullptr);
  ++caught;
}

struct sigaction present_action() {
  struct sigaction action = {};
  sigaction(SIGINT, nullptr, &action);
  return action;
}

}  // namespace

InterruptWatch::InterruptWatch() : caught_before_(caught) {
  const std::scoped_lock lock(watches_mutex);
  ++watches;
  const struct sigaction present = present_action();
  if (present.sa_handler == on_interrupt || present.sa_handler == SIG_IGN) return;
  earlier_action = present;
  struct sigaction action = {};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_RESTART;
  sigemptyset(&action.sa_mask);
  sigaction(SIGINT, &action, nullptr);
}

// A handler that the program has installed meanwhile stays.
InterruptWatch::~InterruptWatch() {
  const std::scoped_lock lock(watches_mutex);
  if (--watches == 0 && present_action().sa_handler == on_interrupt) sigaction(SIGINT, &earlier_action, nullptr);
}

bool InterruptWatch::has_fired() const { return caught != caught_before_; }

}  // namespace reel::nn::detail
