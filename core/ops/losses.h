// Losses never broadcast: a prediction [N, 1] against a target [N] is a ShapeError.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <optional>

namespace reel {

/// `batchmean` divides the sum by the size of the first axis.
enum class Reduction : std::uint8_t { mean, sum, none, batchmean };

/// Options of `mse_loss` and `l1_loss`. The other losses' options start with the same two.
struct LossOptions {
  Reduction reduction = Reduction::mean;
  /// Multiplies the losses, whose first axes are its shape. It leaves the divisor of a mean as it is.
  Tensor sample_weight = {};
};

/// The squared error.
Tensor mse_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options = {});
/// The absolute error.
Tensor l1_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options = {});

/// Options of `huber_loss`.
struct HuberLossOptions {
  Reduction reduction = Reduction::mean;
  Tensor sample_weight = {};
  double delta = 1;
};

/// Half the squared error up to `delta`, and a straight line from there.
Tensor huber_loss(const Tensor& prediction, const Tensor& target, const HuberLossOptions& options = {});

/// Options of `kl_div`.
struct KLDivOptions {
  Reduction reduction = Reduction::mean;
  Tensor sample_weight = {};
  bool log_target = false;  ///< The target holds log-probabilities too.
};

/// target * (log(target) - log_probabilities), and 0 where the target is. `batchmean` makes that the divergence.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, const KLDivOptions& options = {});

/// Options of `cross_entropy` and `nll_loss`.
struct ClassLossOptions {
  Reduction reduction = Reduction::mean;
  Tensor sample_weight = {};
  /// [C]. With integer classes, a mean divides by the sum of their weights.
  Tensor class_weight = {};
  /// A label, such as that of padding, that has no loss and does not count in a mean.
  std::optional<std::int64_t> ignore_index = std::nullopt;
  /// The share of each target that is spread evenly over all classes.
  double label_smoothing = 0;
};

/// Softmax cross-entropy of logits [C], [N, C] or [N, C, ...]. The target is either integer classes, shaped as the
/// logits without C, or probabilities, shaped as the logits. A class outside 0 to C - 1 is an IndexError.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const ClassLossOptions& options = {});

/// The same for log-probabilities and integer classes.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const ClassLossOptions& options = {});

/// Options of the two binary cross-entropies.
struct BinaryLossOptions {
  Reduction reduction = Reduction::mean;
  Tensor sample_weight = {};
  /// Multiplies the part of the loss that a yes causes. It broadcasts to the target.
  Tensor pos_weight = {};
  /// The share of each target that is spread evenly over yes and no.
  double label_smoothing = 0;
};

/// Targets lie between 0 and 1.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryLossOptions& options = {});

/// The same for probabilities. Each logarithm is held above -100, so that a sure, wrong answer has a finite loss.
Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target, const BinaryLossOptions& options = {});

}  // namespace reel
