#pragma once

#include <reel/optim/optimizer.h>

namespace reel::optim {

/// Options of RMSprop.
struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;  ///< How slowly the mean square moves.
  double eps = 1e-8;
  double weight_decay = 0;  ///< Adds this multiple of the parameter to its gradient.
  double momentum = 0;
  bool centered = false;  ///< Divides by the gradient's standard deviation instead.
};

/// Divides each gradient by the root of its running mean square.
class RMSprop : public Optimizer {
 public:
  /// Without parameters, for `compile`, which supplies the model's.
  explicit RMSprop(const RMSpropOptions& options = {});
  explicit RMSprop(const Parameters& parameters, const RMSpropOptions& options = {});
};

}  // namespace reel::optim
