// Layers.
#include <reel/io/table.h>
#include <reel/nn/nn.h>

#include "tests/parity/cases.h"

namespace reel::test {
namespace {

using namespace nn;

#define LAYER(name, made, ...) cases.layer(name, [] { return made; }, {__VA_ARGS__})

void add_plain_layers(Cases& cases) {
  const Arg x = in({2, 3, 5}).over(-3, 3);
  LAYER("Dense", Dense(4), x);
  LAYER("ReLU", ReLU(), x);
  LAYER("LeakyReLU", LeakyReLU(0.2), x);
  LAYER("ELU", ELU(0.7), x);
  LAYER("GELU", GELU(), x);
  LAYER("SiLU", SiLU(), x);
  LAYER("Softplus", Softplus(), x);
  LAYER("Sigmoid", Sigmoid(), x);
  LAYER("Tanh", Tanh(), x);
  LAYER("Softmax", Softmax(1), x);
  LAYER("LogSoftmax", LogSoftmax(), x);
  LAYER("Flatten", Flatten(), x);
  LAYER("Transpose", Transpose(), x);
  LAYER("Dropout of everything", Dropout(1), x);
  LAYER("Lambda", Lambda([](const Tensor& t) { return sin(t); }), x);
  LAYER("Sequential", (Sequential{Dense(4), ReLU(), Dense(2)}), x);
  LAYER("Residual", (Residual{Dense(4), Tanh()}.with_shortcut(Dense(4))), x);

  LAYER("BatchNorm", BatchNorm(), in({4, 3, 5, 2}));
  LAYER("LayerNorm", LayerNorm({.last_axes = 2}), x);
  LAYER("LayerNorm without bias", LayerNorm({.eps = 0.1, .bias = false}), x);
  LAYER("RMSNorm", RMSNorm(), x.over(-1e-3, 1e-3));
  LAYER("GroupNorm", GroupNorm(2), in({2, 6, 3, 2}));
  LAYER("Standardize", Standardize(tensor({1., 2., 3.}), tensor({4., 5., 6.})), x);
  LAYER("TableInput", TableInput(data::TableEncoder(io::Table({"a", "b"}, eye(2)))), in({3, 2}));
  LAYER("GraphConv", GraphConv(3), in({6, 4}), positions({2, 14}, 0, 6));
}

void add_image_layers(Cases& cases) {
  const Arg line = in({2, 4, 9});
  const Arg image = in({2, 4, 7, 6});
  const Arg volume = in({2, 4, 5, 4, 3});
  LAYER("Conv1D", Conv1D(6, 3, {.stride = 2, .padding = 1, .dilation = 2, .groups = 2}), line);
  LAYER("Conv2D", Conv2D(6, {3, 2}, {.stride = {2, 1}, .padding = 1, .groups = 2}), image);
  LAYER("Conv3D", Conv3D(2, {3, 2, 1}, {.stride = {2, 1, 1}, .padding = 1, .groups = 2, .bias = false}), volume);
  LAYER("ConvTranspose2D", ConvTranspose2D(6, 3, {.stride = 2, .padding = 1, .output_padding = 1, .groups = 2}), image);
  LAYER("MaxPool1D", MaxPool1D(3, {.stride = 2, .padding = 1}), line);
  LAYER("AvgPool1D", AvgPool1D(2), line);
  LAYER("MaxPool2D", MaxPool2D(2), image.tied());
  LAYER("AvgPool2D", AvgPool2D(3, {.stride = 2, .padding = 1}), image);
  LAYER("AdaptiveAvgPool", AdaptiveAvgPool({3, 4}), image);
  LAYER("AdaptiveMaxPool", AdaptiveMaxPool(2), volume.tied());
  LAYER("GlobalAvgPool", GlobalAvgPool(), image);
  LAYER("GlobalMaxPool", GlobalMaxPool(), image.tied());
  LAYER("Upsample", Upsample({.scale_factor = 2, .mode = Interpolation::bilinear}), image);
}

Tensors from_state(Recurrent& layer, X x) {
  const auto [output, state] = layer.run(x[0], {x[2], x.size() > 3 ? x[3] : Tensor()}, x[1]);
  return state.cell.defined() ? Tensors{output, state.hidden, state.cell} : Tensors{output, state.hidden};
}

void add_sequence_layers(Cases& cases) {
  const Arg x = in({3, 5, 8});
  const Arg lengths = positions({3}, 1, 6);
  const Arg state = in({4, 3, 6});
  constexpr RecurrentLayerOptions kDeep = {.layers = 2, .bidirectional = true};
  LAYER("Embedding", Embedding(7, 4, {.padding_index = -2}), positions({3, 9}, 0, 7));
  LAYER("PositionEmbedding", PositionEmbedding(9), x);
  cases.layer("RNN", [=] { return RNN(6, {.layers = 2, .bidirectional = true}); }, {x, lengths, state}, from_state);
  cases.layer("GRU", [=] { return GRU(6, kDeep); }, {x, lengths, state}, from_state);
  cases.layer("LSTM", [=] { return LSTM(6, kDeep); }, {x, lengths, state, state}, from_state);
  LAYER("RNN with relu", RNN(6, {.nonlinearity = Nonlinearity::relu, .bias = false}), x);
  LAYER("GRU to its last state", GRU(6, {.layers = 2, .bidirectional = true, .return_sequences = false}), x, lengths);

  LAYER("MultiHeadAttention", MultiHeadAttention(2, {.causal = true}), x);
  LAYER("MultiHeadAttention across", MultiHeadAttention(4, {.key_features = 3, .value_features = 2}), in({3, 4, 8}),
        in({3, 5, 3}), in({3, 5, 2}), lengths);
  LAYER("MultiHeadAttention with added mask", MultiHeadAttention(2, {.bias = false}), x, in({3, 5, 5}));
  LAYER("TransformerBlock", TransformerBlock(2, 12, {.dropout = 0}), x, lengths);
  LAYER("TransformerBlock as in GPT",
        TransformerBlock(
            2, 12, {.dropout = 0, .activation = FeedForward::gelu, .norm_first = true, .bias = false, .causal = true}),
        x);
}

void add_cells(Cases& cases) {
  const auto inputs = [](std::int64_t gates) {
    const std::int64_t rows = 4 * gates;
    return std::vector<Arg>{in({3, 2}), in({rows, 2}), in({rows, 4}), in({rows}), in({rows}), in({3, 4}), in({3, 4})};
  };
  const auto add = [&](const char* name, decltype(&gru_cell) cell, std::int64_t gates) {
    cases.function(name, inputs(gates), [=](X x) { return Tensors{cell(x[0], {x[1], x[2], x[3], x[4]}, x[5])}; });
  };
  add("rnn_tanh_cell", rnn_tanh_cell, 1);
  add("rnn_relu_cell", rnn_relu_cell, 1);
  add("gru_cell", gru_cell, 3);
  cases.function("lstm_cell", inputs(4), [](X x) {
    const auto [hidden, cell] = lstm_cell(x[0], {x[1], x[2], x[3], x[4]}, {x[5], x[6]});
    return Tensors{hidden, cell};
  });
}

}  // namespace

void add_layer_cases(Cases& cases) {
  add_plain_layers(cases);
  add_image_layers(cases);
  add_sequence_layers(cases);
  add_cells(cases);
}

}  // namespace reel::test
