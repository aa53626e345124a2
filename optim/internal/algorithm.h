// What an optimizer adds to the bookkeeping in Optimizer: the state of one parameter, and the ops that update it.
#pragma once

#include <reel/core/internal/widening.h>
#include <reel/core/tensor_dict.h>
#include <reel/optim/optimizer.h>
#include <reel/optim/rule.h>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace reel::optim::detail {

using reel::detail::at_least_float32;

/// The arguments of one update of parameters that share a group, a device and a dtype. They are kept from step to step,
/// so that a step only fills in gradients.
class Update {
 public:
  virtual ~Update() = default;

  virtual void add(const Tensor& parameter, const TensorDict& state) = 0;
  /// Where the gradient of the parameter that was added at `position` goes.
  virtual Tensor& gradient(std::size_t position) = 0;
  /// If the step `may_skip`, a rate of NaN says that it does.
  virtual void run(const Tensor& lr, bool may_skip) = 0;
};

/// A method that works on all parameters at once, and evaluates the loss as it sees fit.
class Search {
 public:
  virtual ~Search() = default;

  virtual Tensor step(const std::vector<Tensor>& parameters, const Options& options,
                      const std::function<Tensor()>& closure) = 0;
  virtual void forget() = 0;
  /// Always with the same names.
  virtual TensorDict state_dict(const std::vector<Tensor>& parameters) const = 0;
  /// An error changes nothing.
  virtual void load_state_dict(const std::vector<Tensor>& parameters, const TensorDict& state) = 0;
};

/// It has either updates or a search.
class Algorithm {
 public:
  explicit Algorithm(std::string name) : name_(std::move(name)) {}
  virtual ~Algorithm() = default;

  const std::string& name() const { return name_; }
  virtual bool is_static() const { return true; }
  virtual void check(const Options& options) const = 0;
  /// `parameter` has no history, and is at least float32.
  virtual TensorDict initial_state(const Tensor& /*parameter*/, const Options& /*options*/) const { return {}; }
  virtual std::unique_ptr<Update> new_update(const Options& /*options*/) const { return nullptr; }
  virtual Search* search() { return nullptr; }

 private:
  std::string name_;
};

std::unique_ptr<Algorithm> algorithm_of(std::shared_ptr<const Rule> rule);

/// Sets each group's rate. A group that follows group 0 goes on doing so if their rates stay equal.
void set_rates(Optimizer& optimizer, const std::vector<double>& rates);

}  // namespace reel::optim::detail
