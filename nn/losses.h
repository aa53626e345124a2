#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>

#include <cstdint>
#include <type_traits>
#include <utility>

namespace reel::nn {

/// What a model's output stands for. It decides which targets `fit` accepts, and how Accuracy reads the output.
enum class OutputKind : std::uint8_t {
  unknown,
  values,               ///< Estimates of the targets themselves.
  class_logits,         ///< A score for each class, along axis 1.
  class_probabilities,  ///< The softmax of those.
  binary_logits,        ///< A score for each yes-or-no answer.
  binary_probabilities  ///< The sigmoid of those.
};

/// Turns a batch's output and target into one number, the mean over the batch. Any such function converts to it.
class Loss {
 public:
  using Function = std::function<Tensor(const Tensor& output, const Tensor& target)>;

  Loss(Function function, OutputKind expects);
  template <class F>
    requires(!std::is_base_of_v<Loss, F> && std::is_invocable_r_v<Tensor, F&, const Tensor&, const Tensor&>)
  Loss(F function) : Loss(Function(std::move(function)), OutputKind::unknown) {}

  Tensor operator()(const Tensor& output, const Tensor& target) const;
  OutputKind expects() const { return expects_; }

 private:
  Function function_;
  OutputKind expects_;
};

/// The mean of (output - target)^2. The shapes must be equal.
class MeanSquaredError : public Loss {
 public:
  MeanSquaredError();
};

struct CrossEntropyOptions {
  /// False for a model that ends in Softmax or Sigmoid.
  bool from_logits = true;
};

/// For one class out of several: an output [N, C, ...] against integer classes [N, ...] or probabilities [N, C, ...].
class CrossEntropy : public Loss {
 public:
  explicit CrossEntropy(const CrossEntropyOptions& options = {});
};

/// For yes-or-no answers: an output against a target of the same shape, with values from 0 to 1.
class BinaryCrossEntropy : public Loss {
 public:
  explicit BinaryCrossEntropy(const CrossEntropyOptions& options = {});
};

}  // namespace reel::nn
