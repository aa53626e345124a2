#include <reel/nn/losses.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/losses.h>
#include <reel/core/ops/math.h>

#include <limits>

namespace reel::nn {
namespace {

// Integer and bool targets are common, and mean the same as floats.
Tensor as_floats(const Tensor& target, const Tensor& output) {
  return is_floating(target.dtype()) ? target : target.to(output.dtype());
}

Tensor squared_error(const Tensor& output, const Tensor& target) { return mse_loss(output, as_floats(target, output)); }

Tensor class_logits_loss(const Tensor& logits, const Tensor& target) { return cross_entropy(logits, target); }

Tensor class_probabilities_loss(const Tensor& probabilities, const Tensor& target) {
  // The floor keeps the loss of a sure, wrong answer finite. Half precision cannot hold it.
  const auto widened = [](const Tensor& x) { return is_half(x.dtype()) ? x.to(float32) : x; };
  return cross_entropy(log(clamp(widened(probabilities), std::numeric_limits<float>::min())), widened(target));
}

Tensor binary_logits_loss(const Tensor& logits, const Tensor& target) {
  return binary_cross_entropy_with_logits(logits, as_floats(target, logits));
}

Tensor binary_probabilities_loss(const Tensor& probabilities, const Tensor& target) {
  return binary_cross_entropy(probabilities, as_floats(target, probabilities));
}

}  // namespace

Loss::Loss(Function function, OutputKind expects) : function_(std::move(function)), expects_(expects) {
  if (!function_) fail<ValueError>("Loss: the function is empty");
}

Tensor Loss::operator()(const Tensor& output, const Tensor& target) const {
  Tensor loss = function_(output, target);
  if (loss.numel() != 1) fail<ShapeError>("a loss must be one number, the batch's mean, but is ", loss.shape());
  if (loss.ndim() != 0) loss = loss.reshape({});
  return loss;
}

MeanSquaredError::MeanSquaredError() : Loss(squared_error, OutputKind::values) {}

CrossEntropy::CrossEntropy(const CrossEntropyOptions& options)
    : Loss(options.from_logits ? class_logits_loss : class_probabilities_loss,
           options.from_logits ? OutputKind::class_logits : OutputKind::class_probabilities) {}

BinaryCrossEntropy::BinaryCrossEntropy(const CrossEntropyOptions& options)
    : Loss(options.from_logits ? binary_logits_loss : binary_probabilities_loss,
           options.from_logits ? OutputKind::binary_logits : OutputKind::binary_probabilities) {}

}  // namespace reel::nn
