// What core needs of the tape. autograd implements it.
#pragma once

#include <reel/core/op.h>

namespace reel::detail {

/// Makes a node for the call, and gives it to the outputs that can have a gradient.
void record(const Call& call, Outputs& outputs);

/// What `record` would keep of the call.
SavedValues values_to_save(const Call& call);

/// Gives `tensor` the history of `source`, which has the same shape and dtype and is no leaf that requires a gradient.
void take_history(TensorImpl& tensor, const TensorImpl& source);

/// Where a leaf keeps its gradient.
Tensor& gradient_slot(TensorImpl& leaf);
bool has_hooks(const TensorImpl& leaf);

/// Called before each kernel while the thread has an observer, so that `recompute` can keep what is overwritten.
void before_kernel(const Call& call, const Outputs& outputs);

void release(Node* node) noexcept;
void release(Leaf* leaf) noexcept;

inline bool is_differentiable(const Op& op, const Outputs& outputs, int i) {
  return is_floating(outputs[i].dtype()) && (op.constant_outputs & bit(i)) == 0;
}

}  // namespace reel::detail
