#include <reel/nn/layers/dense.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/products.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/blueprint.h>
#include <reel/nn/internal/layer_state.h>
#include <reel/nn/internal/weights.h>

namespace reel::nn {

Dense::Dense(std::int64_t units, const DenseOptions& options) : units_(units), options_(options) {
  declare_static();
  detail::keep_arguments(*this, {{"units", units}, {"bias", options.bias}});
  detail::expect_at_least("Dense", "units", units, 1);
}

Dense Dense::tied_to(const Tensor& weight, const DenseOptions& options) {
  if (weight.ndim() != 2) fail<ShapeError>("Dense: a tied weight must be [units, in], but is ", weight.shape());
  if (!weight.is_leaf()) fail<ValueError>("Dense: a tied weight must be a parameter itself, not computed from one");
  Dense dense(weight.size(0), options);
  const bool is_trained = weight.requires_grad();  // a frozen one would be copied
  dense.weight_ = dense.add_parameter("weight", weight.requires_grad_()).requires_grad_(is_trained);
  if (options.bias) {
    const Tensor bias = detail::initial_bias(weight.shape());
    dense.bias_ = dense.add_parameter("bias", bias.to(weight.dtype()).to(weight.device()));
  }
  dense.layer_state().initialized = true;
  return dense;
}

const Tensor& Dense::weight() const { return once_built(weight_); }
const Tensor& Dense::bias() const { return once_built(bias_); }

void Dense::initialize(const Shape& input) {
  if (input.empty()) fail<ShapeError>("Dense: the input must be [..., features], but has no axes");
  const Shape shape{units_, input[-1]};
  weight_ = add_parameter("weight", detail::initial_weight(shape));
  if (options_.bias) bias_ = add_parameter("bias", detail::initial_bias(shape));
}

Shape Dense::input_shape_for(const TensorDict& stored) const {
  const Shape& weight = detail::stored_shape(stored, "weight", 2);
  if (weight[0] != units_) fail<ShapeError>("'weight' is stored as ", weight, ", but there are ", units_, " units");
  return {1, weight[1]};
}

Tensor Dense::forward(const Tensor& x) { return forward_with(x, Activation::none); }

Tensor Dense::forward_with(const Tensor& x, Activation activation) const {
  return linear(x, weight_, bias_, activation);
}

}  // namespace reel::nn
