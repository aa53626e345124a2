// The public face of the tape: autograd::grad, and Tensor's functions for gradients.
#include <reel/autograd/grad.h>

#include <reel/autograd/internal/engine.h>
#include <reel/autograd/internal/node.h>
#include <reel/core/internal/aliasing.h>
#include <reel/core/internal/allocator.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/recording.h>
#include <reel/core/internal/tape.h>

#include <algorithm>
#include <atomic>
#include <utility>

namespace reel {
namespace {

using detail::TensorImpl;

void expect_leaf(const char* who, const Tensor& x, const char* hint) {
  if (!x.is_leaf())
    fail<GradientError>(who, ": the tensor ", x.shape(), " was computed from others, and is not a leaf\n  ", hint);
}

detail::Leaf& leaf_of(TensorImpl& self) {
  if (self.leaf == nullptr) self.leaf = new detail::Leaf;
  return *self.leaf;
}

detail::Hooks& hooks_of(TensorImpl& self) {
  if (detail::is_stale_view(self)) detail::refresh_view(self);
  if (self.node == nullptr) return leaf_of(self).hooks;
  std::unique_ptr<detail::Hooks>& hooks = self.node->results()[self.output].hooks;
  if (!hooks) hooks = std::make_unique<detail::Hooks>();
  return *hooks;
}

// A view that becomes a leaf in its own right.
void make_independent(TensorImpl& self) {
  detail::forget_base(self);
  if (self.node != nullptr) detail::attach(self, nullptr, 0);
}

}  // namespace

Tensor& detail::gradient_slot(TensorImpl& leaf) { return leaf_of(leaf).grad; }
bool detail::has_hooks(const TensorImpl& leaf) { return leaf.leaf != nullptr && !leaf.leaf->hooks.empty(); }

std::vector<Tensor> autograd::grad(const Tensor& output, const std::vector<Tensor>& inputs,
                                   const GradOptions& options) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) {
      fail<GradientError>("grad: input ", i, ", ", inputs[i].shape(),
                          ", does not require a gradient\n  call requires_grad_() on it before it is used");
    }
  }
  std::vector<Tensor> gradients = detail::backward_to(output, inputs, options);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!gradients[i].defined() && !options.allow_unused) {
      fail<GradientError>("grad: the output does not depend on input ", i, ", ", inputs[i].shape(),
                          "\n  pass {.allow_unused = true} to get an undefined tensor for it");
    }
  }
  return gradients;
}

void Tensor::backward(const BackwardOptions& options) const {
  detail::backward_to_leaves(*this, {}, options.retain_graph);
}

void Tensor::backward(const Tensor& upstream, const BackwardOptions& options) const {
  detail::backward_to_leaves(*this, upstream, options.retain_graph);
}

bool Tensor::is_leaf() const { return detail::is_stale_view(impl()) ? !requires_grad() : impl_->node == nullptr; }

Tensor Tensor::requires_grad_(bool required) const {
  if (required == requires_grad()) return *this;
  expect_leaf("requires_grad_", *this, "use detach() to cut it from its history");
  if (!is_floating(dtype()))
    fail<DTypeError>("requires_grad_: only a floating-point tensor can have a gradient, and this is ", dtype());
  leaf_of(*impl_);
  make_independent(*impl_);
  detail::count_leaf(*impl_, -1);
  impl_->requires_grad = required;
  detail::count_leaf(*impl_, 1);
  ++impl_->epoch;
  return *this;
}

Tensor Tensor::grad() const {
  expect_leaf("grad", *this, "get its gradient from autograd::grad or register_hook");
  if (detail::Recording* recording = detail::thread_state.recording) recording->reads_gradient(*this);
  return impl_->leaf != nullptr ? impl_->leaf->grad : Tensor();
}

void Tensor::set_grad(const Tensor& gradient) const {
  expect_leaf("set_grad", *this, "only a leaf keeps a gradient");
  if (detail::Recording* recording = detail::thread_state.recording) recording->writes_gradient(*this);
  if (!gradient.defined()) {
    if (impl_->leaf == nullptr) return;
    impl_->leaf->grad = Tensor();
    impl_->leaf->has_met_reducer = false;
    return;
  }
  if (gradient.shape() != shape())
    fail<ShapeError>("set_grad: the gradient is ", gradient.shape(), ", but the tensor is ", shape());
  if (gradient.dtype() != dtype())
    fail<DTypeError>("set_grad: the gradient is ", gradient.dtype(), ", but the tensor is ", dtype());
  if (gradient.device() != device())
    fail<DeviceError>("set_grad: the gradient is on ", gradient.device(), ", but the tensor is on ", device());
  leaf_of(*impl_).grad = gradient.detach().clone();  // backward adds to it in place
}

void Tensor::set_data(const Tensor& data) const {
  expect_leaf("set_data", *this, "write to it with copy_");
  if (requires_grad() && !is_floating(data.dtype())) {
    fail<DTypeError>("set_data: the tensor requires a gradient, so its data must be floating-point, but is ",
                     data.dtype());
  }
  const Tensor alias = data.detach();
  TensorImpl& self = *impl_;
  TensorImpl& other = alias.impl();
  // What the tape saved of the old data must not pass for current.
  if (other.storage != nullptr)
    other.storage->version = std::max(detail::version_of(self.storage), detail::version_of(other.storage)) + 1;
  make_independent(self);
  self.shape = other.shape;
  self.strides = other.strides;
  self.dtype = other.dtype;
  self.device = other.device;
  self.contiguous = other.contiguous;
  self.dense = other.dense;
  self.offset = other.offset;
  self.numel = other.numel;
  detail::count_leaf(self, -1);
  std::swap(self.storage, other.storage);
  std::swap(self.origin, other.origin);
  detail::count_leaf(self, 1);
  ++self.epoch;
  set_grad({});
}

int Tensor::register_hook(std::function<Tensor(const Tensor&)> hook) const {
  if (!requires_grad()) fail<GradientError>("register_hook: the tensor ", shape(), " does not require a gradient");
  if (!hook) fail<ValueError>("register_hook: the function is empty");
  static std::atomic<int> last_id = 0;
  const int id = ++last_id;
  hooks_of(*impl_).push_back({id, std::move(hook)});
  if (impl_->node == nullptr) ++impl_->epoch;  // so that a captured step is recorded anew
  return id;
}

void Tensor::remove_hook(int id) const {
  if (std::erase_if(hooks_of(impl()), [&](const detail::Hook& hook) { return hook.id == id; }) == 0) {
    fail<ValueError>("remove_hook: the tensor has no hook ", id);
  }
  if (impl_->node == nullptr) ++impl_->epoch;
}

}  // namespace reel
