#pragma once

#include <reel/optim/optimizer.h>

namespace reel::optim {

namespace detail {
struct AccumulatorState;
}

/// Makes one gradient out of several batches, which may differ in size. It is a handle, and both calls can be captured.
///
///     optimizer.zero_grad();
///     for (const auto& [x, y] : batches) accumulator.backward(mse_loss(model(x), y), x.size(0));
///     accumulator.average();
///     optimizer.step();
class GradientAccumulator {
 public:
  explicit GradientAccumulator(const Optimizer& optimizer);
  GradientAccumulator(const GradientAccumulator& other);
  GradientAccumulator& operator=(const GradientAccumulator& other);
  ~GradientAccumulator();

  /// Adds `weight` times the gradient of `loss` to the parameters' gradients.
  void backward(const Tensor& loss, double weight = 1);
  /// Divides the gradients by the sum of the weights, which then starts again from zero.
  void average();

  /// "weight", and the gradients so far under names such as "0.weight.grad".
  TensorDict state_dict() const;
  /// An error changes nothing.
  void load_state_dict(const TensorDict& state);

 private:
  std::shared_ptr<detail::AccumulatorState> state_;
};

}  // namespace reel::optim
