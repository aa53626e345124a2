// Losses never broadcast: a prediction [N, 1] against a target [N] is a ShapeError.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>

namespace reel {

enum class Reduction : std::uint8_t { mean, sum, none };

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

Tensor mse_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options = {});

/// Softmax cross-entropy of logits [C], [N, C] or [N, C, ...]. The target is either integer classes, shaped as the
/// logits without C, or probabilities, shaped as the logits. A class outside 0 to C - 1 is an IndexError.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const LossOptions& options = {});

/// The same for log-probabilities and integer classes.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const LossOptions& options = {});

/// Targets lie between 0 and 1.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target, const LossOptions& options = {});

/// The same for probabilities. Each logarithm is held above -100, so that a sure, wrong answer has a finite loss.
Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target, const LossOptions& options = {});

}  // namespace reel
