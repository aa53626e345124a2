#pragma once

#include <reel/nn/internal/batches.h>
#include <reel/nn/internal/compiled.h>
#include <reel/nn/internal/metric_state.h>

#include <vector>

namespace reel::nn::detail {

/// A batch's loss, and each objective's part in it, without its weight.
struct BatchLoss {
  Tensor total;
  std::vector<Tensor> parts;
  std::vector<Tensor> divisors;  ///< Of the parts; see Loss::divisor.
};

/// `outputs` are in the objectives' order.
BatchLoss loss_of(const Compiled& compiled, const std::vector<Tensor>& outputs, const Batch& batch,
                  const Tensor& class_weight = {});

/// The losses and the metrics over one pass through the samples. Making one resets the metrics.
class Scores {
 public:
  Scores(Compiled& compiled, std::vector<OutputKind> kinds);

  void reset();
  /// Can be captured.
  void add(const BatchLoss& loss, const std::vector<Tensor>& outputs, const Batch& batch);
  /// Waits for the device.
  Logs logs() const;

  TensorDict state_dict() const;
  void load_state_dict(const TensorDict& state);

 private:
  template <class Self, class Visit>
  static void for_each_figure(Self& self, const Visit& visit);

  Compiled& compiled_;
  std::vector<OutputKind> kinds_;
  std::vector<RunningMean> parts_;
};

/// The scores of a model in evaluation mode. With a `who`, it checks the targets too.
Logs score(Layer& model, Compiled& compiled, Batches& batches, const char* who = nullptr);

}  // namespace reel::nn::detail
