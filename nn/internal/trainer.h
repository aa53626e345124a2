#pragma once

#include <reel/nn/internal/batches.h>
#include <reel/nn/internal/compiled.h>

#include <memory>

namespace reel::nn::detail {

struct FitData {
  std::unique_ptr<Batches> training;
  std::unique_ptr<Batches> validation;  ///< May be null.
};

/// The loop of `fit`: its epochs, callbacks and checkpoints. The model is built, checked and in training mode.
History train(Layer& model, Compiled& compiled, const FitData& data, const FitOptions& options);

}  // namespace reel::nn::detail
