// Both layers take a mask as their last input, which says what each query may see. It is one of:
//  - integer lengths [N] of the keys;
//  - bool [N, L, S] or [N, heads, L, S], true where a query may see a key. Axes of size 1 broadcast;
//  - floating-point in those shapes, which is added to the scores.
#pragma once

#include <reel/nn/layer.h>

#include <cstdint>
#include <vector>

namespace reel::nn {

/// Options of MultiHeadAttention.
struct MultiHeadAttentionOptions {
  double dropout = 0;  ///< In training, on the weights.
  bool bias = true;
  bool causal = false;  ///< Hides from query i the keys after key i.
  bool rotary = false;  ///< Applies `rotary_embedding` to each head's queries and keys.
  double rotary_base = 10000;
  std::int64_t key_features = 0;    ///< If they are not as many as the query's.
  std::int64_t value_features = 0;  ///< Likewise.
};

/// From x or `{x, mask}`, or from `{query, key, value}` or `{query, key, value, mask}`, to the query's shape. The query
/// is [N, L, features], and the key and value are [N, S, features]. The heads must divide the features.
class MultiHeadAttention : public LazyLayer {
 public:
  explicit MultiHeadAttention(std::int64_t heads, const MultiHeadAttentionOptions& options = {});

 protected:
  Tensor forward(const Tensor& x) override;
  Tensor forward(const std::vector<Tensor>& inputs) override;
  void initialize(const Shape& input) override;
  Shape input_shape_for(const TensorDict& stored) const override;

 private:
  Shape weight_shape(int input, Dim features) const;
  bool has_one_weight(Dim features) const;
  Tensor heads_of(int input, const Tensor& x) const;
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask) const;

  std::int64_t heads_;
  MultiHeadAttentionOptions options_;
  std::int64_t features_ = 0;
  Tensor weights_[3];  // for the query, key and value; or the first for all
  Tensor bias_;
  Layer* output_ = nullptr;
};

/// The activation between a TransformerBlock's two dense layers.
enum class FeedForward : std::uint8_t { relu, gelu };

/// Options of TransformerBlock.
struct TransformerBlockOptions {
  double dropout = 0.1;  ///< In training: on the attention's weights, the hidden layer and each branch's output.
  FeedForward activation = FeedForward::relu;
  double eps = 1e-5;
  bool norm_first = false;  ///< Normalises each branch's input, as GPT does, instead of each sum.
  bool bias = true;
  bool causal = false;
  bool rotary = false;
  double rotary_base = 10000;
};

/// Self-attention and then two dense layers with `hidden` units between them, each added to its input, with layer
/// normalisation. It takes x [N, L, features] or `{x, mask}`. This is PyTorch's TransformerEncoderLayer.
class TransformerBlock : public LazyLayer {
 public:
  TransformerBlock(std::int64_t heads, std::int64_t hidden, const TransformerBlockOptions& options = {});

 protected:
  Tensor forward(const Tensor& x) override;
  Tensor forward(const std::vector<Tensor>& inputs) override;
  void initialize(const Shape& input) override;
  Shape input_shape_for(const TensorDict& stored) const override;

 private:
  Tensor transform(const Tensor& x, const Tensor& mask) const;

  TransformerBlockOptions options_;
  Layer* attention_;
  Layer* widen_;
  Layer* narrow_ = nullptr;
  Layer* norms_[2] = {};
};

}  // namespace reel::nn
