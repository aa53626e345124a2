// The part of a checkpoint that every one has: the model, the optimizer and the generators.
#pragma once

#include <reel/nn/internal/stored.h>

namespace reel::nn::detail {

/// The names of `more` start with a dot.
void write_checkpoint(const std::string& path, const Layer& model, const optim::Optimizer& optimizer,
                      const TensorDict& more);

/// Throws what `restore_checkpoint` would for the wrong model or kind of optimizer.
void expect_checkpoint_fits(const StoredFile& file, Layer& model, const optim::Optimizer& optimizer);
/// An error changes nothing.
LoadReport restore_checkpoint(const StoredFile& file, Layer& model, optim::Optimizer& optimizer,
                              const LoadOptions& options);

/// A 0-d tensor that keeps a number exactly.
Tensor stored_number(double value);
Tensor stored_number(std::int64_t value);

}  // namespace reel::nn::detail
