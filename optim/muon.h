#pragma once

#include <reel/optim/optimizer.h>

namespace reel::optim {

/// Options of Muon.
struct MuonOptions {
  double lr = 1e-3;
  double weight_decay = 0.1;  ///< Each step shrinks the parameter by `lr` times this.
  double momentum = 0.95;
  bool nesterov = true;
  int ns_steps = 5;  ///< Of the Newton-Schulz iteration.
  double eps = 1e-7;
  bool match_rms_adamw = false;  ///< Sizes the update like AdamW's, so that the same rate suits both.
  bool orthogonalize = true;     ///< False for a group that is to be left to AdamW, such as embeddings.
  double adamw_beta1 = 0.9;
  double adamw_beta2 = 0.999;
  double adamw_eps = 1e-8;
};

/// Momentum whose update of each matrix is made nearly orthogonal. A parameter with more axes counts as a matrix
/// [first axis, the rest]. Those with fewer, such as biases, are updated as by AdamW.
class Muon : public Optimizer {
 public:
  /// Without parameters, for `compile`, which supplies the model's.
  explicit Muon(const MuonOptions& options = {});
  explicit Muon(const Parameters& parameters, const MuonOptions& options = {});
};

}  // namespace reel::optim
