// The hook through which a library such as reel::distributed adds up gradients across processes.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <utility>
#include <vector>

namespace reel::autograd {

/// What the tape shows of how a loss brings its samples together.
struct LossForm {
  enum class Kind : std::uint8_t {
    mean,  ///< Or the tape does not tell.
    summed,
    divided,   ///< One number is divided by a tensor, as in a mean over the labels that count.
    nonlinear  ///< Such as the root of a mean, or a maximum.
  };

  Kind kind = Kind::mean;
  /// The samples in each call of a model with replicas whose output the loss is made from.
  std::vector<std::int64_t> rows;
};

/// Turns the gradients of one process's part of a batch into those of the whole batch, while backward runs.
/// `autograd::grad` leaves it out.
class Reducer {
 public:
  virtual ~Reducer();

  /// A pass starts that will reach `leaves`. Returns a factor for it, with no axes; or nothing, to stay out of it.
  virtual Tensor begin(const std::vector<Tensor>& leaves, const LossForm& form) = 0;
  /// A leaf's gradient is whole, and laid out as the leaf is. It may be overwritten until `finish` returns.
  virtual void take(const Tensor& leaf, const Tensor& gradient) = 0;
  /// Called after each gradient rule.
  virtual void poll() = 0;
  /// Called before the leaves' hooks, unless the pass throws. Returns leaves that it has not reached, with gradients.
  virtual std::vector<std::pair<Tensor, Tensor>> finish() = 0;

  // Asked by those who use the gradients of `parameters`.

  /// Throws if an update would leave the processes' copies different. `state` is the optimizer's, and may be left out
  /// once it has been compared, as the result says.
  virtual bool check_update(const std::vector<Tensor>& parameters, const std::vector<Tensor>& state) = 0;
  /// The whole batch's loss, given the loss of the latest pass.
  virtual Tensor whole_loss(const std::vector<Tensor>& parameters, const Tensor& loss) = 0;
  /// A weight for a batch that is the same in all processes, given this one's. It has no axes, and is on the CPU.
  virtual Tensor common_weight(const std::vector<Tensor>& parameters, const Tensor& weight) = 0;
};

/// The process's one reducer, which stays the caller's; null if there is none.
Reducer* reducer();
void set_reducer(Reducer* reducer);

/// Whether a reducer has taken part in a pass that reached the leaf, since its gradient was last cleared.
bool has_met_reducer(const Tensor& leaf);

}  // namespace reel::autograd
