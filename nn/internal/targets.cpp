#include <reel/nn/internal/targets.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/reductions.h>
#include <reel/core/ops/selection.h>

#include <limits>
#include <optional>

namespace reel::nn::detail {
namespace {

// "10, in sample 3" for the first value outside `low` to `high`.
std::optional<std::string> first_outside(const Tensor& values, Scalar low, Scalar high) {
  if (values.numel() == 0 || values.dtype() == bool_) return std::nullopt;
  const auto is_inside = [&](const Tensor& extreme) {
    const auto value = extreme.item<double>();
    return value >= low.real() && value <= high.real();
  };
  if (is_inside(min(values)) && is_inside(max(values))) return std::nullopt;
  const Tensor flat = values.to(Device()).to(is_floating(values.dtype()) ? float64 : int64).flatten();
  const auto position = nonzero(~((flat >= low) & (flat <= high))).select(0, 0).item<std::int64_t>();
  const Tensor value = flat.select(0, position);
  return message(is_floating(value.dtype()) ? message(value.item<double>()) : message(value.item<std::int64_t>()),
                 ", in sample ", position / (values.numel() / values.size(0)));
}

constexpr const char* kClassesLast =
    "\n  classes lie along axis 1, as in [N, C, T]; if the model gives [N, T, C], end it with nn::Transpose()";

bool sums_to_one(const Tensor& x, std::int64_t axis) {
  return all(abs(sum(x.to(float32), axis) - 1) < 0.02).item<bool>();
}

bool has_probabilities_last(const Tensor& x) {
  return x.ndim() > 2 && x.numel() > 0 && x.size(-1) > 1 && !sums_to_one(x, 1) && sums_to_one(x, -1);
}

void check_output(const std::string& who, const Loss& loss, const Tensor& output) {
  if (has_classes(loss) && (output.ndim() < 2 || output.size(1) < 2)) {
    fail<ShapeError>(who, ": the loss needs an output [N, C, ...] with at least 2 classes, but the model gives ",
                     output.shape(), "; for yes-or-no answers use BinaryCrossEntropy");
  }
  const OutputKind kind = loss.expects();
  if (kind == OutputKind::class_probabilities && has_probabilities_last(output)) {
    fail<ShapeError>(who, ": the model's output ", output.shape(), " sums to 1 along its last axis", kClassesLast);
  }
  // Labels fit either way round, but a layer that has just mixed the last axis leaves that one innermost.
  if (has_classes(loss) && output.ndim() == 3 && output.size(1) == output.size(2) && output.is_contiguous()) {
    logging::warn(message(who, ": the model's output ", output.shape(), " may have its classes last", kClassesLast));
  }
  if (kind != OutputKind::class_probabilities && kind != OutputKind::binary_probabilities) return;
  if (any((output < 0) | (output > 1)).item<bool>()) {
    fail<ValueError>(who, ": the loss takes probabilities, but the model's output is not between 0 and 1; ",
                     "leave out {.from_logits = false}");
  }
}

void check_target(const std::string& who, const Loss& loss, const Shape& output, const Tensor& targets) {
  if (!has_classes(loss) && !has_answers(loss)) return;
  if (has_classes(loss) && !is_floating(targets.dtype()) && targets.ndim() == output.size() - 1) {
    const std::int64_t classes = output[1];
    if (output.size() == 3 && targets.shape()[1] == output[1] && output[1] != output[2]) {
      fail<ShapeError>(who, ": y has ", classes, " labels for each sample, but the model gives ", output, kClassesLast);
    }
    if (const auto label = first_outside(counted_labels(loss, targets), 0, classes - 1)) {
      fail<IndexError>(who, ": y has the label ", *label, ", but the model's ", classes, " classes are 0 to ",
                       classes - 1);
    }
  } else if (targets.ndim() == output.size() && (!has_classes(loss) || targets.shape()[1] == output[1])) {
    if (const auto value = first_outside(targets, 0, 1)) {
      fail<ValueError>(who, ": y has the value ", *value, ", but the loss needs targets between 0 and 1");
    }
    if (has_classes(loss) && has_probabilities_last(targets)) {
      fail<ShapeError>(who, ": y ", targets.shape(), " sums to 1 along its last axis", kClassesLast,
                       ", and transpose y");
    }
  }  // any other shape is the loss's to refuse
}

std::optional<std::string> first_bad_weight(const Tensor& weights) {
  return first_outside(weights, 0, std::numeric_limits<double>::max());
}

}  // namespace

void check_targets(const char* who, const Compiled& compiled, const std::vector<Tensor>& outputs, Batches& batches) {
  std::vector<std::string> names;
  std::vector<Shape> shapes;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Objective& objective = compiled.objectives[i];
    names.push_back(objective.output.empty() ? who : message(who, ", for the output '", objective.output, "'"));
    shapes.push_back(outputs[i].shape());
    check_output(names[i], objective.loss, outputs[i]);
  }
  batches.check_with([who, &compiled, names, shapes](const Batch& batch) {
    expect_target_count(who, compiled, batch);
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      check_target(names[i], compiled.objectives[i].loss, shapes[i], batch.y.list()[i]);
    }
    if (const auto weight = batch.weight.defined() ? first_bad_weight(batch.weight) : std::nullopt) {
      fail<ValueError>(who, ": weights must be finite and not negative, but one is ", *weight);
    }
  });
}

void check_class_weight(const Compiled& compiled, const std::vector<Tensor>& outputs, const Tensor& class_weight) {
  if (outputs.size() != 1) fail<ValueError>("fit: class_weight is for one output; with several, give it to a loss");
  const Loss& loss = compiled.objectives[0].loss;
  if (!has_classes(loss) && !has_answers(loss)) fail<ValueError>("fit: class_weight needs a classifier's loss");
  const std::int64_t classes = has_classes(loss) ? outputs[0].size(1) : 2;
  if (class_weight.shape() != Shape{classes}) {
    fail<ShapeError>("fit: class_weight is ", class_weight.shape(), ", but there are ", classes, " classes");
  }
  if (first_bad_weight(class_weight)) fail<ValueError>("fit: class_weight must be finite and not negative");
}

}  // namespace reel::nn::detail
