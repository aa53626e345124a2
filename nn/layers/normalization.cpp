#include <reel/nn/layers/normalization.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/normalization.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/blueprint.h>
#include <reel/nn/internal/weights.h>

namespace reel::nn {
namespace {

Shape last_axes(const char* who, const Shape& input, int count) {
  if (input.size() < count) fail<ShapeError>(who, ": the input must have at least ", count, " axes, but is ", input);
  Shape last;
  for (int axis = -count; axis < 0; ++axis) last.push_back(input[axis]);
  return last;
}

}  // namespace

BatchNorm::BatchNorm(const BatchNormLayerOptions& options) : options_(options) {
  declare_static();
  detail::keep_arguments(*this, {{"momentum", options.momentum}, {"eps", options.eps}, {"affine", options.affine}});
  detail::expect_fraction("BatchNorm", "momentum", options.momentum);
  detail::expect_at_least("BatchNorm", "eps", options.eps, 0);
}

const Tensor& BatchNorm::weight() const { return once_built(weight_); }
const Tensor& BatchNorm::bias() const { return once_built(bias_); }
const Tensor& BatchNorm::running_mean() const { return once_built(running_mean_); }
const Tensor& BatchNorm::running_var() const { return once_built(running_var_); }

void BatchNorm::initialize(const Shape& input) {
  if (input.size() < 2) fail<ShapeError>("BatchNorm: the input must be [N, C, ...], but is ", input);
  const Shape channels{input[1]};
  if (options_.affine) {
    weight_ = add_parameter("weight", ones(channels));
    bias_ = add_parameter("bias", zeros(channels));
  }
  running_mean_ = add_buffer("running_mean", zeros(channels));
  running_var_ = add_buffer("running_var", ones(channels));
  batches_ = add_buffer("num_batches_tracked", zeros({}, {.dtype = int64}));
}

Shape BatchNorm::input_shape_for(const TensorDict& stored) const {
  return {1, detail::stored_shape(stored, "running_mean", 1)[0]};
}

Tensor BatchNorm::forward(const Tensor& x) {
  const bool learning = training() && !frozen();
  Tensor y = batch_norm(x, running_mean_, running_var_, weight_, bias_, {learning, options_.momentum, options_.eps});
  if (learning && !x.device().is_meta()) batches_ += 1;
  return y;
}

LayerNorm::LayerNorm(const LayerNormOptions& options) : options_(options) {
  declare_static();
  detail::keep_arguments(
      *this, {{"axes", options.last_axes}, {"eps", options.eps}, {"affine", options.affine}, {"bias", options.bias}});
  detail::expect_at_least("LayerNorm", "last_axes", options.last_axes, 1);
  detail::expect_at_least("LayerNorm", "eps", options.eps, 0);
}

const Tensor& LayerNorm::weight() const { return once_built(weight_); }
const Tensor& LayerNorm::bias() const { return once_built(bias_); }

void LayerNorm::initialize(const Shape& input) {
  if (!options_.affine) return;
  weight_ = add_parameter("weight", ones(last_axes("LayerNorm", input, options_.last_axes)));
  if (options_.bias) bias_ = add_parameter("bias", zeros(weight_.shape()));
}

Shape LayerNorm::input_shape_for(const TensorDict& stored) const {
  return options_.affine ? detail::stored_shape(stored, "weight", options_.last_axes) : Shape{};
}

Tensor LayerNorm::forward(const Tensor& x) {
  const Shape last = options_.affine ? weight_.shape() : last_axes("LayerNorm", x.shape(), options_.last_axes);
  return layer_norm(x, last, weight_, bias_, options_.eps);
}

RMSNorm::RMSNorm(const RMSNormOptions& options) : options_(options) {
  declare_static();
  detail::keep_arguments(*this, {{"axes", options.last_axes}, {"eps", options.eps}, {"affine", options.affine}});
  detail::expect_at_least("RMSNorm", "last_axes", options.last_axes, 1);
  detail::expect_at_least("RMSNorm", "eps", options.eps.value_or(0), 0);
}

const Tensor& RMSNorm::weight() const { return once_built(weight_); }

void RMSNorm::initialize(const Shape& input) {
  if (options_.affine) weight_ = add_parameter("weight", ones(last_axes("RMSNorm", input, options_.last_axes)));
}

Shape RMSNorm::input_shape_for(const TensorDict& stored) const {
  return options_.affine ? detail::stored_shape(stored, "weight", options_.last_axes) : Shape{};
}

Tensor RMSNorm::forward(const Tensor& x) {
  const Shape last = options_.affine ? weight_.shape() : last_axes("RMSNorm", x.shape(), options_.last_axes);
  return rms_norm(x, last, weight_, options_.eps);
}

GroupNorm::GroupNorm(std::int64_t groups, const GroupNormOptions& options) : groups_(groups), options_(options) {
  declare_static();
  detail::keep_arguments(*this, {{"groups", groups}, {"eps", options.eps}, {"affine", options.affine}});
  detail::expect_at_least("GroupNorm", "groups", groups, 1);
  detail::expect_at_least("GroupNorm", "eps", options.eps, 0);
}

const Tensor& GroupNorm::weight() const { return once_built(weight_); }
const Tensor& GroupNorm::bias() const { return once_built(bias_); }

void GroupNorm::initialize(const Shape& input) {
  if (!options_.affine) return;
  if (input.size() < 2) fail<ShapeError>("GroupNorm: the input must be [N, C, ...], but is ", input);
  weight_ = add_parameter("weight", ones({input[1]}));
  bias_ = add_parameter("bias", zeros({input[1]}));
}

Shape GroupNorm::input_shape_for(const TensorDict& stored) const {
  return options_.affine ? Shape{1, detail::stored_shape(stored, "weight", 1)[0]} : Shape{};
}

Tensor GroupNorm::forward(const Tensor& x) { return group_norm(x, groups_, weight_, bias_, options_.eps); }

}  // namespace reel::nn
