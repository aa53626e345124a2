#pragma once

#include <reel/optim/optimizer.h>

namespace reel::optim {

/// Options of SGD.
struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;  ///< Adds this multiple of the parameter to its gradient.
  bool nesterov = false;    ///< Needs momentum.
};

/// Stochastic gradient descent: `SGD(model.parameters(), {.lr = 0.1, .momentum = 0.9})`.
class SGD : public Optimizer {
 public:
  /// Without parameters, for `compile`, which supplies the model's.
  explicit SGD(const SGDOptions& options = {});
  explicit SGD(const Parameters& parameters, const SGDOptions& options = {});
};

}  // namespace reel::optim
