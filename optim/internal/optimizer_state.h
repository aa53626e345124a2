// What an Optimizer points to, and the steps that keep its parts in agreement.
#pragma once

#include <reel/core/setting.h>
#include <reel/optim/internal/algorithm.h>

#include <memory>
#include <string>
#include <vector>

namespace reel::optim::detail {

struct Tracked {
  std::string name;
  Tensor parameter;
  int group = 0;

  TensorDict state = {};
  bool state_fits_options = false;
  Device device = {};  // what the state was made for
  DType dtype = float32;

  Tensor* gradient = nullptr;  // its place in the plan; none if it had no gradient
};

struct Group {
  Options own;  // for group 0, all of them
  Setting lr;   // its own, or else group 0's
  std::vector<Tensor> lr_on_devices = {};
};

/// The parameters of one group, device and dtype, which are updated together.
struct Bucket {
  Tensor lr;
  std::unique_ptr<Update> update;
  std::vector<Tracked*> members = {};
};

struct OptimizerState {
  std::unique_ptr<Algorithm> algorithm;
  std::vector<Group> groups;
  std::vector<Tracked> tracked;
  std::vector<Bucket> plan;
  Setting revision;                // so that a captured step notices other parameters, groups or options
  bool is_state_compared = false;  // with that of other processes
};

inline bool has_moved(const Tracked& tracked) {
  return tracked.parameter.device() != tracked.device || tracked.parameter.dtype() != tracked.dtype;
}

void expect_parameters(const OptimizerState& self);
Options overlaid(Options options, const Options& own);
Options options_of(const OptimizerState& self, int group);
void check_options(const OptimizerState& self, const Options& options);
void expect_option(const OptimizerState& self, const std::string& name);
std::vector<Tensor> parameters_of(const OptimizerState& self);

/// Has the next step sort the parameters into buckets again.
void drop_plan(OptimizerState& self);
/// After a change of options or groups: also has captured steps record anew.
void revise(OptimizerState& self);
/// Copies a learning rate to the tensors that the updates read.
void publish_rate(Group& group, double lr);
void publish_rates(OptimizerState& self);
/// Makes a parameter's state, or brings it to the present options, device and dtype.
void prepare_state(const OptimizerState& self, Tracked& tracked);

}  // namespace reel::optim::detail
