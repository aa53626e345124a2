#pragma once

#include <reel/core/internal/autocast.h>
#include <reel/graph/internal/conditions.h>
#include <reel/graph/internal/runner.h>

#include <array>
#include <memory>
#include <vector>

namespace reel::graph::detail {

/// One recording of a captured step.
class Replay {
 public:
  /// How the step was called.
  struct Entry {
    explicit Entry(const std::vector<Tensor>& arguments);

    std::vector<Form> forms;
    bool grad_enabled;
    std::optional<DType> autocast = reel::detail::autocast_mode;
  };

  /// The step returns the first `returned` of the program's results. The others are gradients.
  Replay(Entry entry, Conditions conditions, std::shared_ptr<const Plan> plan, std::size_t returned);

  const Plan& plan() const { return runner_.plan(); }

  Verdict check(const std::vector<const Tensor*>& arguments);
  /// False, with nothing done, if the arguments share memory in a way that the plan does not allow for.
  bool run(const std::vector<const Tensor*>& arguments, std::vector<Tensor>& results, Workspace& workspace);

 private:
  const Tensor& free_result(std::size_t number);

  Entry entry_;
  Conditions conditions_;
  Runner runner_;
  std::size_t returned_;
  // Two of each, since a caller may still hold the last result when it asks for the next.
  std::vector<std::array<Tensor, 2>> spares_;
  std::vector<const Tensor*> arguments_;
  std::vector<const Tensor*> results_;
};

}  // namespace reel::graph::detail
