#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>
#include <reel/core/tensor_dict.h>
#include <reel/optim/options.h>

#include <initializer_list>
#include <string>
#include <vector>

namespace reel::optim {

class Rule;

namespace detail {
class Algorithm;
struct Arrangement;
struct OptimizerState;
}  // namespace detail

/// The tensors to optimise: `model.named_parameters()`, or a plain list, whose names are then its positions.
class Parameters {
 public:
  Parameters(TensorDict named);
  Parameters(const std::vector<Tensor>& tensors);
  Parameters(std::initializer_list<Tensor> tensors);

  /// The tensors by name.
  const TensorDict& named() const { return named_; }

 private:
  TensorDict named_;
};

/// What all optimizers share. Like a Tensor it is a handle: the copy that `compile` keeps is the same optimizer.
class Optimizer {
 public:
  /// An optimizer of your own: see Rule. The options need an "lr".
  Optimizer(std::shared_ptr<const Rule> rule, const Options& options);
  Optimizer(std::shared_ptr<const Rule> rule, const Parameters& parameters, const Options& options);
  Optimizer(const Optimizer& other);
  Optimizer& operator=(const Optimizer& other);
  ~Optimizer();

  /// Such as "Adam".
  const std::string& name() const;
  /// Whether both handles refer to one optimizer.
  bool is_same(const Optimizer& other) const;
  /// Whether `step` may be captured without being asked: true of all built-in optimizers but LBFGS.
  bool is_static() const;
  /// Whether it evaluates the loss itself, and so works only through `step(closure)`.
  bool needs_closure() const;

  /// Clears the parameters' gradients.
  void zero_grad();
  /// Updates, in place, each parameter that has a gradient.
  void step();
  /// Calls `closure`, which clears the gradients, runs backward and returns the loss, and then steps. LBFGS calls it
  /// many times. Returns the first loss.
  Tensor step(const std::function<Tensor()>& closure);
  /// A step that changes nothing if `skip`, one bool, is true. It does not wait for the device.
  void step_unless(const Tensor& skip);

  /// The parameters, each once.
  TensorDict named_parameters() const;
  /// Replaces the parameters. Those that stay keep their state and group, even under a new name.
  void set_parameters(const Parameters& parameters);

  /// Gives some parameters options of their own: `add_group(biases, {{"weight_decay", 0}})`. Those that the optimizer
  /// lacks are added. For its other options, a group follows group 0, which has all other parameters. Returns its
  /// number.
  int add_group(const Parameters& parameters, const Options& options);
  /// How many groups there are, group 0 included.
  int group_count() const;

  /// The learning rate. Setting it does not make a captured step record anew, as setting another option does.
  double lr(int group = 0) const;
  void set_lr(double lr, int group = 0);
  /// All options, "lr" among them, under the names that they have in the optimizer's own struct.
  Options options(int group = 0) const;
  /// Changes one of them.
  void set_option(const std::string& name, double value, int group = 0);

  /// "lr", "lr.1" for group 1 and so on, and each parameter's state under names such as "0.weight.exp_avg". The state
  /// is shared, not copied.
  TensorDict state_dict() const;
  /// Copies in what `state_dict` gave. Any difference in names or shapes is an error that changes nothing.
  void load_state_dict(const TensorDict& state);

 protected:
  Optimizer(std::unique_ptr<detail::Algorithm> algorithm, const Options& options);

 private:
  friend struct detail::Arrangement;

  std::shared_ptr<detail::OptimizerState> state_;
};

}  // namespace reel::optim
