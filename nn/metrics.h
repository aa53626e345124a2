#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>

#include <optional>
#include <string>

namespace reel::nn {

namespace detail {
struct MetricState;
}

/// A figure that is averaged over batches. Like a Tensor it is a handle: the copy that `compile` keeps is the same
/// metric.
class Metric {
 public:
  /// Gives either the values to average, such as one for each sample, or their mean as a tensor with no axes.
  using Function = std::function<Tensor(const Tensor& output, const Tensor& target)>;

  Metric(std::string name, Function function);
  Metric(const Metric& other);
  Metric& operator=(const Metric& other);
  ~Metric();

  /// Its name in logs and in the history.
  const std::string& name() const;

  /// Forgets the batches so far.
  void reset();
  /// Takes in a batch, without waiting for the device.
  void update(const Tensor& output, const Tensor& target);
  /// The mean since the last reset; NaN if there was no batch.
  double result() const;

  /// For the library's own use.
  detail::MetricState& state() const { return *state_; }

 private:
  std::shared_ptr<detail::MetricState> state_;
};

struct AccuracyOptions {
  /// Reads each output as a yes-or-no answer: yes if it is above this.
  std::optional<double> threshold = std::nullopt;
};

/// "accuracy": the share of right answers. The compiled loss tells it whether the output holds classes or yes-or-no
/// answers, and whether as logits. Without that, it takes the output for logits: of classes if axis 1 has several.
class Accuracy : public Metric {
 public:
  explicit Accuracy(const AccuracyOptions& options = {});
};

/// "mae": the mean of |output - target|. The shapes must be equal.
class MeanAbsoluteError : public Metric {
 public:
  MeanAbsoluteError();
};

}  // namespace reel::nn
