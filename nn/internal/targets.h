// Checks of the targets and weights against what the losses can take.
#pragma once

#include <reel/nn/internal/batches.h>
#include <reel/nn/internal/compiled.h>

#include <vector>

namespace reel::nn::detail {

/// Checks the model's `outputs` for some of the samples, and then all of the samples' targets and weights.
void check_targets(const char* who, const Compiled& compiled, const std::vector<Tensor>& outputs, Batches& batches);

/// An error unless a model with these outputs has classes, and a weight for each.
void check_class_weight(const Compiled& compiled, const std::vector<Tensor>& outputs, const Tensor& class_weight);

}  // namespace reel::nn::detail
