// The arguments of a model's build, fit, evaluate and predict.
#pragma once

#include <reel/core/tensor.h>
#include <reel/data/samples.h>
#include <reel/nn/callbacks.h>

#include <cstdint>
#include <initializer_list>
#include <vector>

namespace reel::nn {

/// A model's input: one tensor, or several as `{a, b}`.
class Tensors {
 public:
  Tensors();
  Tensors(const Tensor& only);
  Tensors(std::initializer_list<Tensor> several);
  Tensors(std::vector<Tensor> several);

  const std::vector<Tensor>& list() const { return list_; }

 private:
  std::vector<Tensor> list_;
};

/// Samples that `fit` scores after each epoch: `{x, y}`, or a part of a data set.
struct ValidationData {
  ValidationData();
  ValidationData(Tensors inputs, Tensor targets);
  ValidationData(const data::Samples& samples);

  Tensors x;
  Tensor y;
};

struct FitOptions {
  std::int64_t epochs = 1;
  std::int64_t batch_size = 32;
  bool shuffle = true;                  ///< Draws a new order of the samples for each epoch.
  double validation_split = 0;          ///< Holds out this share of the samples, from the end and before any shuffling.
  ValidationData validation_data = {};  ///< Instead of a split.
  std::vector<CallbackRef> callbacks = {};
  bool verbose = true;  ///< Shows a progress bar on a terminal, and a line for each epoch elsewhere.
};

/// For `evaluate` and `predict`.
struct InferenceOptions {
  std::int64_t batch_size = 128;
};

}  // namespace reel::nn
