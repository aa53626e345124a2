#include <reel/graph/internal/conditions.h>

#include <reel/core/internal/autocast.h>
#include <reel/core/internal/geometry.h>
#include <reel/core/internal/tape.h>
#include <reel/core/internal/thread_state.h>

#include <bit>

namespace reel::graph::detail {

Form::Form(const Tensor& tensor, bool by_identity) : defined_(tensor.defined()) {
  if (!defined_) return;
  if (by_identity) identity_ = &tensor.impl();
  requires_grad_ = tensor.requires_grad();
  device_ = tensor.device();
  value_ = value_of(tensor, 0);
}

bool Form::fits(const Tensor& tensor) const {
  if (!defined_ || !tensor.defined()) return defined_ == tensor.defined();
  const TensorImpl& self = tensor.impl();
  if (identity_ != nullptr) return identity_ == &self;
  return self.dtype == value_.dtype && self.device == device_ && self.is_number == value_.is_number &&
         self.shape == value_.shape && self.strides == value_.strides;
}

bool Form::agrees_on_gradient(const Tensor& tensor) const {
  if (!defined_) return true;
  return tensor.requires_grad() == requires_grad_ && (!requires_grad_ || is_trained(tensor) == (identity_ != nullptr));
}

bool is_trained(const Tensor& argument) {
  if (!argument.defined() || !argument.requires_grad()) return false;
  const TensorImpl& self = argument.impl();
  return (self.base != nullptr ? self.base->node : self.node) == nullptr;
}

Held::Held(Tensor tensor) : tensor_(std::move(tensor)) {
  __atomic_add_fetch(&tensor_.impl().watchers, 1, __ATOMIC_RELAXED);
}

Held& Held::operator=(Held&& other) noexcept {
  std::swap(tensor_, other.tensor_);
  return *this;
}

Held::~Held() {
  if (tensor_.defined()) __atomic_sub_fetch(&tensor_.impl().watchers, 1, __ATOMIC_RELAXED);
}

Watch::Watch(Tensor tensor)
    : held_(std::move(tensor)),
      epoch_((*held_).impl().epoch),
      memory_(reel::detail::alias_of((*held_).impl())),
      requires_grad_((*held_).requires_grad()),
      had_hooks_(reel::detail::has_hooks((*held_).impl())) {}

Verdict Watch::check_closely() {
  const Tensor& tensor = *held_;
  if (tensor.impl().storage != memory_.impl().storage || value_of(tensor, 0) != value_of(memory_, 0) || had_hooks_)
    return Verdict::lost;
  if (tensor.requires_grad() != requires_grad_ || reel::detail::has_hooks(tensor.impl())) return Verdict::differs;
  epoch_ = tensor.impl().epoch;
  return Verdict::holds;
}

void Conditions::note_call(const std::vector<Tensor>& given) {
  for (const Tensor& argument : given) arguments.emplace_back(argument, is_trained(argument));
  grad_enabled = reel::detail::thread_state.grad_enabled;
  autocast = reel::detail::autocast_mode;
}

Verdict Conditions::check_tensors() {
  for (Watch& watch : tensors) {
    if (const Verdict verdict = watch.check(); verdict != Verdict::holds) return verdict;
  }
  return Verdict::holds;
}

Verdict Conditions::check(const std::vector<const Tensor*>& given) {
  if (given.size() != arguments.size() || reel::detail::thread_state.grad_enabled != grad_enabled ||
      reel::detail::autocast_mode != autocast)
    return Verdict::differs;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!arguments[i].fits(*given[i]) || !arguments[i].agrees_on_gradient(*given[i])) return Verdict::differs;
  }
  if (const Verdict verdict = check_tensors(); verdict != Verdict::holds) return verdict;
  for (const auto& [setting, value] : settings_read) {
    if (std::bit_cast<std::uint64_t>(*setting) != std::bit_cast<std::uint64_t>(value)) return Verdict::differs;
  }
  for (const GradientLink& link : gradients) {
    if (link.is_read && !link.before.fits(*link.slot)) return Verdict::differs;
  }
  return Verdict::holds;
}

}  // namespace reel::graph::detail
