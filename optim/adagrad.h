#pragma once

#include <reel/optim/optimizer.h>

namespace reel::optim {

/// Options of Adagrad.
struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;      ///< Divides the rate by 1 + this times the steps before.
  double weight_decay = 0;  ///< Adds this multiple of the parameter to its gradient.
  double initial_accumulator_value = 0;
  double eps = 1e-10;
};

/// Divides each gradient by the root of the sum of its squares so far.
class Adagrad : public Optimizer {
 public:
  /// Without parameters, for `compile`, which supplies the model's.
  explicit Adagrad(const AdagradOptions& options = {});
  explicit Adagrad(const Parameters& parameters, const AdagradOptions& options = {});
};

}  // namespace reel::optim
