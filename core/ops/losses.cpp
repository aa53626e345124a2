#include <reel/core/ops/losses.h>

#include <reel/core/internal/autocast.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/selection.h>
#include <reel/core/internal/targets.h>

#include <algorithm>
#include <cmath>

namespace reel {

using detail::at_least_float32;
using detail::op;

namespace {

// Under Autocast a loss takes its input as float32, and so gives that.
Tensor operand(const Tensor& x) { return is_half(x.dtype()) && detail::autocasts() ? x.to(float32) : x; }

// Weights and reduces losses. `count`, if defined, is the divisor of a mean.
template <class Options>
Tensor reduced(const char* who, Tensor losses, DType dtype, const Options& options, const Tensor& count = {}) {
  if (options.sample_weight.defined()) {
    losses = at_least_float32(losses);
    losses = losses * detail::along_first_axes(who, options.sample_weight, losses.shape()).to(losses.dtype());
  }
  switch (options.reduction) {
    case Reduction::none: return losses.to(dtype);
    case Reduction::sum: return sum(losses).to(dtype);
    case Reduction::batchmean:
      return (losses.ndim() == 0 ? losses : sum(at_least_float32(losses)) / losses.shape()[0]).to(dtype);
    default: return (count.defined() ? sum(at_least_float32(losses)) / count : mean(losses)).to(dtype);
  }
}

void check_smoothing(const char* who, double share) {
  if (std::isnan(share) || share < 0 || share > 1) {
    fail<ValueError>(who, ": label_smoothing must be from 0 to 1, but is ", share);
  }
}

void check_pair(const char* who, const Tensor& prediction, const Tensor& target) {
  detail::expect_floating(who, prediction);
  if (prediction.shape() != target.shape()) {
    fail<ShapeError>(who, ": the prediction is ", prediction.shape(), " and the target is ", target.shape(),
                     "\n  losses do not broadcast; reshape one to match the other");
  }
}

// Takes logits [N, C] with classes [N] or probabilities [N, C]. Beside each row's loss it gives what backward
// needs, as [2, N]: each row's maximum, and its sum of exp(logit - maximum).
void infer_cross_entropy(const Call& call, Outputs& out) {
  const Tensor& logits = call.input(0);
  const Tensor& target = call.input(1);
  detail::expect_floating("cross_entropy", logits);
  detail::expect_rank("cross_entropy", "the logits", logits, 2, "[N, C]");
  if (logits.shape()[1] == 0) fail<ShapeError>("cross_entropy: the logits ", logits.shape(), " have no classes");
  if (target.dtype() != int64) detail::expect_same_dtype("cross_entropy", logits, target);
  const Dim rows = logits.shape()[0];
  detail::expect_shape("cross_entropy", "the target", target, target.dtype() == int64 ? Shape{rows} : logits.shape());
  out.add({rows}, logits.dtype());
  out.add({2, rows}, detail::widened(logits.dtype()));
}

void cross_entropy_gradient(Backward& b) {
  if (b.needs(0)) b.set(0, apply(op<"cross_entropy_backward">(), {b.input(0), b.input(1), b.output(1), b.grad()}));
  if (b.needs(1)) b.set(1, -b.grad().unsqueeze(1) * log_softmax(b.input(0)));
}

void infer_cross_entropy_backward(const Call& call, Outputs& out) {
  Outputs forward;
  infer_cross_entropy(call, forward);
  for (const int i : {0, 1}) {
    detail::expect_shape("cross_entropy_backward", "a saved value or gradient", call.input(3 - i), forward[i].shape());
    detail::expect_same_dtype("cross_entropy_backward", call.input(3 - i), forward[i]);
  }
  out.add(call.input(0).shape(), call.input(0).dtype());
}

// Recomputes the softmax, since the saved statistics hide how they depend on the logits.
Outputs decompose_cross_entropy_backward(const Call& call) {
  const Tensor& logits = call.input(0);
  const Tensor& target = call.input(1);
  const Tensor grad = call.input(3).unsqueeze(1);
  if (target.dtype() != int64) return grad * (softmax(logits) * sum(target, 1, true) - target);
  return grad * (softmax(logits) - (target.unsqueeze(1) == arange(logits.shape()[1], {.device = logits.device()})));
}

// The checks have no output; their kernels refuse a value out of range.
void infer_check_probabilities(const Call& /*call*/, Outputs& /*out*/) {}

void infer_check_classes(const Call& call, Outputs& /*out*/) {
  if (call.input(0).dtype() != int64) fail<DTypeError>("check_classes: takes int64, not ", call.input(0).dtype());
}

void bce_with_logits_gradient(Backward& b) {
  if (b.needs(0)) b.set(0, b.grad() * (sigmoid(b.input(0)) - b.input(1)));
  if (b.needs(1)) b.set(1, -b.grad() * b.input(0));
}

void bce_gradient(Backward& b) {
  const Tensor p = b.input(0).to(detail::widened(b.grad().dtype()));
  if (b.needs(0)) b.set(0, b.grad() * (p - b.input(1)) / clamp(p * (1 - p), 1e-12));
  if (b.needs(1)) b.set(1, b.grad() * (clamp(log1p(-p), -100) - clamp(log(p), -100)));
}

// Scores [C], [N, C] or [N, C, ...] and their target, with one row for each loss.
struct Rows {
  Tensor scores;
  Tensor target;
  Shape losses;
};

Rows as_rows(const char* who, const Tensor& scores, const Tensor& target, bool allow_soft) {
  detail::expect_floating(who, scores);
  if (scores.ndim() == 0) fail<ShapeError>(who, ": the scores must be [C], [N, C] or [N, C, ...], but are []");
  Shape losses;
  Ints classes_last;
  const int class_axis = scores.ndim() == 1 ? 0 : 1;
  for (int axis = 0; axis < scores.ndim(); ++axis) {
    if (axis == class_axis) continue;
    losses.push_back(scores.shape()[axis]);
    classes_last.push_back(axis);
  }
  classes_last.push_back(class_axis);

  const bool soft = is_floating(target.dtype());
  if (soft && (!allow_soft || target.shape() == losses)) {
    fail<DTypeError>(who, ": classes must be integers, but the target ", target.shape(), " is ", target.dtype(),
                     "; convert it with to(int64)");
  }
  if (target.shape() != (soft ? scores.shape() : losses)) {
    fail<ShapeError>(who, ": the target ", target.shape(), " does not fit the scores ", scores.shape(),
                     "\n  give integer classes ", losses,
                     allow_soft ? message(", or floating-point probabilities ", scores.shape()) : "");
  }
  const Tensor converted = target.to(soft ? scores.dtype() : int64);
  if (scores.ndim() == 2) return {scores, converted, losses};
  const Shape matrix{numel(losses), scores.shape()[class_axis]};
  return {scores.permute(classes_last).reshape(matrix),
          soft ? converted.permute(classes_last).reshape(matrix) : converted.flatten(), losses};
}

Tensor row_losses(const Tensor& scores, const Tensor& target, bool are_logits) {
  if (are_logits) return apply(op<"cross_entropy">(), {scores, target});
  detail::check_classes("nll_loss", target, scores.shape()[1]);
  return -detail::take(scores, {arange(scores.shape()[0], {.device = scores.device()}), target});
}

struct RowLosses {
  Tensor losses;
  Tensor count = {};  // what a mean divides by, unless that is the number of rows
};

RowLosses soft_losses(const Rows& rows, const Tensor& class_weight, double smoothing) {
  Tensor target = at_least_float32(rows.target);
  if (smoothing != 0) target = target * (1 - smoothing) + full_like(target, smoothing) / target.shape()[1];
  return {row_losses(at_least_float32(rows.scores), class_weight.defined() ? target * class_weight : target, true)};
}

RowLosses hard_losses(const Rows& rows, const Tensor& class_weight, const ClassLossOptions& options, bool are_logits) {
  const Tensor scores = at_least_float32(rows.scores);
  const Tensor kept = options.ignore_index ? rows.target != *options.ignore_index : Tensor();
  const Tensor classes = kept.defined() ? where(kept, rows.target, 0) : rows.target;
  Tensor losses = row_losses(scores, classes, are_logits);
  Tensor counts;
  if (class_weight.defined()) {
    counts = index_select(class_weight, 0, classes);
    losses = losses * counts;
  }
  if (const double smoothing = options.label_smoothing; smoothing != 0) {
    const Tensor logs = are_logits ? log_softmax(scores) : scores;
    losses = (1 - smoothing) * losses - smoothing * mean(class_weight.defined() ? logs * class_weight : logs, 1);
  }
  if (kept.defined()) {
    losses = where(kept, losses, 0);
    counts = counts.defined() ? where(kept, counts, 0) : kept;
  }
  return {losses, counts.defined() ? sum(counts) : Tensor()};
}

Tensor class_loss(const char* who, const Tensor& scores, const Tensor& target, const ClassLossOptions& options,
                  bool are_logits) {
  check_smoothing(who, options.label_smoothing);
  const Rows rows = as_rows(who, operand(scores), target, are_logits);
  Tensor class_weight = options.class_weight;
  if (class_weight.defined()) {
    detail::expect_shape(who, "class_weight", class_weight, {rows.scores.shape()[1]});
    class_weight = class_weight.to(detail::widened(scores.dtype()));
  }
  RowLosses result;
  if (!class_weight.defined() && !options.ignore_index && options.label_smoothing == 0) {
    result.losses = row_losses(rows.scores, rows.target, are_logits);
  } else if (rows.target.dtype() == int64) {
    result = hard_losses(rows, class_weight, options, are_logits);
  } else {
    if (options.ignore_index) fail<ValueError>(who, ": ignore_index needs integer classes, not probabilities");
    result = soft_losses(rows, class_weight, options.label_smoothing);
  }
  if (rows.losses.size() != 1) result.losses = result.losses.reshape(rows.losses);
  return reduced(who, result.losses, rows.scores.dtype(), options, result.count);
}

Tensor binary_loss(const Op& loss, const Tensor& prediction, const Tensor& target, const BinaryLossOptions& options) {
  const char* who = loss.name.c_str();
  check_smoothing(who, options.label_smoothing);
  apply_all(op<"check_probabilities">(), {target}, {true});
  const Tensor given = operand(prediction);
  const DType dtype = detail::result_type({given, target});
  if (!options.pos_weight.defined() && options.label_smoothing == 0) {
    return reduced(who, apply(loss, {given, target}), dtype, options);
  }
  const Tensor x = given.to(detail::widened(dtype));
  const Tensor yes = target.to(x.dtype()) * (1 - options.label_smoothing) + options.label_smoothing / 2;
  if (!options.pos_weight.defined()) return reduced(who, apply(loss, {x, yes}), dtype, options);
  if (broadcast_shapes(options.pos_weight.shape(), x.shape(), who) != x.shape()) {
    fail<ShapeError>(who, ": pos_weight ", options.pos_weight.shape(), " does not broadcast to the target ", x.shape());
  }
  const auto loss_for = [&](int answer) { return apply(loss, {x, detail::number(answer, x)}); };
  return reduced(who, options.pos_weight.to(x.dtype()) * yes * loss_for(1) + (1 - yes) * loss_for(0), dtype, options);
}

// The difference is not taken in half precision, where a square can overflow when the mean does not.
template <class Options, class Function>
Tensor error_loss(const char* who, const Tensor& prediction, const Tensor& target, const Options& options,
                  Function loss_of) {
  check_pair(who, prediction, target);
  const Tensor given = operand(prediction);
  return reduced(who, loss_of(at_least_float32(given) - target), detail::result_type({given, target}), options);
}

}  // namespace

std::vector<Op> detail::loss_ops() {
  return {
      {.name = "cross_entropy",
       .inputs = 2,
       .infer = infer_cross_entropy,
       .gradient = cross_entropy_gradient,
       .saves_inputs = bit(0) | bit(1),
       .saves_outputs = bit(1),
       .constant_outputs = bit(1)},
      {.name = "cross_entropy_backward",
       .inputs = 4,
       .infer = infer_cross_entropy_backward,
       .decompose = decompose_cross_entropy_backward},
      pointwise("binary_cross_entropy_with_logits", 2,
                {"(x < 0 ? (y == 0 ? 0 : -y * x) : (y == 1 ? 0 : (1 - y) * x)) + log1p(exp(-fabs(x)))"},
                Gives::floating, Saves::inputs, bce_with_logits_gradient),
      pointwise("binary_cross_entropy", 2, {"(y - 1) * larger(log1p(-x), -100) - y * larger(log(x), -100)"},
                Gives::floating, Saves::inputs, bce_gradient),
      {.name = "check_probabilities",
       .inputs = 1,
       .attrs = {{"is_target", kInteger}},
       .infer = infer_check_probabilities},
      {.name = "check_classes", .inputs = 1, .attrs = {{"classes", kInteger}}, .infer = infer_check_classes},
  };
}

void detail::check_classes(const char* who, const Tensor& classes, Dim count) {
  try {
    apply_all(op<"check_classes">(), {classes}, {count});
  } catch (const IndexError& error) {
    fail<IndexError>(who, ": ", error.what());
  }
}

Tensor detail::along_first_axes(const char* who, const Tensor& sample_weight, const Shape& shape) {
  Shape padded = sample_weight.shape();
  if (padded.size() > shape.size() || !std::equal(padded.begin(), padded.end(), shape.begin())) {
    fail<ShapeError>(who, ": sample_weight is ", padded, ", but must have the first axes of ", shape);
  }
  while (padded.size() < shape.size()) padded.push_back(1);
  return sample_weight.reshape(padded);
}

Tensor mse_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options) {
  return error_loss("mse_loss", prediction, target, options, square);
}

Tensor l1_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options) {
  return error_loss("l1_loss", prediction, target, options, [](const Tensor& error) { return abs(error); });
}

Tensor huber_loss(const Tensor& prediction, const Tensor& target, const HuberLossOptions& options) {
  if (std::isnan(options.delta) || options.delta <= 0) {
    fail<ValueError>("huber_loss: delta must be above 0, but is ", options.delta);
  }
  return error_loss("huber_loss", prediction, target, options, [&](const Tensor& error) {
    const Tensor slope = clamp(error, -options.delta, options.delta);
    return slope * (error - 0.5 * slope);
  });
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, const KLDivOptions& options) {
  check_pair("kl_div", log_probabilities, target);
  detail::expect_floating("kl_div", target);
  const Tensor given = operand(log_probabilities);
  const Tensor share = options.log_target ? exp(at_least_float32(target)) : at_least_float32(target);
  // Both logarithms may be infinite where the target is 0.
  const Tensor absent = share == 0;
  const Tensor logs = options.log_target ? where(absent, 0, at_least_float32(target)) : log(where(absent, 1, share));
  return reduced("kl_div", share * (logs - where(absent, 0, at_least_float32(given))),
                 detail::result_type({given, target}), options);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const ClassLossOptions& options) {
  return class_loss("cross_entropy", logits, target, options, true);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const ClassLossOptions& options) {
  return class_loss("nll_loss", log_probabilities, target, options, false);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target, const BinaryLossOptions& options) {
  check_pair("binary_cross_entropy_with_logits", logits, target);
  return binary_loss(op<"binary_cross_entropy_with_logits">(), logits, target, options);
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target, const BinaryLossOptions& options) {
  check_pair("binary_cross_entropy", probabilities, target);
  apply_all(op<"check_probabilities">(), {probabilities}, {false});
  return binary_loss(op<"binary_cross_entropy">(), probabilities, target, options);
}

}  // namespace reel
