// What an optimizer adds to the bookkeeping in Optimizer: the state of one parameter, and the op that updates it.
#pragma once

#include <reel/core/tensor.h>

#include <memory>
#include <vector>

namespace reel::optim::detail {

/// One tensor that is kept for each parameter. It starts at zero.
struct StateSpec {
  const char* name;
  bool is_counter = false;  ///< One int64, as opposed to a value for each element of the parameter.
};

/// The arguments of one fused update. They are kept from step to step, so that a step only fills in gradients.
class Update {
 public:
  virtual ~Update() = default;

  /// `state` follows the order of `Algorithm::state`.
  virtual void add(const Tensor& parameter, const std::vector<Tensor>& state) = 0;
  /// Where the gradient of the parameter that was added at `position` goes.
  virtual Tensor& gradient(std::size_t position) = 0;
  virtual void run(const Tensor& lr) = 0;
};

class Algorithm {
 public:
  virtual ~Algorithm() = default;

  virtual const char* name() const = 0;
  virtual std::vector<StateSpec> state() const = 0;
  virtual std::unique_ptr<Update> new_update() const = 0;
};

/// A ValueError unless `value` is finite and not negative.
void expect_not_negative(const char* who, const char* option, double value);

}  // namespace reel::optim::detail
