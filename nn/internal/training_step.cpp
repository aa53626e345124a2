#include <reel/nn/internal/training_step.h>

#include <reel/core/autocast.h>
#include <reel/core/internal/fail.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/reductions.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/run.h>
#include <reel/optim/clipping.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace reel::nn::detail {
namespace {

// A recording costs as much as several steps, so a run that is shorter than this, or that keeps meeting new shapes, is
// quicker without.
constexpr std::int64_t kStepsPerRecording = 16;
constexpr int kMostPlans = 16;

bool is_finite(const Tensor& values) { return all(isfinite(values)).item<bool>(); }

bool is_on_cpu(const Batch& batch) { return batch.x.list().front().device().is_cpu(); }

bool is_static(const Objective& objective) {
  return objective.loss.is_static() && std::ranges::all_of(objective.metrics, &Metric::is_static);
}

void expect_above_zero(const char* option, std::optional<double> value) {
  if (!value || *value > 0) return;
  fail<ValueError>("fit: ", option, " must be above 0, but is ", *value);
}

}  // namespace

void check_step_options(const FitOptions& options, const optim::Optimizer& optimizer) {
  expect_at_least("fit", "accumulate", options.accumulate, 1);
  expect_above_zero("clip_value", options.clip_value);
  expect_above_zero("clip_norm", options.clip_norm);
  if (options.mixed_precision && !is_half(*options.mixed_precision)) {
    fail<ValueError>("fit: mixed_precision must be float16 or bfloat16, but is ", *options.mixed_precision);
  }
  const bool changes_gradients = options.accumulate > 1 || options.clip_value || options.clip_norm;
  if (optimizer.needs_closure() && (changes_gradients || options.mixed_precision || options.capture == true)) {
    fail<ValueError>("fit: ", optimizer.name(), " evaluates the loss itself, which rules out accumulate, clipping, ",
                     "mixed_precision and capture");
  }
}

std::string position_of(const Training& training) {
  return message("batch ", training.batch + 1, " of epoch ", training.epoch + 1);
}

TrainingStep::TrainingStep(Training& training, Compiled& compiled, const FitOptions& options, std::int64_t batch_size,
                           Scores& scores)
    : training_(training),
      compiled_(compiled),
      options_(options),
      batch_size_(batch_size),
      scores_(scores),
      class_weight_(options.class_weight.defined() ? options.class_weight.detach() : Tensor()),
      captured_(graph::capture(Function([this](const std::vector<Tensor>& arguments) { return record(arguments); }),
                               {.max_plans = kMostPlans})) {
  const bool has_divisor = std::ranges::any_of(compiled.objectives, &Loss::has_divisor, &Objective::loss);
  if (Replicas* replicas = replicas_of(training.model)) {
    replica_.emplace(*replicas, training.model, compiled, options.accumulate > 1 && !has_divisor ? batch_size : 0);
  } else if (options.accumulate > 1 && has_divisor) {
    divisor_sums_.resize(compiled.objectives.size());
  } else if (options.accumulate > 1) {
    accumulator_.emplace(compiled.optimizer);
  }
  if (options.mixed_precision == float16) scaler_.emplace();
  track_layers();
}

void TrainingStep::track_layers() {
  update_optimizer(training_.model);
  buffers_ = {};
  buffers_.add_buffers(training_.model);
  reconsider();
}

void TrainingStep::look_at(const std::deque<Batch>& batches) {
  if (replica_) replica_->look_at(batches);
  for (std::size_t i = 0; i < divisor_sums_.size(); ++i) {
    const Device device = batches.front().y.list()[i].device();
    Tensor& total = divisor_sums_[i];
    if (!total.defined() || total.device() != device) {
      total = zeros({}, {.dtype = Totals::dtype_on(device), .device = device});
    }
    total.zero_();  // in place, for replays
    for (const Batch& batch : batches) {
      if (const Tensor divisor = compiled_.objectives[i].loss.divisor(batch.y.list()[i]); divisor.defined()) {
        total += divisor.to(total.dtype());
      } else {
        total += batch.size();
      }
    }
  }
}

Tensor TrainingStep::run(const Batch& batch) {
  const std::int64_t done = training_.batch + 1;
  const bool ends_update = done % options_.accumulate == 0 || done == training_.batches;
  starts_update_.set(training_.batch % options_.accumulate == 0 ? 1 : 0);
  ends_update_.set(ends_update ? 1 : 0);
  if (class_weight_.defined()) class_weight_ = class_weight_.to(batch.x.list().front().device());
  if (replica_) replica_->start_batch();
  training_.captured = !(replica_ && batch.size() == 0) && should_capture() &&
                       reel::detail::may_take(reel::detail::Shortcut::captured_step);
  ++steps_;

  buffers_.refresh();
  Tensor loss;
  try {
    if (compiled_.optimizer.needs_closure()) {
      loss = search(batch);
    } else {
      loss = training_.captured ? replay(batch) : compute_gradients(batch, /*checks_loss=*/true, /*is_scored=*/true);
      if (replica_) loss = replica_->whole_loss(loss);
    }
  } catch (...) {
    buffers_.restore();
    compiled_.optimizer.zero_grad();
    throw;
  }
  if (std::exchange(has_built_layers_, false)) track_layers();  // forward took a branch that it had not taken before
  const bool has_updated = compiled_.optimizer.needs_closure() || (training_.captured && !is_on_cpu(batch));
  if (ends_update && !has_updated) update();
  training_.updated = ends_update;
  if (ends_update) ++training_.updates;
  return loss;
}

// The first step is eager, since it makes state that later ones only update.
bool TrainingStep::should_capture() {
  if (steps_ == 0 || options_.capture == false) return false;
  if (!can_capture_) can_capture_ = is_capturable();
  if (!*can_capture_ || options_.capture == true) return *can_capture_;
  const std::int64_t recordings = captured_.recordings();
  if (recordings > 0) return recordings <= kMostPlans || recordings * kStepsPerRecording <= steps_;
  const std::int64_t epochs_left = std::min(training_.epochs - training_.epoch, kStepsPerRecording + 1);
  return epochs_left * training_.batches - training_.batch >= kStepsPerRecording;
}

bool TrainingStep::is_capturable() const {
  const Layer& model = training_.model;
  if (!model.built()) return false;
  if (options_.capture == true) return !has_hooks(model);  // a replay would not call them
  return detail::is_static(model) && compiled_.optimizer.is_static() &&
         std::ranges::all_of(compiled_.objectives, [](const Objective& objective) { return is_static(objective); });
}

Tensor TrainingStep::replay(const Batch& batch) {
  std::vector<Tensor> arguments = batch.x.list();
  arguments.insert(arguments.end(), batch.y.list().begin(), batch.y.list().end());
  if (batch.weight.defined()) arguments.push_back(batch.weight);
  is_weighted_.set(batch.weight.defined() ? 1 : 0);
  Tensor loss = captured_(arguments);
  check_loss(loss, batch);
  return loss;
}

// On the CPU the update is left out, so that a bad loss can still stop it.
Tensor TrainingStep::record(const std::vector<Tensor>& arguments) {
  const auto targets_end = arguments.end() - (is_weighted_.get() != 0 ? 1 : 0);
  const auto inputs_end = targets_end - std::ssize(compiled_.objectives);
  const Batch batch{std::vector(arguments.begin(), inputs_end), std::vector(inputs_end, targets_end),
                    targets_end != arguments.end() ? *targets_end : Tensor()};
  Tensor loss = compute_gradients(batch, /*checks_loss=*/false, /*is_scored=*/true);
  if (!is_on_cpu(batch) && ends_update_.get() != 0) update();
  return loss;
}

// For an optimizer that tries several points. The loss at the first is the batch's; at the others it may be anything.
Tensor TrainingStep::search(const Batch& batch) {
  bool is_first = true;
  return compiled_.optimizer.step([&] {
    const bool first = std::exchange(is_first, false);
    const Tensor loss = compute_gradients(batch, /*checks_loss=*/first, /*is_scored=*/first);
    return replica_ ? replica_->whole_loss(loss) : loss;
  });
}

Tensor TrainingStep::compute_gradients(const Batch& batch, bool checks_loss, bool is_scored) {
  if (starts_update_.get() != 0) compiled_.optimizer.zero_grad();
  std::optional<OwnDraws> draws;
  if (replica_) {
    if (batch.size() == 0) return sit_out();
    draws.emplace(replica_->replicas(), batch.x.list().front().device());
  }
  Run run(training_.model, Run::Purpose::call);
  std::optional<Autocast> mixed;
  if (options_.mixed_precision) mixed.emplace(options_.mixed_precision);
  const std::vector<Tensor> outputs = scored_outputs(compiled_, run.forward_all(batch.x.list()));
  const BatchLoss loss = loss_of(compiled_, outputs, batch, class_weight_);
  mixed.reset();
  if (checks_loss) check_loss(loss.total, batch);
  if (is_scored) scores_.add(loss, outputs, batch);

  const Tensor share = looks_ahead() ? share_in_update(loss, batch) : loss.total;
  std::optional<reel::detail::Probed> may_overflow;  // which is how a scaler finds its scale
  if (scaler_) may_overflow.emplace(reel::detail::Region::lenient);
  const Tensor scaled = scaler_ ? scaler_->scale(share) : share;
  if (replica_) {
    replica_->backward(scaled, starts_update_.get() != 0, ends_update_.get() != 0);
  } else if (accumulator_) {
    accumulator_->backward(scaled, static_cast<double>(batch.size()) / static_cast<double>(batch_size_));
  } else {
    scaled.backward();
  }
  run.commit();
  has_built_layers_ = has_built_layers_ || run.has_built_layers();
  return (replica_ ? replica_->term_of_batch(loss) : loss.total).detach();
}

// Other copies of the model have all of the batch's samples.
Tensor TrainingStep::sit_out() {
  replica_->backward({}, starts_update_.get() != 0, ends_update_.get() != 0);
  return {};
}

Tensor TrainingStep::share_in_update(const BatchLoss& loss, const Batch& batch) const {
  if (replica_) return replica_->term_of_update(loss);
  Tensor total;
  for (std::size_t i = 0; i < divisor_sums_.size(); ++i) {
    const Tensor whole = where(divisor_sums_[i] != 0, divisor_sums_[i], 1);
    const Tensor share = loss.divisors[i].defined() ? loss.divisors[i].to(whole.dtype()) / whole : batch.size() / whole;
    const Tensor part = loss.parts[i].to(whole.dtype()) * share * compiled_.objectives[i].weight;
    total = total.defined() ? total + part : part;
  }
  return total;
}

void TrainingStep::update() {
  optim::Optimizer& optimizer = compiled_.optimizer;
  std::optional<reel::detail::Probed> may_overflow;
  if (scaler_) may_overflow.emplace(reel::detail::Region::lenient);
  if (accumulator_) accumulator_->average();
  if (replica_) replica_->average();
  const auto clip = [&] {
    if (options_.clip_value) optim::clip_grad_value_(optimizer.named_parameters(), *options_.clip_value);
    if (options_.clip_norm) optim::clip_grad_norm_(optimizer.named_parameters(), *options_.clip_norm);
  };
  if (scaler_) {
    scaler_->step(optimizer, clip);
  } else {
    clip();
    optimizer.step();
  }
}

// Other devices are checked only when the logs are read, so that a step need not wait for them.
void TrainingStep::check_loss(const Tensor& loss, const Batch& batch) {
  if (!loss.device().is_cpu()) return;
  const auto value = loss.item<double>();
  if (std::isfinite(value)) return;
  std::string cause = message("the data in that batch is finite, so try a learning rate below ",
                              compiled_.optimizer.lr(), ", or scale the inputs; debug::CheckFinite finds the op");
  if (!std::ranges::all_of(batch.y.list(), is_finite)) cause = "y holds NaN or infinity in that batch";
  if (!std::ranges::all_of(batch.x.list(), is_finite)) cause = "x holds NaN or infinity in that batch";
  fail<ValueError>("fit: the loss is not finite (", std::isnan(value) ? "NaN" : message(value), ") in ",
                   position_of(training_), ", so training stopped before that update\n  ", cause);
}

}  // namespace reel::nn::detail
