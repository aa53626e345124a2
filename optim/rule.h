#pragma once

#include <reel/core/tensor.h>
#include <reel/core/tensor_dict.h>
#include <reel/optim/options.h>

#include <string>

namespace reel::optim {

/// How an optimizer updates one parameter. Derive from it to write an optimizer of your own:
///
///     struct SignSGD : optim::Rule {
///       SignSGD() : Rule("SignSGD") {}
///       Tensor update(Step& step) const override { return step.parameter - step.lr * sign(step.gradient); }
///     };
///     optim::Optimizer optimizer(std::make_shared<SignSGD>(), model.parameters(), {{"lr", 0.01}});
///
/// The optimizer stores the new values, and so takes care of groups, state dicts, skipped steps and capture.
class Rule {
 public:
  /// Half-precision parameters and gradients come as float32. Write to none of these tensors in place.
  struct Step {
    Tensor parameter;
    Tensor gradient;
    Tensor lr;               ///< With no axes.
    const Options& options;  ///< Of the parameter's group, but for "lr".
    TensorDict state;        ///< `set` the new values here.
  };

  virtual ~Rule();

  /// Returns the parameter's new value.
  virtual Tensor update(Step& step) const = 0;
  /// What is kept for a parameter, as it is before the first step; nothing by default.
  virtual TensorDict initial_state(const Tensor& parameter, const Options& options) const;
  /// Throws for options that make no sense.
  virtual void check(const Options& options) const;

  /// The optimizer's name.
  const std::string& name() const { return name_; }
  /// See `declare_static`.
  bool is_static() const { return is_static_; }

 protected:
  explicit Rule(std::string name);

  /// Promises that `update` runs the same ops whenever shapes and options are the same, and does nothing else. `fit`
  /// may then capture it.
  void declare_static() { is_static_ = true; }

 private:
  std::string name_;
  bool is_static_ = false;
};

}  // namespace reel::optim
