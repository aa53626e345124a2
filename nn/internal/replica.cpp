#include <reel/nn/internal/replica.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/random.h>
#include <reel/core/ops/reductions.h>

#include <cmath>
#include <utility>

namespace reel::nn::detail {
namespace {

std::vector<Tensor> generators_for(Device device) {
  std::vector<Tensor> generators{generator_state()};
  if (!device.is_cpu() && !device.is_meta()) generators.push_back(generator_state(device));
  return generators;
}

// A layer that was built during a call would get other weights in each copy.
std::vector<Tensor> parameters_of(const LayerState& state) {
  if (!state.initialized) {
    fail<ValueError>("a model that several processes train must be built before it is called, but ",
                     state.name.empty() ? "this one" : message("its layer '", state.name, "'"),
                     " is not; call build(input shape)");
  }
  std::vector<Tensor> parameters;
  parameters.reserve(state.parameters.size());
  for (const auto& [name, parameter] : state.parameters) parameters.push_back(parameter);
  for (const Child& child : state.children) {
    const std::vector<Tensor> inner = parameters_of(child.layer->layer_state());
    parameters.insert(parameters.end(), inner.begin(), inner.end());
  }
  return parameters;
}

// Tells different samples apart, but not the same ones as different processors round them.
double size_of_values(const Batch& batch) {
  double total = 0;
  for (const Tensor& x : batch.x.list()) total += sum(abs(x.to(Device()).to(float64))).item<double>();
  return total;
}

}  // namespace

OwnDraws::OwnDraws(const Replicas& replicas, Device device) : shift_(std::int64_t{replicas.index()} << 40) {
  if (shift_ == 0) return;
  for (const Tensor& generator : generators_for(device)) seeds_.push_back(generator.select(0, 0) += shift_);
}

OwnDraws::~OwnDraws() {
  try {
    for (const Tensor& seed : seeds_) seed -= shift_;
  } catch (const Error& error) {
    logging::warn(error.what());
  }
}

std::unique_ptr<OwnDraws> announce_call(const Layer& layer, Borrowed<Tensor> inputs) {
  const LayerState& part = *replicated_part(layer);
  const std::vector<Tensor> parameters = parameters_of(part);
  if (inputs.size() == 0 || !inputs[0].defined() || inputs[0].device().is_meta()) return {};
  if (is_grad_enabled()) part.replicas->will_call(parameters, inputs[0].ndim() > 0 ? inputs[0].size(0) : 1);
  return std::make_unique<OwnDraws>(*part.replicas, inputs[0].device());
}

void take_own_part(Replicas& replicas, const char* who, Batches& batches) {
  const auto agree = [&replicas](const Tensor& key) { replicas.broadcast("starts a pass through a loader", {key}); };
  batches.keep_to({replicas.index(), replicas.count(), agree});
  const std::string occasion = message("is in ", who, " with ", batches.samples(), " samples in batches of ",
                                       batches.batch_size(), batches.shuffles() ? ", shuffled" : "");
  const double own = batches.samples() > 0 ? size_of_values(batches.example()) : 0;
  const double mean = replicas.sum(occasion, std::vector{own})[0] / replicas.count();
  if (replicas.sum(occasion, std::vector{std::abs(own - mean) > 1e-5 * mean ? 1.0 : 0.0})[0] != 0) {
    fail<ValueError>(who, ": the processes were given different samples\n  give each of them all the samples, in the ",
                     "same order; each then takes its part of every batch");
  }
}

void follow_leader(Replicas& replicas, const std::string& occasion, const Layer& model, std::vector<Tensor> more) {
  for (const auto& [name, buffer] : model.named_buffers()) more.push_back(buffer);
  for (const Tensor& generator : generators_for(model.device())) more.push_back(generator);
  replicas.broadcast(occasion, more);
}

void add_up(Replicas& replicas, Scores& scores) {
  scores.load_state_dict(replicas.sum("adds up the losses and metrics", scores.state_dict()));
}

ReplicaStep::ReplicaStep(Replicas& replicas, const Layer& model, const Compiled& compiled, std::int64_t unit)
    : replicas_(replicas), model_(model), compiled_(compiled), unit_(unit) {}

void ReplicaStep::look_at(const std::deque<Batch>& batches) {
  const std::size_t objectives = compiled_.objectives.size();
  std::vector<double> own;  // what each loss of each batch divides by
  for (const Batch& batch : batches) {
    for (std::size_t i = 0; i < objectives; ++i) {
      const Tensor divisor = batch.size() > 0 ? compiled_.objectives[i].loss.divisor(batch.y.list()[i]) : Tensor();
      own.push_back(divisor.defined() ? divisor.item<double>() : static_cast<double>(batch.size()));
    }
  }
  const std::vector<double> of_batch = replicas_.sum("starts an update in fit", own);
  std::vector<double> of_update(objectives);
  for (std::size_t at = 0; at < own.size(); ++at) of_update[at % objectives] += of_batch[at];
  // Hooks must see gradients of the size that an accumulator gives. Such steps are never captured.
  excess_ = unit_ != 0 && has_hooks(model_) ? of_update[0] / static_cast<double>(unit_) : 1;

  coming_.assign(batches.size(), std::vector<double>(2 * objectives));
  for (std::size_t at = 0; at < own.size(); ++at) {
    if (own[at] == 0) continue;
    const std::size_t i = at % objectives;
    const double weighted = own[at] * compiled_.objectives[i].weight;
    coming_[at / objectives][i] = excess_ * weighted / of_update[i];
    coming_[at / objectives][objectives + i] = weighted / of_batch[at];
  }
  const Device device = batches.front().x.list().front().device();
  if (!shares_.defined() || shares_.device() != device) {
    shares_ = zeros({2, objectives}, {.dtype = Totals::dtype_on(device), .device = device});
  }
}

void ReplicaStep::start_batch() {
  expect_built(model_, "fit");
  shares_.copy_(tensor(coming_.front()).reshape(shares_.shape()).to(shares_.dtype()).to(shares_.device()));
  coming_.pop_front();
}

Tensor ReplicaStep::term(const BatchLoss& loss, int row) const {
  Tensor total;
  for (std::int64_t i = 0; i < std::ssize(loss.parts); ++i) {
    const Tensor part = loss.parts[i].to(shares_.dtype()) * shares_.select(0, row).select(0, i);
    total = total.defined() ? total + part : part;
  }
  return total;
}

void ReplicaStep::backward(const Tensor& term, bool starts_update, bool ends_update) {
  using Summing = Replicas::Summing;
  std::vector<Tensor> parameters;
  for (const auto& [name, parameter] : compiled_.optimizer.named_parameters()) parameters.push_back(parameter);
  // A hook must see each batch's whole gradient. Otherwise one sum serves all the batches of an update.
  const bool sums_each = (starts_update && ends_update) || has_hooks(model_);
  replicas_.backward(term, parameters,
                     sums_each     ? Summing::this_pass
                     : ends_update ? Summing::all_passes
                                   : Summing::nothing);
}

void ReplicaStep::average() const {
  if (excess_ == 1) return;
  for (const auto& [name, parameter] : compiled_.optimizer.named_parameters()) {
    if (const Tensor gradient = parameter.grad(); gradient.defined()) gradient /= excess_;
  }
}

Tensor ReplicaStep::whole_loss(const Tensor& term) {
  const std::vector<double> own{term.defined() ? term.item<double>() : 0};
  return full({}, replicas_.sum("ends a batch in fit", own)[0], {.dtype = shares_.dtype(), .device = shares_.device()});
}

}  // namespace reel::nn::detail
