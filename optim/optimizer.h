#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>
#include <reel/core/tensor_dict.h>

#include <initializer_list>
#include <vector>

namespace reel::optim {

namespace detail {
class Algorithm;
struct OptimizerState;
}  // namespace detail

/// The tensors to optimise: `model.named_parameters()`, or a plain list, whose names are then its positions.
class Parameters {
 public:
  Parameters(TensorDict named);
  Parameters(const std::vector<Tensor>& tensors);
  Parameters(std::initializer_list<Tensor> tensors);

  const TensorDict& named() const { return named_; }

 private:
  TensorDict named_;
};

/// What all optimizers share. Like a Tensor it is a handle: the copy that `compile` keeps is the same optimizer.
class Optimizer {
 public:
  Optimizer(const Optimizer& other);
  Optimizer& operator=(const Optimizer& other);
  ~Optimizer();

  /// Clears the parameters' gradients.
  void zero_grad();
  /// Updates, in place, each parameter that has a gradient.
  void step();

  /// The learning rate.
  double lr() const;
  void set_lr(double lr);

  /// The parameters, each once.
  TensorDict named_parameters() const;
  /// Replaces the parameters. Those that stay keep their state, even under a new name.
  void set_parameters(const Parameters& parameters);

  /// "lr", and each parameter's state under names such as "0.weight.exp_avg". The state is shared, not copied.
  TensorDict state_dict() const;
  /// Copies in what `state_dict` gave. Any difference in names or shapes is an error that changes nothing.
  void load_state_dict(const TensorDict& state);

 protected:
  Optimizer(std::unique_ptr<detail::Algorithm> algorithm, double lr);

 private:
  std::shared_ptr<detail::OptimizerState> state_;
};

}  // namespace reel::optim
