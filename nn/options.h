// The arguments of a model's fit, evaluate, predict and load_weights.
#pragma once

#include <reel/core/tensor.h>
#include <reel/data/batch.h>
#include <reel/data/loader.h>
#include <reel/data/samples.h>
#include <reel/nn/callbacks.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace reel::nn {

using data::Tensors;

/// Samples that `fit` scores after each epoch: `{x, y}`, `{x, y, weights}`, a part of a data set, or a loader.
struct ValidationData {
  ValidationData();
  ValidationData(Tensors inputs, Tensors targets, Tensor sample_weight = {});
  ValidationData(const data::Samples& part);
  ValidationData(const data::DataLoader& batches);
  ValidationData(const ValidationData& other);
  ValidationData& operator=(const ValidationData& other);
  ~ValidationData();

  data::Batch samples;
  std::shared_ptr<const data::DataLoader> loader;
};

/// Options of `Layer::fit`.
struct FitOptions {
  std::int64_t epochs = 1;  ///< In all, counting those before a `resume`.
  std::int64_t batch_size = 32;
  bool shuffle = true;                  ///< Draws a new order of the samples for each epoch.
  double validation_split = 0;          ///< Holds out this share of the samples, from the end and before any shuffling.
  ValidationData validation_data = {};  ///< Instead of a split.

  Tensor sample_weight = {};  ///< [N]. Multiplies each sample's loss, and weighs it in the metrics.
  Tensor class_weight = {};   ///< One for each class, or for no and yes. Multiplies the loss in training only.

  std::int64_t accumulate = 1;                          ///< Batches whose gradients make one update.
  std::optional<double> clip_value = std::nullopt;      ///< The most that an element of a gradient may be in size.
  std::optional<double> clip_norm = std::nullopt;       ///< The most that the gradients' joint norm may be.
  std::optional<DType> mixed_precision = std::nullopt;  ///< bfloat16, or float16 with loss scaling.
  /// Whether steps are recorded once and replayed. By default they are if every part is known to be static.
  std::optional<bool> capture = std::nullopt;

  /// Called in this order.
  std::vector<CallbackRef> callbacks = {};
  /// A checkpoint to go on from. If it is not there yet and a Checkpoint callback will write it, `fit` starts afresh.
  std::string resume = {};
  bool verbose = true;  ///< Shows a progress bar on a terminal, and a line for each epoch elsewhere.
};

/// Options of `Layer::evaluate`.
struct EvaluateOptions {
  std::int64_t batch_size = 128;
  Tensor sample_weight = {};
};

/// Options of `Layer::predict`.
struct PredictOptions {
  std::int64_t batch_size = 128;
};

/// Options of `load_weights`, `load_state_dict` and `load_checkpoint`.
struct LoadOptions {
  /// Loads the tensors whose names and shapes fit, and leaves the others. It is still an error if none fits.
  bool partial = false;
};

/// What a partial load left out.
struct LoadReport {
  LoadReport();
  LoadReport(const LoadReport& other);
  LoadReport& operator=(const LoadReport& other);
  ~LoadReport();

  std::vector<std::string> missing;  ///< The model's tensors that got no values; "head.*" for a layer left unbuilt.
  std::vector<std::string> unused;   ///< The stored tensors that went nowhere.
};

}  // namespace reel::nn
