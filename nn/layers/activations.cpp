#include <reel/nn/layers/activations.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/activations.h>
#include <reel/nn/internal/blueprint.h>

#include <utility>

namespace reel::nn {

LeakyReLU::LeakyReLU(double negative_slope) : negative_slope_(negative_slope) {
  declare_static();
  detail::keep_arguments(*this, {{"negative_slope", negative_slope}});
}

ELU::ELU(double alpha) : alpha_(alpha) {
  declare_static();
  detail::keep_arguments(*this, {{"alpha", alpha}});
}

Softmax::Softmax(std::int64_t axis) : axis_(axis) {
  declare_static();
  detail::keep_arguments(*this, {{"axis", axis}});
}

LogSoftmax::LogSoftmax(std::int64_t axis) : axis_(axis) {
  declare_static();
  detail::keep_arguments(*this, {{"axis", axis}});
}

Tensor ReLU::forward(const Tensor& x) { return relu(x); }
Tensor GELU::forward(const Tensor& x) { return gelu(x); }
Tensor SiLU::forward(const Tensor& x) { return silu(x); }
Tensor Softplus::forward(const Tensor& x) { return softplus(x); }
Tensor Sigmoid::forward(const Tensor& x) { return sigmoid(x); }
Tensor Tanh::forward(const Tensor& x) { return tanh(x); }
Tensor LeakyReLU::forward(const Tensor& x) { return leaky_relu(x, negative_slope_); }
Tensor ELU::forward(const Tensor& x) { return elu(x, alpha_); }
Tensor Softmax::forward(const Tensor& x) { return softmax(x, axis_); }
Tensor LogSoftmax::forward(const Tensor& x) { return log_softmax(x, axis_); }

Lambda::Lambda(std::function<Tensor(const Tensor&)> function) : function_(std::move(function)) {
  if (!function_) fail<ValueError>("Lambda: the function is empty");
}

Tensor Lambda::forward(const Tensor& x) { return function_(x); }

}  // namespace reel::nn
