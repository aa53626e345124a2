#include <reel/nn/losses.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/probe.h>
#include <reel/core/internal/targets.h>
#include <reel/core/internal/widening.h>
#include <reel/core/ops/activations.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/losses.h>
#include <reel/core/ops/math.h>
#include <reel/core/ops/reductions.h>
#include <reel/core/ops/selection.h>

#include <limits>

namespace reel::nn {
namespace {

// Integer and bool targets are common, and mean the same as floats.
Tensor as_floats(const Tensor& target, const Tensor& output) {
  return is_floating(target.dtype()) ? target : target.to(output.dtype());
}

Tensor beside(const Tensor& output, const Tensor& weights) {
  return weights.defined() && !output.device().is_meta() ? weights.to(output.device()) : weights;
}

// The floor keeps the loss of a sure, wrong answer finite. Half precision cannot hold it.
Tensor floored_log(const Tensor& probabilities) {
  return log(clamp(reel::detail::at_least_float32(probabilities), std::numeric_limits<float>::min()));
}

OutputKind of_classes(bool from_logits) {
  return from_logits ? OutputKind::class_logits : OutputKind::class_probabilities;
}

template <class Options>
Loss::WeightedFunction of_values(Tensor (*loss)(const Tensor&, const Tensor&, const Options&), const Options& options) {
  return [loss, options](const Tensor& output, const Tensor& target, const Tensor& weights) {
    Options weighted = options;
    weighted.sample_weight = weights;
    return loss(output, as_floats(target, output), weighted);
  };
}

// How much the labels count in all. Those out of range are for the loss to refuse.
Tensor weight_of_labels(const CrossEntropyOptions& options, const Tensor& target) {
  if (is_floating(target.dtype()) || (!options.class_weight.defined() && !options.ignore_index)) return {};
  const Tensor labels = target.to(int64).flatten();
  if (!options.class_weight.defined()) return sum(labels != *options.ignore_index);
  const Tensor of_classes = reel::detail::at_least_float32(beside(labels, options.class_weight.detach())).flatten();
  const Tensor weights = index_select(of_classes, 0, clamp(labels, 0, of_classes.numel() - 1));
  return sum(options.ignore_index ? where(labels != *options.ignore_index, weights, 0) : weights);
}

Loss::WeightedFunction class_loss(const CrossEntropyOptions& options) {
  return [options](const Tensor& output, const Tensor& target, const Tensor& weights) {
    const Tensor divisor = weight_of_labels(options, target);
    const Tensor counts = divisor.defined() ? divisor != 0 : Tensor();
    Tensor class_weight = beside(output, options.class_weight);
    // Masking the loss is not enough, since 0 / 0 would still be in its gradient.
    if (counts.defined() && class_weight.defined()) class_weight = where(counts, class_weight, 1);
    const reel::detail::Probed unless_any_counts(reel::detail::Region::lenient, &counts);
    const Tensor loss = cross_entropy(options.from_logits ? output : floored_log(output), target,
                                      {.sample_weight = weights,
                                       .class_weight = class_weight,
                                       .ignore_index = options.ignore_index,
                                       .label_smoothing = options.label_smoothing});
    return counts.defined() ? where(counts, loss, 0) : loss;
  };
}

Loss::WeightedFunction binary_loss(const BinaryCrossEntropyOptions& options) {
  return [options](const Tensor& output, const Tensor& target, const Tensor& weights) {
    return (options.from_logits ? binary_cross_entropy_with_logits : binary_cross_entropy)(
        output, as_floats(target, output),
        {.sample_weight = weights,
         .pos_weight = beside(output, options.pos_weight),
         .label_smoothing = options.label_smoothing});
  };
}

Loss::WeightedFunction divergence(const KLDivergenceOptions& options) {
  return [options](const Tensor& output, const Tensor& target, const Tensor& weights) {
    if (output.ndim() < 2) fail<ShapeError>("KLDivergence: the output must be [N, C, ...], but is ", output.shape());
    const Tensor logs =
        options.from_logits ? log_softmax(reel::detail::at_least_float32(output), 1) : floored_log(output);
    const Tensor losses = sum(kl_div(logs, as_floats(target, logs), {.reduction = Reduction::none}), 1);
    if (!weights.defined()) return mean(losses);
    return mean(losses * reel::detail::along_first_axes("KLDivergence", weights, losses.shape()).to(losses.dtype()));
  };
}

Loss::WeightedFunction without_weights(Loss::Function function) {
  if (!function) return nullptr;
  return [plain = std::move(function)](const Tensor& output, const Tensor& target, const Tensor& weights) {
    if (weights.defined()) {
      fail<ValueError>("the loss cannot weight samples; give its function the weights as a third parameter");
    }
    return plain(output, target);
  };
}

}  // namespace

Loss::Loss(Function function, OutputKind expects) : Loss(without_weights(std::move(function)), expects) {}

Loss::Loss(WeightedFunction function, OutputKind expects) : function_(std::move(function)), expects_(expects) {
  if (!function_) fail<ValueError>("Loss: the function is empty");
}

Loss::Loss(const Loss& other) = default;
Loss& Loss::operator=(const Loss& other) = default;
Loss::~Loss() = default;

Tensor Loss::operator()(const Tensor& output, const Tensor& target, const Tensor& sample_weight) const {
  Tensor loss = function_(output, target, beside(output, sample_weight));
  if (loss.numel() != 1) fail<ShapeError>("a loss must be one number, the batch's mean, but is ", loss.shape());
  if (loss.ndim() != 0) loss = loss.reshape({});
  return loss;
}

Tensor Loss::divisor(const Tensor& target) const {
  const Tensor divisor = divisor_ ? divisor_(target) : Tensor();
  if (!divisor.defined()) return {};
  if (divisor.numel() != 1) fail<ShapeError>("a loss's divisor must be one number, but is ", divisor.shape());
  return beside(target, divisor.detach().reshape({}));
}

Loss& Loss::set_divisor(Divisor divisor) {
  divisor_ = std::move(divisor);
  return *this;
}

Loss& Loss::declare_static() {
  is_static_ = true;
  return *this;
}

MeanSquaredError::MeanSquaredError() : Loss(of_values(mse_loss, {}), OutputKind::values) { declare_static(); }

L1Loss::L1Loss() : Loss(of_values(l1_loss, {}), OutputKind::values) { declare_static(); }

Huber::Huber(const HuberOptions& options) : Loss(of_values(huber_loss, {.delta = options.delta}), OutputKind::values) {
  declare_static();
}

CrossEntropy::CrossEntropy(const CrossEntropyOptions& options)
    : Loss(class_loss(options), of_classes(options.from_logits)) {
  set_ignore_index(options.ignore_index);
  if (options.class_weight.defined() || options.ignore_index) {
    set_divisor([options](const Tensor& target) { return weight_of_labels(options, target); });
  }
  declare_static();
}

BinaryCrossEntropy::BinaryCrossEntropy(const BinaryCrossEntropyOptions& options)
    : Loss(binary_loss(options), options.from_logits ? OutputKind::binary_logits : OutputKind::binary_probabilities) {
  declare_static();
}

KLDivergence::KLDivergence(const KLDivergenceOptions& options)
    : Loss(divergence(options), of_classes(options.from_logits)) {
  declare_static();
}

}  // namespace reel::nn
