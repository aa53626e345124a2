// The layers that a saved model may hold, under the names that it has for them.
#include <reel/core/ops/creation.h>
#include <reel/nn/internal/blueprint.h>
#include <reel/nn/nn.h>

namespace reel::nn::detail {
namespace {

template <class L, class Make>
BuiltInLayer row(const char* name, Make /*make*/) {
  return {name, &typeid(L), [](const Arguments& a) -> std::unique_ptr<Layer> {
            return std::unique_ptr<Layer>(new L(Make()(a)));  // NOLINT(modernize-make-unique): saves compile time
          }};
}

template <class L>
BuiltInLayer row(const char* name) {
  return row<L>(name, [](const Arguments& /*a*/) { return L(); });
}

template <class L>
BuiltInLayer pooling_row(const char* name) {
  return row<L>(name,
                [](const Arguments& a) { return L(a["window"], {.stride = a["stride"], .padding = a["padding"]}); });
}

template <class L>
BuiltInLayer convolution_row(const char* name) {
  return row<L>(name, [](const Arguments& a) {
    return L(a["filters"], a["kernel_size"],
             {.stride = a["stride"],
              .padding = a["padding"],
              .dilation = a["dilation"],
              .groups = a["groups"],
              .bias = a["bias"]});
  });
}

RecurrentLayerOptions recurrent_options(const Arguments& a) {
  return {a["layers"], a["bias"], a["dropout"], a["bidirectional"], a["return_sequences"]};
}

RNNOptions rnn_options(const Arguments& a) {
  return {a["layers"], a["nonlinearity"], a["bias"], a["dropout"], a["bidirectional"], a["return_sequences"]};
}

Embedding embedding_from(const Arguments& a) {
  const std::int64_t count = a["count"];
  const std::int64_t features = a["features"];
  a.expect_stored({count, features});
  return {count, features, {a.optional<std::int64_t>("padding_index")}};
}

Upsample upsample_from(const Arguments& a) {
  InterpolateOptions options{.mode = a["mode"], .align_corners = a["align_corners"]};
  for (const std::int64_t length : a["size"].operator Ints()) options.size.push_back(length);
  options.scale_factor = ScaleFactors(a["scale_factor_0"], a["scale_factor_1"], a["scale_factor_2"]);
  options.scale_factor.count = a["scale_factors"];
  return Upsample(options);
}

Residual residual_from(const Arguments& a) {
  Residual residual(a.layer("body"));
  const bool has_shortcut = a["has_shortcut"];
  if (has_shortcut) return std::move(residual).with_shortcut(a.layer("shortcut"));
  return residual;
}

}  // namespace

std::span<const BuiltInLayer> built_in_layers() {
  static const BuiltInLayer kRows[] = {
      row<Dense>("Dense", [](const Arguments& a) { return Dense(a["units"], {.bias = a["bias"]}); }),
      convolution_row<Conv1D>("Conv1D"),
      convolution_row<Conv2D>("Conv2D"),
      convolution_row<Conv3D>("Conv3D"),
      row<ConvTranspose2D>("ConvTranspose2D",
                           [](const Arguments& a) {
                             return ConvTranspose2D(a["filters"], a["kernel_size"],
                                                    {.stride = a["stride"],
                                                     .padding = a["padding"],
                                                     .output_padding = a["output_padding"],
                                                     .dilation = a["dilation"],
                                                     .groups = a["groups"],
                                                     .bias = a["bias"]});
                           }),
      pooling_row<MaxPool1D>("MaxPool1D"),
      pooling_row<AvgPool1D>("AvgPool1D"),
      pooling_row<MaxPool2D>("MaxPool2D"),
      pooling_row<AvgPool2D>("AvgPool2D"),
      row<AdaptiveAvgPool>("AdaptiveAvgPool",
                           [](const Arguments& a) { return AdaptiveAvgPool(a["size"].operator Ints()); }),
      row<AdaptiveMaxPool>("AdaptiveMaxPool",
                           [](const Arguments& a) { return AdaptiveMaxPool(a["size"].operator Ints()); }),
      row<GlobalAvgPool>("GlobalAvgPool"),
      row<GlobalMaxPool>("GlobalMaxPool"),
      row<Upsample>("Upsample", [](const Arguments& a) { return upsample_from(a); }),
      row<BatchNorm>("BatchNorm", [](const Arguments& a) { return BatchNorm({a["momentum"], a["eps"], a["affine"]}); }),
      row<Standardize>("Standardize",
                       [](const Arguments& a) {
                         const std::int64_t features = a["features"];
                         a.expect_stored({2, features});
                         return Standardize(zeros({features}), ones({features}), {.axis = a["axis"]});
                       }),
      row<TableInput>("TableInput",
                      [](const Arguments& a) { return TableInput(data::TableEncoder::from_json(a["encoder"])); }),
      row<LayerNorm>("LayerNorm",
                     [](const Arguments& a) { return LayerNorm({a["axes"], a["eps"], a["affine"], a["bias"]}); }),
      row<RMSNorm>("RMSNorm",
                   [](const Arguments& a) { return RMSNorm({a["axes"], a.optional<double>("eps"), a["affine"]}); }),
      row<GroupNorm>("GroupNorm", [](const Arguments& a) { return GroupNorm(a["groups"], {a["eps"], a["affine"]}); }),
      row<Embedding>("Embedding", [](const Arguments& a) { return embedding_from(a); }),
      row<PositionEmbedding>("PositionEmbedding",
                             [](const Arguments& a) { return PositionEmbedding(a["max_length"]); }),
      row<RNN>("RNN", [](const Arguments& a) { return RNN(a["units"], rnn_options(a)); }),
      row<GRU>("GRU", [](const Arguments& a) { return GRU(a["units"], recurrent_options(a)); }),
      row<LSTM>("LSTM", [](const Arguments& a) { return LSTM(a["units"], recurrent_options(a)); }),
      row<MultiHeadAttention>("MultiHeadAttention",
                              [](const Arguments& a) {
                                return MultiHeadAttention(
                                    a["heads"], {a["dropout"], a["bias"], a["causal"], a["rotary"], a["rotary_base"],
                                                 a["key_features"], a["value_features"]});
                              }),
      row<TransformerBlock>("TransformerBlock",
                            [](const Arguments& a) {
                              return TransformerBlock(a["heads"], a["hidden"],
                                                      {a["dropout"], a["activation"], a["eps"], a["norm_first"],
                                                       a["bias"], a["causal"], a["rotary"], a["rotary_base"]});
                            }),
      row<GraphConv>(
          "GraphConv",
          [](const Arguments& a) { return GraphConv(a["units"], {a["self_loops"], a["normalize"], a["bias"]}); }),
      row<Residual>("Residual", [](const Arguments& a) { return residual_from(a); }),
      row<Dropout>("Dropout", [](const Arguments& a) { return Dropout(a["p"]); }),
      row<Flatten>("Flatten"),
      row<Transpose>("Transpose", [](const Arguments& a) { return Transpose(a["first"], a["second"]); }),
      row<ReLU>("ReLU"),
      row<GELU>("GELU"),
      row<SiLU>("SiLU"),
      row<Softplus>("Softplus"),
      row<Sigmoid>("Sigmoid"),
      row<Tanh>("Tanh"),
      row<LeakyReLU>("LeakyReLU", [](const Arguments& a) { return LeakyReLU(a["negative_slope"]); }),
      row<ELU>("ELU", [](const Arguments& a) { return ELU(a["alpha"]); }),
      row<Softmax>("Softmax", [](const Arguments& a) { return Softmax(a["axis"]); }),
      row<LogSoftmax>("LogSoftmax", [](const Arguments& a) { return LogSoftmax(a["axis"]); }),
  };
  return kRows;
}

}  // namespace reel::nn::detail
