#pragma once

#include <reel/optim/optimizer.h>

namespace reel::optim {

/// Options of LBFGS.
struct LBFGSOptions {
  double lr = 1;
  int max_iter = 20;               ///< Iterations in one step.
  int max_eval = 0;                ///< Calls of the closure in one step; 0 for a quarter more than `max_iter`.
  double tolerance_grad = 1e-7;    ///< A step ends once no gradient is larger,
  double tolerance_change = 1e-9;  ///< or the loss or the parameters change by less than this.
  int history_size = 100;
  bool strong_wolfe = false;  ///< Searches each direction for a good length, instead of going `lr` along it.
};

/// A quasi-Newton method for losses without noise. It works through `step(closure)`, reads values at each iteration and
/// so cannot be captured, and has no groups.
class LBFGS : public Optimizer {
 public:
  /// Without parameters, for `compile`, which supplies the model's.
  explicit LBFGS(const LBFGSOptions& options = {});
  explicit LBFGS(const Parameters& parameters, const LBFGSOptions& options = {});
};

}  // namespace reel::optim
