// Embeddings, recurrent layers and attention. The op table checks the functions that they are made of.
#include <cmath>

#include "tests/nn/models.h"

namespace reel::test {
namespace {

using namespace nn;

TEST(Embedding, KeepsItsPaddingRowAtZeroAndNamesABadId) {
  Embedding table(4, 2, {.padding_index = -1});
  const Tensor y = table(tensor({{1, 3, 1}}));
  EXPECT_TRUE(near(y[{0, 1}], zeros({2})));
  sum(y).backward();
  EXPECT_TRUE(near(table.weight().grad(), tensor({{0., 0.}, {2., 2.}, {0., 0.}, {0., 0.}})));
  EXPECT_TRUE(throws<IndexError>([&] { table(tensor({2, 41})); }, {"index 41", "size 4", "in embedding", "Embedding"}));
  EXPECT_TRUE(throws<IndexError>([&] { table(tensor({-1})); }, {"index -1"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)Embedding(4, 2, {.padding_index = 4}); }, {"padding_index 4"}));
  EXPECT_TRUE(throws<ShapeError>([] { PositionEmbedding(3)(ones({1, 4, 2})); }, {"at most 3", "[1, 4, 2]"}));
}

TEST(Embedding, CanBeTiedToAHead) {
  Sequential model;
  const Embedding& table = model.add(Embedding(2, 1));
  model.add(Dense::tied_to(table.weight(), {.bias = false}));
  model.load_state_dict({{"0.weight", tensor({{2.}, {3.}})}});
  model.to(float64);
  EXPECT_EQ(names_of(model.named_parameters()), "0.weight");
  EXPECT_EQ(names_of(model.state_dict()), "0.weight 1.weight");
  sum(model(tensor({0}))).backward();  // a * a + a * b
  EXPECT_TRUE(near(table.weight().grad(), tensor({{7.}, {2.}})));

  model.freeze();
  const Dense head = Dense::tied_to(table.weight());
  EXPECT_TRUE(head.weight().is_same(table.weight()));
  EXPECT_FALSE(head.weight().requires_grad());
  EXPECT_EQ(head.bias().dtype(), float64);
  EXPECT_TRUE(throws<ValueError>([] { Dense::tied_to(ones({2, 2}).requires_grad_() * 2); }, {"parameter"}));
}

TEST(Recurrent, HasPyTorchsNamesShapesAndRange) {
  LSTM lstm(25, {.layers = 2, .bias = false, .bidirectional = true});
  lstm.build({1, 2, 3});
  EXPECT_EQ(names_of(lstm.state_dict()),
            "weight_ih_l0 weight_hh_l0 weight_ih_l0_reverse weight_hh_l0_reverse "
            "weight_ih_l1 weight_hh_l1 weight_ih_l1_reverse weight_hh_l1_reverse");
  const Tensor weight = lstm.weights(1, true).weight_ih;
  EXPECT_TRUE(weight.is_same(lstm.named_parameters().at("weight_ih_l1_reverse")));
  EXPECT_EQ(weight.shape(), (Shape{100, 50}));
  EXPECT_NEAR(max(abs(weight)).item<float>(), 0.2, 0.002);
}

TEST(Recurrent, StacksLayersAndDirections) {
  GRU deep(3, {.layers = 2, .bidirectional = true});
  const Tensor x = randn({2, 4, 5});
  const Tensor first = randn({4, 2, 3});
  const auto [output, state] = deep.run(x, {first});
  Tensor y = x;
  for (const int layer : {0, 1}) {
    const RecurrentOutput along = gru(y, deep.weights(layer), {first[2 * layer]});
    const RecurrentOutput back = gru(flip(y, 1), deep.weights(layer, true), {first[2 * layer + 1]});
    y = cat({along.output, flip(back.output, 1)}, 2);
    EXPECT_TRUE(near(state.hidden.narrow(0, 2 * layer, 2), stack({along.state.hidden, back.state.hidden})));
  }
  EXPECT_TRUE(near(output, y));

  GRU last(3, {.layers = 2, .bidirectional = true, .return_sequences = false});
  last.load_state_dict(deep.state_dict());
  y = deep(x);
  EXPECT_TRUE(near(last(x), cat({y.select(1, -1).narrow(1, 0, 3), y.select(1, 0).narrow(1, 3, 3)}, 1)));
}

TEST(Recurrent, CarriesItsStateAcrossPiecesAndSingleSteps) {
  LSTM layer(4);
  const Tensor x = randn({2, 6, 3});
  const Tensor whole = layer(x);
  const RecurrentState state = layer.run(x.narrow(1, 0, 4)).state.detach();
  EXPECT_FALSE(state.cell.requires_grad());
  EXPECT_TRUE(near(layer.run(x.narrow(1, 4, 2), state).output, whole.narrow(1, 4, 2)));
  EXPECT_TRUE(
      near(lstm_cell(x.select(1, 4), layer.weights(), {state.hidden[0], state.cell[0]}).hidden, whole.select(1, 4)));
}

TEST(Recurrent, IgnoresWhateverPaddingHolds) {
  GRU layer(3, {.layers = 2, .bidirectional = true});
  const Tensor x = randn({1, 2, 4});
  const Tensor want = layer(x);
  const Tensor got = layer({cat({x, full({1, 3, 4}, NAN)}, 1), tensor({2})});
  EXPECT_TRUE(near(got, cat({want, zeros({1, 3, 6})}, 1)));
  const std::vector<Tensor> wanted = autograd::grad(sum(want), layer.parameters());
  const std::vector<Tensor> found = autograd::grad(sum(got), layer.parameters());
  for (std::size_t i = 0; i < wanted.size(); ++i) EXPECT_TRUE(near(found[i], wanted[i]));
}

TEST(Recurrent, RefusesWhatDoesNotFit) {
  GRU layer(3);
  const Tensor x = ones({2, 4, 5});
  EXPECT_TRUE(throws<ValueError>([&] { layer.weights(); }, {"not built"}));
  EXPECT_TRUE(throws<ShapeError>([&] { layer(ones({4, 5})); }, {"GRU", "[N, T, features]", "[4, 5]"}));
  EXPECT_TRUE(throws<ShapeError>([&] { layer.run(x, {ones({2, 3})}); }, {"[1, 2, 3]", "[2, 3]"}));
  EXPECT_TRUE(throws<ValueError>([&] { layer.run(x, {ones({1, 2, 3}), ones({1, 2, 3})}); }, {"LSTM"}));
  EXPECT_FALSE(layer.built());
  LSTM other(3);
  other(x);
  EXPECT_TRUE(throws<ShapeError>([&] { layer.load_state_dict(other.state_dict()); }, {"[12, 5]", "[9, 5]"}));
  EXPECT_TRUE(throws<IndexError>([&] { other.weights(0, true); }, {"reverse"}));
  EXPECT_TRUE(throws<ValueError>([] { (void)RNN(3, {.layers = 0}); }, {"RNN", "layers"}));
}

TEST(Attention, AFullyMaskedRowGivesZerosAndFiniteGradients) {
  for (const Tensor& mask : {tensor({{false}, {true}}), tensor({{-HUGE_VAL}, {0.}})}) {
    for (const double dropped : {0.0, 0.5}) {
      const Tensor x = randn({2, 3}).requires_grad_();
      const Tensor y = scaled_dot_product_attention(x, x, x, {.mask = mask, .dropout = dropped});
      EXPECT_TRUE(identical(abs(y[0]), zeros({3})));
      const Tensor first = autograd::grad(sum(y), {x}, {.create_graph = true})[0];
      EXPECT_TRUE(all(isfinite(first + autograd::grad(sum(square(first)), {x})[0])).item<bool>());
    }
  }
}

TEST(Attention, KeepsItsScoresWideUnderAutocast) {
  const Tensor x = full({1, 2, 64}, 40.0).requires_grad_();
  const Autocast narrow(float16);
  for (const double dropped : {0.0, 1e-9}) {
    const Tensor y = scaled_dot_product_attention(x, x, x, {.dropout = dropped});
    EXPECT_TRUE(near(y, x, 1e-3));
    EXPECT_TRUE(near(autograd::grad(sum(y), {x}, {.create_graph = true})[0], ones_like(x), 1e-3));
  }
}

TEST(Sequential, GivesLengthsMasksAndEdgesToEveryLayerThatTakesThem) {
  Sequential words{Embedding(5, 4), Residual{Dense(4), GRU(2, {.bidirectional = true})}, TransformerBlock(2, 3),
                   Sequential{TransformerBlock(2, 3), LSTM(2, {.return_sequences = false})}, Dense(2)};
  const Tensor alone = words.eval()(tensor({{1, 2}}));
  EXPECT_TRUE(near(words({tensor({{1, 2, 3, 4}}), tensor({2})}), alone));
  EXPECT_TRUE(near(words.predict({tensor({{1, 2, 0}}), tensor({2})}), alone));

  Sequential blocks{TransformerBlock(2, 3), TransformerBlock(2, 3)};
  const Tensor x = randn({1, 2, 4});
  blocks.eval();
  EXPECT_TRUE(near(blocks({cat({x, full({1, 1, 4}, NAN)}, 1), tensor({2})}).narrow(1, 0, 2), blocks(x)));
  EXPECT_TRUE(throws<ShapeError>([&] { blocks({x, ones({2, 2})}); }, {"[1, L, S]", "[N, 1, S]"}));

  Sequential network{GraphConv(3), ReLU(), GraphConv(2)};
  const Tensor edges = tensor({{0, 1}, {1, 0}});
  const Tensor y = network({x[0], edges});
  EXPECT_TRUE(near(y, network[2]({relu(network[0]({x[0], edges})), edges})));

  Sequential own{TwoInputs(), GRU(2)};
  EXPECT_EQ(own({tensor({0, 1}), ones({1, 2, 3})}).shape(), (Shape{1, 2, 2}));
  EXPECT_TRUE(throws<ValueError>([&] { Sequential{Dense(1), ReLU()}({x, x}); }, {"2 inputs"}));
}

TEST(Attention, DropsWeightsAndTakesAScale) {
  const Tensor weights = scaled_dot_product_attention(zeros({500, 1}), zeros({8, 1}), eye(8), {.dropout = 0.75});
  EXPECT_TRUE(all((weights == 0) | (weights == 0.5)).item<bool>());
  EXPECT_NEAR(mean(weights).item<double>(), 0.125, 0.015);
  EXPECT_TRUE(near(scaled_dot_product_attention(ones({1, 1}), tensor({{0.}, {1.}}), eye(2), {.scale = std::log(3)}),
                   tensor({{0.25, 0.75}})));
}

TEST(MultiHeadAttention, GivesEachHeadItsOwnFeatures) {
  const Tensor weight = randn({12, 4});
  const Tensor bias = randn({12});
  MultiHeadAttention layer(2, {.rotary = true});
  layer.load_state_dict(
      {{"in_proj_weight", weight}, {"in_proj_bias", bias}, {"out_proj.weight", eye(4)}, {"out_proj.bias", ones({4})}});
  const std::vector<Tensor> x = {randn({3, 2, 4}), randn({3, 5, 4}), randn({3, 5, 4})};
  for (const int head : {0, 1}) {
    const auto part = [&](int i) { return linear(x[i], weight, bias).narrow(2, 4 * i + 2 * head, 2); };
    const Tensor scores = matmul(rotary_embedding(part(0)), rotary_embedding(part(1)).transpose()) / std::sqrt(2);
    EXPECT_TRUE(near(layer(x).narrow(2, 2 * head, 2), matmul(softmax(scores), part(2)) + 1, 1e-5, 1e-5));
  }
}

TEST(MultiHeadAttention, TakesEachFormOfMask) {
  MultiHeadAttention layer(2);
  const Tensor x = randn({2, 3, 4});
  const Tensor second = x.narrow(0, 1, 1);
  const Tensor want = cat({layer(x.narrow(0, 0, 1)), layer({second, second.narrow(1, 0, 2), second.narrow(1, 0, 2)})});
  const Tensor seen = tensor({{{true, true, true}}, {{true, true, false}}});
  for (const Tensor& mask : {tensor({3, 2}), seen, seen.unsqueeze(1), where(seen, 0.0, -HUGE_VAL)})
    EXPECT_TRUE(near(layer({x, mask}), want));
  EXPECT_TRUE(throws<IndexError>([&] { layer({x, tensor({3, 4})}); }, {"length 4"}));
  EXPECT_TRUE(throws<ShapeError>([&] { layer({x, seen.to(int64)}); }, {"lengths", "to(bool_)"}));
  EXPECT_TRUE(throws<ShapeError>([&] { MultiHeadAttention(3)(x); }, {"4 features", "3 heads"}));

  MultiHeadAttention across(2, {.bias = false, .key_features = 5});
  EXPECT_EQ(across({x, ones({2, 7, 5}), ones({2, 7, 4})}).shape(), x.shape());
  EXPECT_EQ(names_of(across.state_dict()), "q_proj_weight k_proj_weight v_proj_weight out_proj.weight");
}

TEST(TransformerBlock, PutsItsNormsAsAskedAndNeverLooksAhead) {
  const Tensor x = randn({2, 5, 4});
  for (const bool norm_first : {false, true}) {
    TransformerBlock block(2, 6, {.norm_first = norm_first, .bias = false, .causal = true});
    const Tensor y = block.eval()(x);
    const TensorDict state = block.state_dict();
    EXPECT_EQ(names_of(state),
              "self_attn.in_proj_weight self_attn.out_proj.weight linear1.weight linear2.weight norm1.weight "
              "norm2.weight");
    MultiHeadAttention attend(2, {.bias = false, .causal = true});
    attend.load_state_dict({{"in_proj_weight", state.at("self_attn.in_proj_weight")},
                            {"out_proj.weight", state.at("self_attn.out_proj.weight")}});
    const auto inner = [&](const Tensor& t) { return norm_first ? layer_norm(t, {4}) : t; };
    const auto outer = [&](const Tensor& t) { return norm_first ? t : layer_norm(t, {4}); };
    const Tensor h = outer(x + attend(inner(x)));
    const Tensor wide = relu(linear(inner(h), state.at("linear1.weight")));
    EXPECT_TRUE(near(y, outer(h + linear(wide, state.at("linear2.weight")))));
    EXPECT_TRUE(near(block(x.narrow(1, 0, 3)), y.narrow(1, 0, 3)));
    EXPECT_FALSE(near(block.train()(x), y));
  }
}

}  // namespace
}  // namespace reel::test
