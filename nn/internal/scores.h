#pragma once

#include <reel/nn/internal/batches.h>
#include <reel/nn/internal/compiled.h>
#include <reel/nn/internal/metric_state.h>

#include <vector>

namespace reel::nn::detail {

/// The means of the loss and the metrics over one pass through the samples. Making one resets the metrics.
class Scores {
 public:
  explicit Scores(Compiled& compiled);

  void add(const Tensor& loss, const Tensor& output, const Batch& batch);
  /// Waits for the device.
  Logs logs() const;

 private:
  std::vector<Metric>& metrics_;
  RunningMean loss_;
};

/// The scores of a model in evaluation mode.
Logs score(Layer& model, Compiled& compiled, const Batches& batches);

/// Checks all targets against what the loss can take, given the model's output for some of the samples.
void check_targets(const char* who, const Loss& loss, const Tensor& output, const Tensor& targets);

}  // namespace reel::nn::detail
