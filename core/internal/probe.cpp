#include <reel/core/internal/probe.h>

namespace reel::detail {

bool observers_allow(Shortcut shortcut) {
  for (Observer* each = thread_state.observer; each != nullptr; each = each->outer()) {
    // Any other observer, such as an outer recording, must see each op, and cares nothing for layers.
    auto* probe = dynamic_cast<Probe*>(each);
    if (probe != nullptr ? !probe->allows(shortcut) : shortcut != Shortcut::fused_layers) return false;
  }
  return true;
}

void enter_region(const void* token, Region region, const void* subject) {
  tell_probes(thread_state.observer, &Probe::enter, token, region, subject);
}

void leave_region(const void* token) noexcept { tell_probes(thread_state.observer, &Probe::leave, token); }

}  // namespace reel::detail
