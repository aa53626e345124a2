#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>

#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

namespace reel::nn {

/// What a model's output stands for. It decides which targets `fit` accepts, and how metrics read the output.
enum class OutputKind : std::uint8_t {
  unknown,
  values,               ///< Estimates of the targets themselves.
  class_logits,         ///< A score for each class, along axis 1.
  class_probabilities,  ///< The softmax of those.
  binary_logits,        ///< A score for each yes-or-no answer.
  binary_probabilities  ///< The sigmoid of those.
};

/// Turns a batch's output and target into one number, the mean over the batch. Any such function converts to it, as
/// does one that takes the samples' weights too.
class Loss {
 public:
  /// A loss as a plain function.
  using Function = std::function<Tensor(const Tensor& output, const Tensor& target)>;
  /// The weights are undefined if there are none.
  using WeightedFunction = std::function<Tensor(const Tensor& output, const Tensor& target, const Tensor& weights)>;

  /// See `divisor`.
  using Divisor = std::function<Tensor(const Tensor& target)>;

  /// A function of your own, with what it takes the output for.
  Loss(Function function, OutputKind expects);
  Loss(WeightedFunction function, OutputKind expects);
  template <class F>
    requires(!std::is_base_of_v<Loss, F> && std::is_invocable_r_v<Tensor, F&, const Tensor&, const Tensor&>)
  Loss(F function) : Loss(Function(std::move(function)), OutputKind::unknown) {}
  template <class F>
    requires(!std::is_invocable_v<F&, const Tensor&, const Tensor&> &&
             std::is_invocable_r_v<Tensor, F&, const Tensor&, const Tensor&, const Tensor&>)
  Loss(F function) : Loss(WeightedFunction(std::move(function)), OutputKind::unknown) {}
  Loss(const Loss& other);
  Loss& operator=(const Loss& other);
  ~Loss();

  /// `sample_weight`, [N] or with more of the losses' axes, multiplies each loss before the mean is taken.
  Tensor operator()(const Tensor& output, const Tensor& target, const Tensor& sample_weight = {}) const;

  /// What it takes the output for.
  OutputKind expects() const { return expects_; }
  /// The label that has no loss, and that metrics leave out too.
  std::optional<std::int64_t> ignore_index() const { return ignore_index_; }

  /// What the mean over this batch divides by, such as the number of labels that are not ignored. `fit` and `evaluate`
  /// weigh batches by it. It is undefined if a batch counts by its samples, as it does unless `has_divisor`.
  Tensor divisor(const Tensor& target) const;
  bool has_divisor() const { return static_cast<bool>(divisor_); }
  Loss& set_divisor(Divisor divisor);

  /// Whether it runs the same ops for the same shapes and does nothing else, so that `fit` may capture it. Built-in
  /// losses do; for a function of your own, promise it with `Loss(function).declare_static()`.
  bool is_static() const { return is_static_; }
  Loss& declare_static();

 protected:
  /// For a loss that leaves a label out.
  void set_ignore_index(std::optional<std::int64_t> label) { ignore_index_ = label; }

 private:
  WeightedFunction function_;
  Divisor divisor_;
  OutputKind expects_;
  std::optional<std::int64_t> ignore_index_;
  bool is_static_ = false;
};

/// The mean of (output - target)^2. The shapes must be equal.
class MeanSquaredError : public Loss {
 public:
  MeanSquaredError();
};

/// The mean of |output - target|. The shapes must be equal.
class L1Loss : public Loss {
 public:
  L1Loss();
};

/// Options of Huber.
struct HuberOptions {
  double delta = 1;
};

/// Half the squared error up to `delta`, and a straight line from there. The shapes must be equal.
class Huber : public Loss {
 public:
  explicit Huber(const HuberOptions& options = {});
};

/// Options of CrossEntropy.
struct CrossEntropyOptions {
  /// False for a model that ends in Softmax.
  bool from_logits = true;
  /// [C]. With integer classes, the mean divides by the sum of their weights; if that is 0, so is the loss.
  Tensor class_weight = {};
  /// A label, such as that of padding, that does not count. A batch with no other label has a loss of 0.
  std::optional<std::int64_t> ignore_index = std::nullopt;
  /// The share of each target that is spread evenly over all classes.
  double label_smoothing = 0;
};

/// For one class out of several: an output [N, C, ...] against integer classes [N, ...] or probabilities [N, C, ...].
class CrossEntropy : public Loss {
 public:
  explicit CrossEntropy(const CrossEntropyOptions& options = {});
};

/// Options of BinaryCrossEntropy.
struct BinaryCrossEntropyOptions {
  /// False for a model that ends in Sigmoid.
  bool from_logits = true;
  /// Multiplies the part of the loss that a yes causes. It broadcasts to the target.
  Tensor pos_weight = {};
  /// The share of each target that is spread evenly over yes and no.
  double label_smoothing = 0;
};

/// For yes-or-no answers: an output against a target of the same shape, with values from 0 to 1.
class BinaryCrossEntropy : public Loss {
 public:
  explicit BinaryCrossEntropy(const BinaryCrossEntropyOptions& options = {});
};

/// Options of KLDivergence.
struct KLDivergenceOptions {
  /// False for a model that ends in Softmax.
  bool from_logits = true;
};

/// The Kullback-Leibler divergence between target probabilities [N, C, ...] and those of the output, along axis 1.
class KLDivergence : public Loss {
 public:
  explicit KLDivergence(const KLDivergenceOptions& options = {});
};

}  // namespace reel::nn
