// Keeping gradients right when memory is shared. A write through a view becomes part of its base's history, and the
// base's other views take up that history when they are next used.
#pragma once

#include <reel/core/op.h>

namespace reel::detail {

/// Whether the view's base has gained or lost history since the view last looked.
inline bool is_stale_view(const TensorImpl& tensor) {
  return tensor.base != nullptr && !tensor.untracked &&
         __atomic_load_n(&tensor.epoch, __ATOMIC_ACQUIRE) != tensor.base->epoch;
}

void refresh_view(TensorImpl& view);

/// Makes `view` a tensor in its own right, on the same memory.
void forget_base(TensorImpl& view);

/// `apply_into`, when the write has to go on the tape.
void record_write(const Tensor& target, const Call& call);

/// Runs a call with `memory` as its output, which is recorded as a new tensor would be.
void run_on(const Tensor& memory, const Call& call);

}  // namespace reel::detail
