// The fused steps behind the optimizers, with PyTorch's arithmetic. Each updates many parameters in one op, and is
// never recorded. All that changes from step to step lives in tensors, the learning rate too: it has one element,
// float32 or float64. Moments have their parameter's shape and dtype, or float32 for a half-precision parameter.
// A learning rate of NaN skips the step: nothing changes, not even its count.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <vector>

namespace reel {

/// One parameter of `sgd_update`, with its state.
struct SGDSlot {
  Tensor parameter;
  Tensor gradient;
  Tensor velocity = {};  ///< Starts at zero; needed only with momentum.
};

/// Options of `sgd_update`.
struct SGDUpdateOptions {
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// One step of SGD, in place.
void sgd_update(const std::vector<SGDSlot>& slots, const Tensor& lr, const SGDUpdateOptions& options = {});

/// One parameter of `adam_update`, with its state.
struct AdamSlot {
  Tensor parameter;
  Tensor gradient;
  Tensor mean;         ///< Of the gradient; starts at zero.
  Tensor mean_square;  ///< Likewise.
  Tensor step;         ///< One int64 that starts at zero, and that the update raises.
};

/// Options of `adam_update`.
struct AdamUpdateOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
  bool decoupled = false;  ///< Shrinks the parameter itself, as AdamW does, instead of adding to the gradient.
};

/// One step of Adam or AdamW, in place.
void adam_update(const std::vector<AdamSlot>& slots, const Tensor& lr, const AdamUpdateOptions& options = {});

}  // namespace reel
