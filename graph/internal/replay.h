#pragma once

#include <reel/graph/internal/conditions.h>
#include <reel/graph/internal/runner.h>

#include <array>
#include <memory>
#include <vector>

namespace reel::graph::detail {

/// One recording of a captured step.
class Replay {
 public:
  /// The step returns the first `returned` of the program's results. The others are gradients.
  Replay(Conditions conditions, std::shared_ptr<const Plan> plan, std::size_t returned);

  const Plan& plan() const { return runner_.plan(); }

  Verdict check(const std::vector<const Tensor*>& arguments) { return conditions_.check(arguments); }
  /// False, with nothing done, if the arguments share memory in a way that the plan does not allow for.
  bool run(const std::vector<const Tensor*>& arguments, std::vector<Tensor>& results, Workspace& workspace);

 private:
  const Tensor& free_result(std::size_t number);

  Conditions conditions_;
  Runner runner_;
  std::size_t returned_;
  // Two of each, since a caller may still hold the last result when it asks for the next.
  std::vector<std::array<Held, 2>> spares_;
  std::vector<const Tensor*> arguments_;
  std::vector<const Tensor*> results_;
};

}  // namespace reel::graph::detail
