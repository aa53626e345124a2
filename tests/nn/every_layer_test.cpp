// What must hold for every built-in layer.
#include <reel/nn/internal/blueprint.h>
#include <reel/nn/internal/layer_state.h>

#include <set>

#include "tests/nn/models.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

using namespace nn;
using Batch = std::vector<Tensor>;

// A model with options other than the defaults, and its inputs for so many samples of such a length.
struct Specimen {
  const char* name;
  Sequential (*make)();
  Batch (*draw)(std::int64_t samples, std::int64_t length);
};

Batch rows(std::int64_t samples, std::int64_t /*length*/) { return {randn({samples, 2})}; }
Batch images(std::int64_t samples, std::int64_t /*length*/) { return {randn({samples, 2, 6, 6})}; }
Batch volumes(std::int64_t samples, std::int64_t /*length*/) { return {randn({samples, 2, 4, 3, 3})}; }
Batch signals(std::int64_t samples, std::int64_t length) { return {randn({samples, 2, 2 * length})}; }
Batch words(std::int64_t samples, std::int64_t length) { return {randint(9, {samples, length})}; }
Batch padded(std::int64_t samples, std::int64_t length) {
  return {randn({samples, length, 4}), randint(length + 1, {samples})};
}
Batch network(std::int64_t nodes, std::int64_t edges) { return {randn({nodes, 4}), randint(nodes, {2, edges})}; }

// clang-format off
const Specimen kSpecimens[] = {
    {"convnet", every_layer, images},
    {"activations", []() -> Sequential {
       return {Dense(5), LeakyReLU(0.3), ELU(2), SiLU(), Softplus(), Sigmoid(), Tanh(), Softmax(1), LogSoftmax(2)};
     }, images},
    {"table", []() -> Sequential {
       return {TableInput(data::TableEncoder(io::Table({"a", "b"}, eye(2)))), Standardize(eye(2)), Dense(3)};
     }, rows},
    {"decoder", []() -> Sequential {
       return {ConvTranspose2D(4, 3, {.stride = 2, .padding = 1, .output_padding = {1, 0}, .groups = 2}),
               GroupNorm(2, {.eps = 0.1}), AdaptiveAvgPool({5, 3}),
               Upsample({.scale_factor = {2, 1.5}, .mode = Interpolation::bilinear}),
               Residual{Conv2D(3, 1), Tanh()}.with_shortcut(Conv2D(3, 3, {.padding = 1})), GlobalAvgPool()};
     }, images},
    {"volumes", []() -> Sequential {
       return {Conv3D(3, 2, {.stride = {2, 1, 1}, .padding = 1}), ReLU(), Upsample({.size = {4, 5, 3}}),
               AdaptiveMaxPool(2)};
     }, volumes},
    {"signals", []() -> Sequential {
       return {Conv1D(4, 3, {.padding = 2, .dilation = 2}), ReLU(), MaxPool1D(2), AvgPool1D(2, {.stride = 1}),
               GlobalMaxPool()};
     }, signals},
    {"recurrent", []() -> Sequential {
       return {Embedding(9, 3, {.padding_index = 0}), RNN(4, {.nonlinearity = Nonlinearity::relu, .bias = false}),
               Residual{GRU(4, {.layers = 2, .dropout = 0.3})}, RMSNorm({.eps = 0.1}), Transpose()};
     }, words},
    {"lengths", []() -> Sequential { return {LSTM(3, {.layers = 2, .bidirectional = true, .return_sequences = false})}; },
     padded},
    {"gpt", []() -> Sequential {
       return {Embedding(9, 4), PositionEmbedding(8),
               TransformerBlock(2, 6, {.activation = FeedForward::gelu, .norm_first = true, .causal = true}),
               TransformerBlock(1, 3, {.dropout = 0, .eps = 0.1, .bias = false, .rotary = true, .rotary_base = 9})};
     }, words},
    {"attention", []() -> Sequential { return {MultiHeadAttention(2, {.dropout = 0.2, .rotary = true})}; }, padded},
    {"network", []() -> Sequential { return {GraphConv(3)}; }, network},
};
// clang-format on

TEST(Specimens, HoldEveryBuiltInLayer) {
  std::set<std::string> seen;
  for (const Specimen& specimen : kSpecimens) {
    nn::detail::for_each_layer(specimen.make(), [&](const Layer& layer, const std::string& /*prefix*/) {
      seen.insert(nn::detail::type_name(layer));
    });
  }
  for (const auto& layer : nn::detail::built_in_layers()) EXPECT_TRUE(seen.contains(layer.name)) << layer.name;
}

class EveryLayer : public testing::TestWithParam<Specimen> {
 protected:
  static Sequential built() {
    manual_seed(3);
    Sequential model = GetParam().make();
    model.build(GetParam().draw(2, 3));
    return model;
  }

  static Tensor loss_of(Layer& model, const Batch& x) { return mean(square(sin(3 * model(x) + 1))); }

  static Tensor step(Layer& model, optim::Optimizer optimizer, const Batch& x) {
    optimizer.zero_grad();
    Tensor loss = loss_of(model, x);
    loss.backward();
    optimizer.step();
    return loss;
  }

  static void train(Layer& model, const optim::Optimizer& optimizer, int steps) {
    for (int i = 0; i < steps; ++i) step(model, optimizer, GetParam().draw(4, 5));
  }

  TemporaryFolder folder;
};

TEST_P(EveryLayer, ResumesWithTheBitsOfAnUnbrokenRun) {
  Sequential unbroken = built();
  const optim::Adam optimizer(unbroken.named_parameters(), {.lr = 0.05});
  train(unbroken, optimizer, 2);
  unbroken.save(folder / "model");
  unbroken.save_weights(folder / "weights");
  io::save_safetensors(folder / "optimizer", optimizer.state_dict());
  const Tensor generator = generator_state().clone();
  train(unbroken, optimizer, 2);

  for (const bool whole : {true, false}) {
    Sequential resumed = whole ? Sequential::load(folder / "model") : GetParam().make();
    if (!whole) resumed.load_weights(folder / "weights");
    optim::Adam again(resumed.named_parameters());
    again.load_state_dict(io::load_safetensors(folder / "optimizer"));
    generator_state().copy_(generator);
    train(resumed, again, 2);
    EXPECT_TRUE(has_state(resumed, unbroken.state_dict())) << (whole ? "saved whole" : "from its weights");
  }
}

TEST_P(EveryLayer, GivesEachParameterAGradientUnlessFrozen) {
  Sequential model = built();
  loss_of(model.eval(), GetParam().draw(6, 5)).backward();
  for (const auto& [name, parameter] : model.named_parameters()) {
    ASSERT_TRUE(parameter.grad().defined()) << name;
    EXPECT_GT(max(abs(parameter.grad())).item<float>(), 1e-8) << name;
  }
  Sequential frozen = GetParam().make();
  frozen.freeze();
  EXPECT_FALSE(frozen(GetParam().draw(2, 3)).requires_grad());
}

TEST_P(EveryLayer, TracesWithSymbolicSizes) {
  Sequential model = built();
  graph::Graph traced;
  Batch inputs;
  // The sizes that follow `samples` and `length` become symbols.
  for (const Tensor& example : GetParam().draw(101, 103)) {
    Shape shape = example.shape();
    for (Dim& size : shape) size = size == 101 ? Dim("batch") : (size > 101 ? Dim("length") : size);
    inputs.push_back(traced.input(std::to_string(inputs.size()), shape, example.dtype()));
  }
  const NoGrad no_grad;
  traced.output("y", model.eval()(inputs));
  const graph::Session session(traced);
  for (const auto& [samples, length] : {std::pair(1, 2), {5, 7}}) {
    const Batch x = GetParam().draw(samples, length);
    TensorDict named;
    for (const Tensor& input : x) named.set(std::to_string(named.size()), input);
    EXPECT_TRUE(near(session.run(named).at("y"), model(x)));
  }
}

TEST_P(EveryLayer, TrainsAlikeWhenCaptured) {
  Sequential eager = built();
  train(eager, optim::SGD(eager.parameters(), {.lr = 0.1}), 6);
  Sequential model = built();
  EXPECT_TRUE(nn::detail::is_static(model));
  const optim::SGD optimizer(model.parameters(), {.lr = 0.1});
  auto captured = graph::capture([&](const Batch& x) { return step(model, optimizer, x); });
  for (int i = 0; i < 6; ++i) captured(GetParam().draw(4, 5));
  EXPECT_LT(captured.recordings(), 3);
  for (const auto& [name, want] : eager.state_dict()) EXPECT_TRUE(near(model.state_dict().at(name), want)) << name;
}

TEST_P(EveryLayer, AgreesOnDeviceWithFloat64OnTheCpu) {
  Sequential exact = built();
  Sequential model = built();
  Batch wide = GetParam().draw(4, 5);
  Batch moved;
  for (Tensor& input : wide) {
    moved.push_back(input.to(test_device()));
    if (is_floating(input.dtype())) input = input.to(float64);
  }
  const std::vector<Tensor> want = autograd::grad(loss_of(exact.to(float64).eval(), wide), exact.parameters());
  const std::vector<Tensor> got = autograd::grad(loss_of(model.to(test_device()).eval(), moved), model.parameters());
  for (std::size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(near(got[i], want[i], 1e-4, 1e-5)) << "gradient " << i;
}

TEST_P(EveryLayer, RunsUnderAutocast) {
  Sequential model = built();
  const Batch x = GetParam().draw(4, 5);
  const Tensor want = model.eval()(x);
  const Autocast narrow(float16);
  const Tensor got = model(x);
  EXPECT_TRUE(near(got, want, 0.02, 0.02));
  sum(got).backward();
  for (const Tensor& parameter : model.parameters()) EXPECT_EQ(parameter.grad().dtype(), float32);
}

INSTANTIATE_TEST_SUITE_P(, EveryLayer, testing::ValuesIn(kSpecimens),
                         [](const testing::TestParamInfo<Specimen>& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace reel::test
