#include <reel/core/grad_mode.h>

#include <reel/core/internal/thread_state.h>

namespace reel {

bool is_grad_enabled() { return detail::thread_state.grad_enabled; }

GradMode::GradMode(bool enabled) : previous_(is_grad_enabled()) { detail::thread_state.grad_enabled = enabled; }

GradMode::~GradMode() { detail::thread_state.grad_enabled = previous_; }

}  // namespace reel
