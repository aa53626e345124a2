// The textbook definitions of the ops that are too long for a row, as plain loops.
#pragma once

#include "tests/ops/array.h"

namespace reel::test::plain {

double total(const Values& values);
double average(const Values& values);
double variance(const Values& values, std::int64_t correction);
/// Where the first NaN is, or else the first of the largest values; of the smallest, if `sign` is -1.
std::int64_t first_extreme(const Values& values, double sign);

Array relu(Array x);
Array log_softmax(const Array& x, std::int64_t axis);
/// The loss of each sample. The target holds classes if it has fewer axes, and else probabilities.
Array negative_log_likelihood(const Array& log_probabilities, const Array& target);

Array matmul(const Array& a, const Array& b);
Array linear(const Array& x, const Array& weight, const Array& bias);

/// Each list is `{height, width}`.
struct Window {
  Sizes size;
  Sizes stride;
  Sizes padding;
  Sizes dilation = {1, 1};
};
Array conv2d(const Array& x, const Array& weight, const Array& bias, const Window& window, std::int64_t groups);
/// Calls `formula` with the cells of each window that lie inside the image.
Array pool2d(const Array& x, const Window& window, const std::function<double(const Values&)>& formula);

/// `(x - mean) / sqrt(variance + eps) * weight + bias`, all broadcast; the last two may be absent.
Array standardise(const Array& x, const Array& mean, const Array& variance, const Array& weight, const Array& bias,
                  double eps);

}  // namespace reel::test::plain
