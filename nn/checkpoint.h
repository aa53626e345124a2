// Checkpoints for a training loop of one's own. For `fit`, see the Checkpoint callback and FitOptions::resume.
#pragma once

#include <reel/core/tensor_dict.h>
#include <reel/nn/layer.h>
#include <reel/optim/optimizer.h>

#include <string>

namespace reel::nn {

/// Writes the weights and buffers, the optimizer's state and options, the random generators, and any `extra` tensors,
/// such as a step count or a schedule's state. The file is replaced whole, or not at all: state that is not finite is a
/// ValueError.
void save_checkpoint(const std::string& path, const Layer& model, const optim::Optimizer& optimizer,
                     const TensorDict& extra = {});

/// What `load_checkpoint` gives: the `extra` tensors, and what a partial load left out.
struct LoadedCheckpoint {
  TensorDict extra;
  LoadReport report;
};

/// Puts back what `save_checkpoint` or `fit` wrote; an error changes nothing. A partial load leaves an optimizer that
/// does not fit as it is, and reports "optimizer" as unused.
LoadedCheckpoint load_checkpoint(const std::string& path, Layer& model, optim::Optimizer optimizer,
                                 const LoadOptions& options = {});

}  // namespace reel::nn
