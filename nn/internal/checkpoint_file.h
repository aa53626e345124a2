// The part of a checkpoint that every one has: the model, the optimizer and the generators.
#pragma once

#include <reel/nn/internal/stored.h>

namespace reel::nn::detail {

/// The optimizer's parameters that are not the model's.
TensorDict other_parameters(const Layer& model, const optim::Optimizer& optimizer);

// Of several copies of a model, only the leading one writes.

/// Writes a weights file, with the same care as `write_checkpoint`.
void write_weights_checkpoint(const std::string& path, const Layer& model);
/// The names of `more` start with a dot. State that is not finite is a ValueError, which leaves the file as it was.
void write_checkpoint(const std::string& path, const Layer& model, const optim::Optimizer& optimizer,
                      const TensorDict& more);

/// Throws what `restore_checkpoint` would for the wrong model or kind of optimizer.
void expect_checkpoint_fits(const StoredFile& file, Layer& model, const optim::Optimizer& optimizer);
/// An error changes nothing. With `adds_groups`, the optimizer gets the stored groups that it lacks.
LoadReport restore_checkpoint(const StoredFile& file, Layer& model, optim::Optimizer& optimizer,
                              const LoadOptions& options, bool adds_groups = false);

/// A 0-d tensor that keeps a number exactly.
Tensor stored_number(double value);
Tensor stored_number(std::int64_t value);

}  // namespace reel::nn::detail
