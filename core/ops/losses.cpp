#include <reel/core/ops/losses.h>

#include <reel/core/internal/builtin.h>

namespace reel {

using detail::op;

namespace {

Tensor reduced(const Tensor& losses, const LossOptions& options) {
  if (options.reduction == Reduction::none) return losses;
  return options.reduction == Reduction::mean ? mean(losses) : sum(losses);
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

Tensor reduced(const Tensor& losses, const Rows& rows, const LossOptions& options) {
  return options.reduction == Reduction::none ? losses.reshape(rows.losses) : reduced(losses, options);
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

Tensor mse_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options) {
  check_pair("mse_loss", prediction, target);
  if (!is_half(prediction.dtype())) return reduced(square(prediction - target), options);
  // A square can overflow half precision when the mean does not.
  return reduced(square(prediction.to(float32) - target), options).to(detail::result_type({prediction, target}));
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const LossOptions& options) {
  const Rows rows = as_rows("cross_entropy", logits, target, true);
  return reduced(apply(op<"cross_entropy">(), {rows.scores, rows.target}), rows, options);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const LossOptions& options) {
  const Rows rows = as_rows("nll_loss", log_probabilities, target, false);
  apply_all(op<"check_classes">(), {rows.target}, {rows.scores.shape()[1]});  // gather would wrap a negative one
  return reduced(-gather(rows.scores, 1, rows.target.unsqueeze(1)), rows, options);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target, const LossOptions& options) {
  check_pair("binary_cross_entropy_with_logits", logits, target);
  apply_all(op<"check_probabilities">(), {target}, {true});
  return reduced(apply(op<"binary_cross_entropy_with_logits">(), {logits, target}), options);
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target, const LossOptions& options) {
  check_pair("binary_cross_entropy", probabilities, target);
  apply_all(op<"check_probabilities">(), {probabilities}, {false});
  apply_all(op<"check_probabilities">(), {target}, {true});
  return reduced(apply(op<"binary_cross_entropy">(), {probabilities, target}), options);
}

}  // namespace reel
