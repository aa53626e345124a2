#include <reel/nn/internal/replica.h>

#include <reel/autograd/internal/loss_form.h>
#include <reel/autograd/internal/reduction.h>
#include <reel/core/grad_mode.h>
#include <reel/core/internal/clean_up.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/recording.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/random.h>
#include <reel/core/ops/reductions.h>
#include <reel/optim/internal/arrangement.h>

#include <cmath>
#include <map>
#include <mutex>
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

std::int64_t rows_of(const Tensor& input) { return input.ndim() > 0 ? input.size(0) : 1; }

}  // namespace

OwnDraws::OwnDraws(const Replicas& replicas, Device device) : shift_(std::int64_t{replicas.index()} << 40) {
  if (shift_ == 0) return;
  for (const Tensor& generator : generators_for(device)) seeds_.push_back(generator.select(0, 0) += shift_);
}

OwnDraws::~OwnDraws() {
  reel::detail::clean_up([&] {
    for (const Tensor& seed : seeds_) seed -= shift_;
  });
}

Tensor private_draws(Device device) {
  static std::mutex mutex;
  static auto* const counts = new std::map<std::pair<DeviceType, int>, Tensor>;  // outlives the devices' back ends
  const std::scoped_lock lock(mutex);
  Tensor& count = (*counts)[{device.type(), device.index()}];
  if (!count.defined()) {
    const reel::detail::Unobserved once;
    count = zeros({}, {.dtype = int64, .device = device});
  }
  return count;
}

void reset_private_draws(Device device) {
  for (const Tensor& generator : generators_for(device)) private_draws(generator.device()).zero_();
}

// The shared count and the private one only grow, so their sum names a new draw each time.
PrivateDraws::PrivateDraws(const Replicas& replicas, Device device) {
  for (const Tensor& generator : generators_for(device)) {
    generators_.emplace_back(generator, generator.clone());
    generator.select(0, 0) += (2 * std::int64_t{replicas.index()} + 1) << 39;  // between the seeds of OwnDraws
    generator.select(0, 1) += private_draws(generator.device());
  }
}

PrivateDraws::~PrivateDraws() {
  reel::detail::clean_up([&] {
    for (const auto& [generator, before] : generators_) {
      private_draws(generator.device()).copy_(generator.select(0, 1) - before.select(0, 1));
      generator.copy_(before);
    }
  });
}

AnnouncedCall::AnnouncedCall(const Replicas& replicas, const Tensor& input)
    : rows_(rows_of(input)), draws_(replicas, input.device()) {}

void AnnouncedCall::note(const Tensor& output) const {
  if (is_grad_enabled()) reel::detail::mark_samples(output, rows_);
}

std::unique_ptr<AnnouncedCall> announce_call(const Layer& layer, Borrowed<Tensor> inputs) {
  const LayerState& part = *replicated_part(layer);
  const std::vector<Tensor> parameters = parameters_of(part);
  if (inputs.size() == 0 || !inputs[0].defined() || inputs[0].device().is_meta()) return {};
  if (is_grad_enabled()) part.replicas->will_call(parameters, rows_of(inputs[0]));
  return std::make_unique<AnnouncedCall>(*part.replicas, inputs[0]);
}

void expect_mean_losses(const char* who, const Compiled& compiled, const std::vector<Tensor>& outputs,
                        const Batch& batch, const Tensor& class_weight) {
  using Kind = autograd::LossForm::Kind;
  const GradMode recording(true);
  std::vector<Tensor> marked = outputs;  // with only the losses on their tape
  for (Tensor& output : marked) {
    if (is_floating(output.dtype())) output = output.detach().requires_grad_().clone();
    reel::detail::mark_samples(output, batch.size());
  }
  const BatchLoss loss =
      loss_of(compiled, marked, batch, class_weight.defined() ? class_weight.to(outputs[0].device()) : class_weight);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (loss.divisors[i].defined()) continue;
    const Kind kind = reel::detail::form_of_loss(reel::detail::nodes_behind(loss.parts[i].impl().node)).kind;
    if (kind == Kind::mean) continue;
    fail<ValueError>(who, ": with several processes the loss must be a mean over the samples, but it ",
                     kind == Kind::summed    ? "is a sum"
                     : kind == Kind::divided ? "is divided by a tensor, as with class weights or ignored labels"
                                             : "is not linear in such a mean",
                     "\n  if it is a mean over something else, give that count with Loss::set_divisor");
  }
}

void follow_leading_optimizer(Replicas& replicas, optim::Optimizer& optimizer) {
  using optim::detail::Arrangement;
  std::string occasion = "has an optimizer with";
  for (int group = 0; group < optimizer.group_count(); ++group) {
    for (const auto& [name, value] : optimizer.options(group)) {
      if (name != "lr") occasion += message(" ", name, "=", value);
    }
  }
  if (replicas.sum(occasion, std::vector{Arrangement::has_state(optimizer) ? 1.0 : 0.0})[0] == 0) return;

  // LBFGS has a row for each step that it remembers.
  const TensorDict own = optimizer.state_dict();
  std::vector<std::int64_t> rows;
  for (const auto& [name, value] : own) rows.push_back(rows_of(value));
  const Tensor leading_rows = tensor(rows);
  replicas.broadcast("sends the size of its optimizer's state", {leading_rows});
  rows = leading_rows.to_vector<std::int64_t>();

  TensorDict state;
  std::vector<Tensor> values;
  for (const auto& [name, value] : own) {
    Shape shape = value.shape();
    if (!shape.empty()) shape[0] = rows[values.size()];
    values.push_back(shape == value.shape() ? value : zeros(shape, {value.dtype(), value.device()}));
    state.set(name, values.back());
  }
  replicas.broadcast("sends its optimizer's state", values);
  optimizer.load_state_dict(state);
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
