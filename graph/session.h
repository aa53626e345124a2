#pragma once

#include <reel/graph/graph.h>

#include <string>
#include <vector>

namespace reel::graph {

namespace detail {
class SessionState;
}

/// Options of Session.
struct SessionOptions {
  Device device = {};
  int max_plans = 16;    ///< How many are kept; the one that was used longest ago goes first.
  bool optimize = true;  ///< False runs the very kernels that eager code would.
};

/// Runs a graph. The first call with inputs of new shapes makes a plan for them, which later calls replay.
/// Any number of threads may call `run` at once. Copies share their plans.
class Session {
 public:
  explicit Session(const Graph& graph, const SessionOptions& options = {});
  Session(const Session& other);
  Session& operator=(const Session& other);
  ~Session();

  /// The graph's, in its order.
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  std::vector<std::string> input_names() const;
  std::vector<std::string> output_names() const;
  /// Where it runs.
  Device device() const;
  /// Whether a run may write to the tensor that is given for this one of `inputs()`.
  bool writes_to_input(std::size_t index) const;

  /// The outputs, contiguous and on the session's device. Inputs are moved there if need be.
  TensorDict run(const TensorDict& inputs) const;
  /// Writes them into the caller's tensors, such as those of an earlier call. If they are contiguous, on the session's
  /// device and apart from the inputs, this allocates nothing once the thread has run the plan.
  void run(const TensorDict& inputs, const TensorDict& outputs) const;
  /// The same without names: there is a tensor for each of `inputs()` and of `outputs()`, in their order.
  void run_in_order(const Tensor* const* inputs, const Tensor* const* outputs) const;

  /// The kernels that run for inputs like these, one to a line, and the memory that they work in.
  std::string explain(const TensorDict& inputs) const;
  /// How many plans have been made so far.
  std::int64_t plans_made() const;

 private:
  std::shared_ptr<detail::SessionState> state_;
};

}  // namespace reel::graph
