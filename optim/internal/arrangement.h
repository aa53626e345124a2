#pragma once

#include <reel/optim/optimizer.h>

#include <string>
#include <vector>

namespace reel::optim::detail {

/// What an optimizer's state dict leaves out: its options, and which parameter is in which group.
struct Arrangement {
  struct Member {
    std::string name;
    Tensor parameter;
    int group = 0;
  };

  std::vector<Options> groups;  ///< The options that each has of its own.
  std::vector<Member> members;  ///< The optimizer's present parameters, in their order, and then any new ones.

  static Arrangement of(const Optimizer& optimizer);
  /// Whether it may remember earlier steps. Unlike `state_dict`, this makes no state.
  static bool has_state(const Optimizer& optimizer);
  /// Gives the optimizer this arrangement, and a state that goes with it. An error changes nothing.
  void restore(Optimizer& optimizer, const TensorDict& state) const;
};

}  // namespace reel::optim::detail
