#pragma once

#include <reel/optim/optimizer.h>

namespace reel::optim {

/// Options of Adam.
struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;    ///< How slowly the mean of the gradient moves.
  double beta2 = 0.999;  ///< How slowly the mean of its square moves.
  double eps = 1e-8;
  double weight_decay = 0;  ///< Adds this multiple of the parameter to its gradient.
};

/// Adam: `Adam(model.parameters(), {.lr = 0.01})`.
class Adam : public Optimizer {
 public:
  /// Without parameters, for `compile`, which supplies the model's.
  explicit Adam(const AdamOptions& options = {});
  explicit Adam(const Parameters& parameters, const AdamOptions& options = {});
};

/// Options of AdamW.
struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0.01;  ///< Each step shrinks the parameter by `lr` times this.
};

/// Adam with a weight decay that stays out of the gradient's moments.
class AdamW : public Optimizer {
 public:
  /// Without parameters, for `compile`, which supplies the model's.
  explicit AdamW(const AdamWOptions& options = {});
  explicit AdamW(const Parameters& parameters, const AdamWOptions& options = {});
};

}  // namespace reel::optim
