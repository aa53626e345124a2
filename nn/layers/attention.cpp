#include <reel/nn/layers/attention.h>

#include <reel/core/core.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/ranges.h>
#include <reel/nn/init.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/blueprint.h>
#include <reel/nn/internal/weights.h>
#include <reel/nn/layers/dense.h>
#include <reel/nn/layers/normalization.h>

namespace reel::nn {
namespace {

constexpr const char* kWho = "MultiHeadAttention";
constexpr const char* kSeparateWeights[] = {"q_proj_weight", "k_proj_weight", "v_proj_weight"};

void expect_sequences(const char* who, const Shape& shape) {
  if (shape.size() != 3) fail<ShapeError>(who, ": each input must be [N, length, features], but one is ", shape);
}

bool is_lengths(const Tensor& mask) { return mask.defined() && !is_floating(mask.dtype()) && mask.dtype() != bool_; }

// As it broadcasts to the scores [N, heads, L, S].
Tensor mask_for_scores(const Tensor& mask, const Tensor& key) {
  if (!mask.defined()) return mask;
  if (!is_lengths(mask)) {
    if (mask.ndim() == 2) {
      fail<ShapeError>(kWho, ": the mask ", mask.shape(),
                       " could be for queries or for samples\n  give it as [1, L, S] or [N, 1, S]");
    }
    return mask.ndim() == 3 ? mask.unsqueeze(1) : mask;
  }
  const Dim samples = key.shape()[0];
  if (mask.shape() != Shape{samples}) {
    fail<ShapeError>(kWho, ": integers are taken as lengths, which must be ", Shape{samples}, ", but are ",
                     mask.shape(), "\n  convert a mask with to(bool_)");
  }
  const Tensor lengths = reel::detail::checked_lengths(kWho, mask, key.shape()[1], key.device());
  return arange(key.shape()[1], {.device = key.device()}) < lengths.reshape({samples, 1, 1, 1});
}

}  // namespace

MultiHeadAttention::MultiHeadAttention(std::int64_t heads, const MultiHeadAttentionOptions& options)
    : heads_(heads), options_(options) {
  declare_static();
  detail::keep_arguments(*this, {{"heads", heads},
                                 {"dropout", options.dropout},
                                 {"bias", options.bias},
                                 {"causal", options.causal},
                                 {"rotary", options.rotary},
                                 {"rotary_base", options.rotary_base},
                                 {"key_features", options.key_features},
                                 {"value_features", options.value_features}});
  detail::expect_at_least(kWho, "heads", heads, 1);
  detail::expect_fraction(kWho, "dropout", options.dropout);
  detail::expect_at_least(kWho, "rotary_base", options.rotary_base, 1);
  detail::expect_at_least(kWho, "key_features", options.key_features, 0);
  detail::expect_at_least(kWho, "value_features", options.value_features, 0);
}

Shape MultiHeadAttention::weight_shape(int input, Dim features) const {
  const std::int64_t given[] = {0, options_.key_features, options_.value_features};
  return {features, given[input] != 0 ? Dim(given[input]) : features};
}

bool MultiHeadAttention::has_one_weight(Dim features) const {
  return weight_shape(1, features)[1] == features && weight_shape(2, features)[1] == features;
}

void MultiHeadAttention::initialize(const Shape& input) {
  expect_sequences(kWho, input);
  features_ = input[2];
  if (features_ == 0 || features_ % heads_ != 0 || (options_.rotary && features_ / heads_ % 2 != 0)) {
    fail<ShapeError>(kWho, ": the ", features_, " features of ", input, " do not divide into ", heads_, " heads",
                     options_.rotary ? " of an even size" : "");
  }
  if (has_one_weight(features_)) {
    weights_[0] = add_parameter("in_proj_weight", init::xavier_uniform_(empty({3 * features_, features_})));
  } else {
    for (int i = 0; i < 3; ++i)
      weights_[i] = add_parameter(kSeparateWeights[i], init::xavier_uniform_(empty(weight_shape(i, features_))));
  }
  if (options_.bias) bias_ = add_parameter("in_proj_bias", zeros({3 * features_}));
  Dense output = Dense::tied_to(detail::initial_weight({features_, features_}), {.bias = options_.bias});
  if (options_.bias) init::zeros_(output.bias());
  output_ = &add("out_proj", std::move(output));
}

Shape MultiHeadAttention::input_shape_for(const TensorDict& stored) const {
  const Dim features = detail::stored_shape(stored, "out_proj.weight", 2)[0];
  if (has_one_weight(features)) {
    detail::expect_stored_as(stored, "in_proj_weight", {3 * features, features});
  } else {
    for (int i = 0; i < 3; ++i) detail::expect_stored_as(stored, kSeparateWeights[i], weight_shape(i, features));
  }
  return {1, 1, features};
}

// A product for each of the three is quicker than one, whose gradient would have to be put together from three.
Tensor MultiHeadAttention::heads_of(int input, const Tensor& x) const {
  const auto part = [&](const Tensor& all) { return all.narrow(0, input * features_, features_); };
  const Tensor weight = has_one_weight(features_) ? part(weights_[0]) : weights_[input];
  const Tensor heads = linear(x, weight, options_.bias ? part(bias_) : Tensor())
                           .reshape({x.shape()[0], x.shape()[1], heads_, features_ / heads_})
                           .transpose(1, 2);
  return options_.rotary && input < 2 ? rotary_embedding(heads, {.base = options_.rotary_base}) : heads;
}

Tensor MultiHeadAttention::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                  const Tensor& mask) const {
  for (const Tensor* x : {&query, &key, &value}) expect_sequences(kWho, x->shape());
  if (key.shape()[0] != query.shape()[0] || value.shape()[0] != query.shape()[0] ||
      value.shape()[1] != key.shape()[1]) {
    fail<ShapeError>(kWho, ": the query ", query.shape(), ", key ", key.shape(), " and value ", value.shape(),
                     " must have as many samples, and the last two one length");
  }
  const Tensor seen = mask_for_scores(mask, key);
  // Padding may hold anything, and a weight of 0 would not stop a NaN.
  const auto cleared = [&](const Tensor& x) { return is_lengths(mask) ? where(seen.squeeze(1).transpose(), x, 0) : x; };
  const Tensor keys = cleared(key);
  const Tensor heads[] = {heads_of(0, query), heads_of(1, keys),
                          heads_of(2, value.is_same(key) ? keys : cleared(value))};
  const Tensor mixed = scaled_dot_product_attention(
      heads[0], heads[1], heads[2],
      {.mask = seen, .dropout = training() ? options_.dropout : 0, .causal = options_.causal});
  return (*output_)(mixed.transpose(1, 2).flatten(2));
}

Tensor MultiHeadAttention::forward(const Tensor& x) { return attend(x, x, x, {}); }

Tensor MultiHeadAttention::forward(const std::vector<Tensor>& inputs) {
  if (inputs.size() == 2) return attend(inputs[0], inputs[0], inputs[0], inputs[1]);
  if (inputs.size() != 3 && inputs.size() != 4) {
    fail<ValueError>(kWho, ": takes x or a query, key and value, and then perhaps a mask, but got ", inputs.size(),
                     " inputs");
  }
  return attend(inputs[0], inputs[1], inputs[2], inputs.size() == 4 ? inputs[3] : Tensor());
}

TransformerBlock::TransformerBlock(std::int64_t heads, std::int64_t hidden, const TransformerBlockOptions& options)
    : options_(options) {
  declare_static();
  detail::keep_arguments(*this, {{"heads", heads},
                                 {"hidden", hidden},
                                 {"dropout", options.dropout},
                                 {"activation", options.activation},
                                 {"eps", options.eps},
                                 {"norm_first", options.norm_first},
                                 {"bias", options.bias},
                                 {"causal", options.causal},
                                 {"rotary", options.rotary},
                                 {"rotary_base", options.rotary_base}});
  detail::expect_at_least("TransformerBlock", "heads", heads, 1);
  detail::expect_at_least("TransformerBlock", "hidden", hidden, 1);
  detail::expect_fraction("TransformerBlock", "dropout", options.dropout);
  detail::expect_at_least("TransformerBlock", "eps", options.eps, 0);
  if (options.activation > FeedForward::gelu)
    fail<ValueError>("TransformerBlock: there is no activation number ", static_cast<int>(options.activation));
  attention_ = &add("self_attn", MultiHeadAttention(heads, {options.dropout, options.bias, options.causal,
                                                            options.rotary, options.rotary_base}));
  widen_ = &add("linear1", Dense(hidden, {.bias = options.bias}));
}

// The second dense layer has to wait for the input's size, and the norms follow it in PyTorch's order.
void TransformerBlock::initialize(const Shape& input) {
  expect_sequences("TransformerBlock", input);
  narrow_ = &add("linear2", Dense(input[2], {.bias = options_.bias}));
  for (const int i : {0, 1})
    norms_[i] = &add(message("norm", i + 1), LayerNorm({.eps = options_.eps, .bias = options_.bias}));
}

Shape TransformerBlock::input_shape_for(const TensorDict& stored) const {
  return {1, 1, detail::stored_shape(stored, "norm1.weight", 1)[0]};
}

Tensor TransformerBlock::transform(const Tensor& x, const Tensor& mask) const {
  const auto dropped = [&](const Tensor& y) { return dropout(y, options_.dropout, training()); };
  const auto attended = [&](const Tensor& y) {
    return dropped(mask.defined() ? (*attention_)({y, mask}) : (*attention_)(y));
  };
  const auto fed_forward = [&](const Tensor& y) {
    const Tensor wide = (*widen_)(y);
    return dropped((*narrow_)(dropped(options_.activation == FeedForward::gelu ? gelu(wide) : relu(wide))));
  };
  if (options_.norm_first) {
    const Tensor y = x + attended((*norms_[0])(x));
    return y + fed_forward((*norms_[1])(y));
  }
  const Tensor y = (*norms_[0])(x + attended(x));
  return (*norms_[1])(y + fed_forward(y));
}

Tensor TransformerBlock::forward(const Tensor& x) { return transform(x, {}); }

Tensor TransformerBlock::forward(const std::vector<Tensor>& inputs) {
  if (inputs.size() != 2)
    fail<ValueError>("TransformerBlock: takes x or {x, mask}, but got ", inputs.size(), " inputs");
  return transform(inputs[0], inputs[1]);
}

}  // namespace reel::nn
