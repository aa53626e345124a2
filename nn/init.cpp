#include <reel/nn/init.h>

#include <reel/core/internal/builtin.h>
#include <reel/nn/internal/arguments.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace reel::nn::init {
namespace {

Tensor overwrite(const Tensor& tensor, const Tensor& values) {
  const NoGrad no_grad;
  return tensor.copy_(values);
}

TensorOptions for_drawing(const char* who, const Tensor& tensor) {
  reel::detail::expect_floating(who, tensor);
  return {.dtype = reel::detail::widened(tensor.dtype())};
}

struct Fans {
  Fans(const char* who, const Tensor& weight) {
    reel::detail::expect_floating(who, weight);
    if (weight.ndim() < 2) fail<ShapeError>(who, ": the weight must be [out, in, ...], but is ", weight.shape());
    if (weight.numel() == 0) return;
    in = static_cast<double>(weight.numel()) / static_cast<double>(weight.size(0));
    out = static_cast<double>(weight.numel()) / static_cast<double>(weight.size(1));
  }

  double in = 1;
  double out = 1;
};

double xavier_stddev(const char* who, const Tensor& weight, double gain) {
  detail::expect_at_least(who, "gain", gain, 0);
  const Fans fans(who, weight);
  return gain * std::sqrt(2 / (fans.in + fans.out));
}

double kaiming_stddev(const char* who, const Tensor& weight, const KaimingOptions& options) {
  detail::expect_at_least(who, "gain", options.gain, 0);
  const Fans fans(who, weight);
  return options.gain / std::sqrt(options.mode == Fan::in ? fans.in : fans.out);
}

Tensor uniform_with(const Tensor& tensor, double stddev) {
  return uniform_(tensor, -std::numbers::sqrt3 * stddev, std::numbers::sqrt3 * stddev);
}

}  // namespace

Tensor constant_(const Tensor& tensor, double value) {
  const NoGrad no_grad;
  return tensor.fill_(value);
}

Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }
Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }

Tensor eye_(const Tensor& tensor) {
  reel::detail::expect_rank("eye_", "the tensor", tensor, 2, "a matrix");
  return overwrite(tensor, arange(tensor.size(0)).unsqueeze(1) == arange(tensor.size(1)));
}

Tensor uniform_(const Tensor& tensor, double low, double high) {
  return overwrite(tensor, uniform(low, high, tensor.shape(), for_drawing("uniform_", tensor)));
}

Tensor normal_(const Tensor& tensor, double mean, double stddev) {
  return overwrite(tensor, normal(mean, stddev, tensor.shape(), for_drawing("normal_", tensor)));
}

Tensor trunc_normal_(const Tensor& tensor, double mean, double stddev, double low, double high) {
  return overwrite(tensor,
                   truncated_normal(mean, stddev, low, high, tensor.shape(), for_drawing("trunc_normal_", tensor)));
}

double calculate_gain(const std::string& nonlinearity, double negative_slope) {
  if (nonlinearity == "linear" || nonlinearity == "sigmoid") return 1;
  if (nonlinearity == "tanh") return 5.0 / 3;
  if (nonlinearity == "relu") return std::numbers::sqrt2;
  if (nonlinearity == "leaky_relu") return std::sqrt(2 / (1 + negative_slope * negative_slope));
  if (nonlinearity == "selu") return 0.75;
  fail<ValueError>("calculate_gain: there is no gain for '", nonlinearity,
                   "'; use linear, sigmoid, tanh, relu, leaky_relu or selu");
}

Tensor xavier_uniform_(const Tensor& tensor, double gain) {
  return uniform_with(tensor, xavier_stddev("xavier_uniform_", tensor, gain));
}

Tensor xavier_normal_(const Tensor& tensor, double gain) {
  return normal_(tensor, 0, xavier_stddev("xavier_normal_", tensor, gain));
}

Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options) {
  return uniform_with(tensor, kaiming_stddev("kaiming_uniform_", tensor, options));
}

Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options) {
  return normal_(tensor, 0, kaiming_stddev("kaiming_normal_", tensor, options));
}

Tensor orthogonal_(const Tensor& tensor, double gain) {
  const auto columns = static_cast<std::int64_t>(Fans("orthogonal_", tensor).in);
  if (tensor.numel() == 0) return tensor;
  const std::int64_t rows = tensor.size(0);
  // Gram and Schmidt's process needs a second pass to be accurate.
  const Tensor basis = randn({std::min(rows, columns), std::max(rows, columns)}, {.dtype = float64});
  for (std::int64_t i = 0; i < basis.size(0); ++i) {
    const Tensor earlier = basis.narrow(0, 0, i);
    const Tensor row = basis.select(0, i);
    for (int pass = 0; pass < 2; ++pass) row -= matmul(matmul(earlier, row), earlier);
    row /= sqrt(sum(square(row)));
  }
  return overwrite(tensor,
                   (gain * (rows > columns ? basis.transpose() : basis)).reshape(tensor.shape()).to(tensor.dtype()));
}

}  // namespace reel::nn::init
