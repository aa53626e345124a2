#include <reel/graph/internal/conditions.h>

#include <reel/core/internal/geometry.h>
#include <reel/core/internal/tape.h>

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

Watch::Watch(Tensor tensor)
    : tensor_(std::move(tensor)),
      epoch_(tensor_.impl().epoch),
      memory_(reel::detail::alias_of(tensor_.impl())),
      requires_grad_(tensor_.requires_grad()),
      had_hooks_(reel::detail::has_hooks(tensor_.impl())) {
  __atomic_add_fetch(&tensor_.impl().watchers, 1, __ATOMIC_RELAXED);
}

Watch::~Watch() {
  if (tensor_.defined()) __atomic_sub_fetch(&tensor_.impl().watchers, 1, __ATOMIC_RELAXED);
}

Verdict Watch::check_closely() {
  const TensorImpl& self = tensor_.impl();
  if (self.storage != memory_.impl().storage || value_of(tensor_, 0) != value_of(memory_, 0) || had_hooks_)
    return Verdict::lost;
  if (tensor_.requires_grad() != requires_grad_ || reel::detail::has_hooks(self)) return Verdict::differs;
  epoch_ = self.epoch;
  return Verdict::holds;
}

Verdict Conditions::check() {
  for (Watch& watch : tensors) {
    if (const Verdict verdict = watch.check(); verdict != Verdict::holds) return verdict;
  }
  for (const auto& [setting, value] : settings_read) {
    if (std::bit_cast<std::uint64_t>(*setting) != std::bit_cast<std::uint64_t>(value)) return Verdict::differs;
  }
  for (const GradientLink& link : gradients) {
    if (link.is_read && !link.before.fits(*link.slot)) return Verdict::differs;
  }
  return Verdict::holds;
}

}  // namespace reel::graph::detail
