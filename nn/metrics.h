// The metrics for classifiers learn from the compiled loss whether the output holds classes or yes-or-no answers,
// whether as logits, and which label to leave out. Without one, they take it for logits: of classes if axis 1 has
// several.
#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>
#include <reel/core/tensor_dict.h>

#include <cstdint>
#include <optional>
#include <string>

namespace reel::nn {

class Loss;
enum class OutputKind : std::uint8_t;

namespace detail {
class MetricState;
}

/// A figure that is gathered over batches. Like a Tensor it is a handle: the copy that `compile` keeps is the same
/// metric.
class Metric {
 public:
  /// Gives either the values to average, such as one for each sample, or their mean as a tensor with no axes.
  using Function = std::function<Tensor(const Tensor& output, const Tensor& target)>;

  /// A metric of your own.
  Metric(std::string name, Function function);
  Metric(const Metric& other);
  Metric& operator=(const Metric& other);
  ~Metric();

  /// Its name in logs and in the history.
  const std::string& name() const;
  /// Whether more is better; not known for a function of your own.
  std::optional<bool> should_rise() const;

  /// A metric like this one that is not the same, and has seen no batch.
  Metric fresh() const;
  /// Forgets the batches so far.
  void reset();
  /// Takes in a batch, without waiting for the device. A sample counts as often as its weight says.
  void update(const Tensor& output, const Tensor& target, const Tensor& sample_weight = {});
  /// The figure since the last reset; NaN if there was no batch.
  double result() const;

  /// Reads outputs and labels as this loss does. `compile` calls it.
  void adapt_to(const Loss& loss) const;
  /// The same for an output that is known to be of this kind, whatever the loss says.
  void adapt_to(const Loss& loss, OutputKind output) const;

  /// As for a Loss.
  bool is_static() const;
  Metric& declare_static();

  /// A copy of what the batches so far have added up to, on the CPU. Shapes depend on the outputs that it has seen.
  TensorDict state_dict() const;
  /// An error changes nothing.
  void load_state_dict(const TensorDict& state);

 protected:
  explicit Metric(std::shared_ptr<detail::MetricState> state);
  detail::MetricState& state() const { return *state_; }

 private:
  std::shared_ptr<detail::MetricState> state_;
};

/// "mae": the mean of |output - target|. The shapes must be equal.
class MeanAbsoluteError : public Metric {
 public:
  MeanAbsoluteError();
};

/// Options of Accuracy and ConfusionMatrix.
struct AccuracyOptions {
  /// Reads each output as a yes-or-no answer: yes if it is above this.
  std::optional<double> threshold = std::nullopt;
};

/// "accuracy": the share of right answers.
class Accuracy : public Metric {
 public:
  explicit Accuracy(const AccuracyOptions& options = {});
};

/// "top_5_accuracy" and so on: how often the class is among the `k` with the highest scores. Ties go to the first.
class TopKAccuracy : public Metric {
 public:
  explicit TopKAccuracy(std::int64_t k = 5);
};

/// How the classes, or several yes-or-no answers along axis 1, make one figure.
enum class Average : std::uint8_t {
  binary,   ///< That of the answer yes, or of class 1 of two.
  macro,    ///< The mean of their figures.
  micro,    ///< That of their counts, added up.
  weighted  ///< The mean of their figures, each weighted by how often it is the target.
};

/// Options of Precision, Recall and F1Score.
struct AverageOptions {
  /// By default `binary` for one answer or two classes, and otherwise `macro`.
  std::optional<Average> average = std::nullopt;
  /// As for Accuracy.
  std::optional<double> threshold = std::nullopt;
  /// In place of the usual one.
  const char* name = nullptr;
};

/// "precision": the share of the predictions of a class that are right; 0 if there is none.
class Precision : public Metric {
 public:
  explicit Precision(const AverageOptions& options = {});
};

/// "recall": the share of the samples of a class that are found; 0 if there is none.
class Recall : public Metric {
 public:
  explicit Recall(const AverageOptions& options = {});
};

/// "f1": the harmonic mean of precision and recall.
class F1Score : public Metric {
 public:
  explicit F1Score(const AverageOptions& options = {});
};

/// Options of AUC.
struct AUCOptions {
  /// The scores are counted in this many bins, and those in one bin are tied.
  std::int64_t bins = 8192;
};

/// "auc": the area under the ROC curve. For several classes or answers, the mean of each one's against the rest.
class AUC : public Metric {
 public:
  explicit AUC(const AUCOptions& options = {});
};

/// Counts each pair of true and predicted class. Its figure is "balanced_accuracy", the mean recall of the true
/// classes.
class ConfusionMatrix : public Metric {
 public:
  explicit ConfusionMatrix(const AccuracyOptions& options = {});

  /// float64 [true class, predicted class], on the CPU. Yes-or-no answers are the classes 1 and 0.
  Tensor matrix() const;
};

}  // namespace reel::nn
