#include <reel/nn/internal/checkpoint_file.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/generator.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/random.h>
#include <reel/core/ops/reductions.h>
#include <reel/io/internal/input_file.h>
#include <reel/nn/internal/compiled.h>
#include <reel/nn/internal/layer_state.h>
#include <reel/nn/internal/replica.h>
#include <reel/optim/internal/arrangement.h>
#include <reel/optim/internal/checks.h>

#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>

namespace reel::nn::detail {
namespace {

using optim::detail::Arrangement;

constexpr const char* kOptimizerKey = "reel.optimizer";
constexpr const char* kOptimizerState = ".optimizer.state.";
constexpr const char* kOptimizerOptions = ".optimizer.options.";
constexpr const char* kOptimizerGroups = ".optimizer.groups.";
constexpr const char* kOtherParameters = ".optimizer.parameters.";
constexpr const char* kCpuGenerator = ".generator.cpu";
constexpr const char* kDeviceGenerator = ".generator.device";
constexpr const char* kPrivateDraws = ".generator.private";  // on the model's device, if it has replicas

void expect_finite(const std::string& path, const TensorDict& tensors, bool may_be_infinite = false) {
  for (const auto& [name, tensor] : tensors) {
    if (!is_floating(tensor.dtype())) continue;
    const Tensor values = tensor.detach();
    if (!any(may_be_infinite ? isnan(values) : ~isfinite(values)).item<bool>()) continue;
    fail<ValueError>("the checkpoint '", path, "' was left as it was, since '", name, "' holds NaN or infinity\n  ",
                     "a gradient may not be finite even if the loss is, as with the square root of 0");
  }
}

// A buffer such as a mask may well hold infinities.
TensorDict finite_weights(const std::string& path, const Layer& model) {
  TensorDict weights = weights_of(model);
  expect_finite(path, built_parameters(model));
  expect_finite(path, weights, /*may_be_infinite=*/true);
  return weights;
}

void add_arrangement(const Arrangement& arrangement, TensorDict& tensors) {
  for (std::size_t group = 0; group < arrangement.groups.size(); ++group) {
    for (const auto& [name, value] : arrangement.groups[group]) {
      tensors.set(message(kOptimizerOptions, group, ".", name), stored_number(value));
    }
  }
  for (std::int64_t place = 0; place < std::ssize(arrangement.members); ++place) {
    const Arrangement::Member& member = arrangement.members[place];
    if (member.group != 0) tensors.set(kOptimizerGroups + member.name, tensor({std::int64_t{member.group}, place}));
  }
}

Arrangement stored_arrangement(const TensorDict& tensors, const Layer& model, const optim::Optimizer& optimizer,
                               bool adds_groups) {
  int groups = 1;
  while (tensors.contains(message(kOptimizerState, "lr.", groups))) ++groups;
  if (groups < optimizer.group_count() || (groups > optimizer.group_count() && !adds_groups)) {
    fail<ValueError>("the checkpoint's optimizer has ", groups, groups == 1 ? " group" : " groups",
                     ", but this one has ", optimizer.group_count());
  }
  Arrangement arrangement = Arrangement::of(optimizer);
  arrangement.groups.resize(1);
  arrangement.groups.resize(groups);
  for (int group = 0; group < groups; ++group) {
    for (const auto& [name, value] : under(message(kOptimizerOptions, group, "."), tensors)) {
      arrangement.groups[group].set(name, value.item<double>());
    }
  }

  std::unordered_map<std::string, Arrangement::Member*> present;
  for (Arrangement::Member& member : arrangement.members) {
    member.group = 0;
    present.emplace(member.name, &member);
  }
  const TensorDict of_model = built_parameters(model);
  std::multimap<std::int64_t, Arrangement::Member> added;  // by their places
  for (const auto& [name, stored] : under(kOptimizerGroups, tensors)) {
    const std::vector<std::int64_t> entry = stored.to_vector<std::int64_t>();
    if (entry.size() != 2 || entry[0] < 1 || entry[0] >= groups) {
      fail<ValueError>("'", kOptimizerGroups, name, "' is damaged");
    }
    const auto group = static_cast<int>(entry[0]);
    if (const auto found = present.find(name); found != present.end()) {
      found->second->group = group;
    } else if (adds_groups && of_model.contains(name)) {
      added.insert({entry[1], {name, of_model.at(name), group}});
    } else {
      fail<ValueError>("the checkpoint's optimizer has the parameter ", io::excerpt(name), ", but this one does not; ",
                       "add it before loading");
    }
  }
  for (const auto& [place, member] : added) arrangement.members.push_back(member);
  return arrangement;
}

void expect_same_kind(const StoredFile& file, const optim::Optimizer& optimizer) {
  const auto stored = file.metadata.find(kOptimizerKey);
  const std::string name = stored != file.metadata.end() ? stored->second : "";
  if (name != optimizer.name()) {
    fail<ValueError>("the checkpoint's optimizer is ", io::excerpt(name), ", but this one is '", optimizer.name(), "'");
  }
}

void restore_optimizer(const StoredFile& file, const Layer& model, optim::Optimizer& optimizer, bool adds_groups) {
  expect_same_kind(file, optimizer);
  const Arrangement arrangement = stored_arrangement(file.tensors, model, optimizer, adds_groups);
  const TensorDict others = other_parameters(model, optimizer);
  const TensorDict values = optim::detail::stored_like("the optimizer's parameters outside the model", others,
                                                       under(kOtherParameters, file.tensors));
  arrangement.restore(optimizer, under(kOptimizerState, file.tensors));
  const NoGrad no_grad;
  for (const auto& [name, parameter] : others) parameter.copy_(values.at(name));
}

const Tensor& stored_generator(const StoredFile& file, const char* name) {
  const Tensor& state = file.tensors.at(name);
  if (state.dtype() != int64 || state.shape() != Shape{2}) fail<ValueError>("'", name, "' is not a generator's state");
  return state;
}

}  // namespace

Tensor stored_number(double value) { return full({}, value, {.dtype = float64}); }
Tensor stored_number(std::int64_t value) { return full({}, value, {.dtype = int64}); }

TensorDict other_parameters(const Layer& model, const optim::Optimizer& optimizer) {
  std::unordered_set<const void*> own;
  for (const auto& [name, tensor] : tensors_of(model)) own.insert(&tensor.impl());
  TensorDict others;
  for (const auto& [name, parameter] : optimizer.named_parameters()) {
    if (!own.contains(&parameter.impl())) others.set(name, parameter.detach());
  }
  return others;
}

void write_weights_checkpoint(const std::string& path, const Layer& model) {
  if (!is_leading(model)) return;
  io::save_safetensors(path, finite_weights(path, model), {{kWeightsFormat.key, kWeightsFormat.version}});
}

void write_checkpoint(const std::string& path, const Layer& model, const optim::Optimizer& optimizer,
                      const TensorDict& more) {
  update_optimizer(model);  // which names any parameters that add_group has brought
  if (!is_leading(model)) return;
  TensorDict tensors = finite_weights(path, model);
  const auto add_finite = [&](const char* prefix, const TensorDict& part) {
    expect_finite(path, part);
    add_under(prefix, part, tensors);
  };
  add_finite(kOptimizerState, optimizer.state_dict());
  add_finite(kOtherParameters, other_parameters(model, optimizer));
  add_arrangement(Arrangement::of(optimizer), tensors);
  tensors.set(kCpuGenerator, reel::detail::DrawMark().state());  // other threads may be drawing
  if (!model.device().is_cpu()) tensors.set(kDeviceGenerator, generator_state(model.device()));
  if (replicas_of(model) != nullptr) tensors.set(kPrivateDraws, private_draws(model.device()));
  add_under("", more, tensors);
  io::save_safetensors(path, tensors,
                       {{kCheckpointFormat.key, kCheckpointFormat.version}, {kOptimizerKey, optimizer.name()}});
}

void expect_checkpoint_fits(const StoredFile& file, Layer& model, const optim::Optimizer& optimizer) {
  const PendingWeights never_applied(model, weights_in(file.tensors), {});
  expect_same_kind(file, optimizer);
}

LoadReport restore_checkpoint(const StoredFile& file, Layer& model, optim::Optimizer& optimizer,
                              const LoadOptions& options, bool adds_groups) {
  const Tensor& cpu_generator = stored_generator(file, kCpuGenerator);
  const bool has_device = !model.device().is_cpu() && file.tensors.contains(kDeviceGenerator);
  const Tensor device_generator = has_device ? stored_generator(file, kDeviceGenerator).to(model.device()) : Tensor();
  const Tensor draws = file.tensors.contains(kPrivateDraws) ? file.tensors.at(kPrivateDraws) : Tensor();
  if (draws.defined() && (draws.dtype() != int64 || draws.ndim() != 0))
    fail<ValueError>("'", kPrivateDraws, "' is damaged");

  std::optional<PendingWeights> weights(std::in_place, model, weights_in(file.tensors), options);
  LoadReport report = weights->report();
  try {
    update_optimizer(model);  // with the layers that were built just now
    restore_optimizer(file, model, optimizer, adds_groups);
  } catch (const Error&) {
    if (!options.partial) {
      weights.reset();
      update_optimizer(model);
      throw;
    }
    report.unused.emplace_back("optimizer");
  }
  weights->apply();
  generator_state().copy_(cpu_generator);
  if (has_device) generator_state(model.device()).copy_(device_generator);
  if (draws.defined()) private_draws(model.device()).copy_(draws.to(model.device()));
  return report;
}

}  // namespace reel::nn::detail
