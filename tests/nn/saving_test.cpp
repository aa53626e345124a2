// Checkpoints in a loop of one's own, partial loads, and whole models.
#include <reel/nn/internal/blueprint.h>

#include "tests/nn/models.h"
#include "tests/support/fixtures.h"

namespace reel::test {
namespace {

using namespace nn;
using Names = std::vector<std::string>;

class Saving : public testing::Test {
 protected:
  void step(Layer& model, optim::Optimizer& optimizer) const {
    optimizer.zero_grad();
    cross_entropy(model(x), y).backward();
    optimizer.step();
  }

  // Writes the file again, with a piece of one metadata entry replaced.
  void tamper(const std::string& key, const std::string& piece, const std::string& replacement) const {
    io::Metadata metadata = io::load_safetensors_metadata(path);
    std::string& text = metadata.at(key);
    text.replace(text.find(piece), piece.size(), replacement);
    io::save_safetensors(path, io::load_safetensors(path), metadata);
  }

  const TemporaryFolder folder;
  const std::string path = folder / "file";
  const Tensor x = randn({4, 2, 6, 6});
  const Tensor y = randint(3, {4});
};

TEST_F(Saving, ACheckpointCarriesTheOptimizersOptionsTheGeneratorAndExtras) {
  Sequential model = every_layer();
  model.build(x.shape());
  optim::SGD optimizer(model.named_parameters(), {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01});
  step(model, optimizer);
  save_checkpoint(path, model, optimizer, {{"step", tensor(1)}});
  step(model, optimizer);

  Sequential resumed = every_layer();
  resumed.build(x.shape());
  const TensorDict untouched = copy_of_state(resumed);
  EXPECT_TRUE(throws<ValueError>([&] { load_checkpoint(path, resumed, optim::Adam(resumed.named_parameters())); },
                                 {"'SGD'", "'Adam'", path}));
  const optim::SGD of_a_part(resumed[0].named_parameters());
  EXPECT_TRUE(throws<ValueError>([&] { load_checkpoint(path, resumed, of_a_part); }));
  EXPECT_EQ(of_a_part.options()["momentum"], 0);
  EXPECT_TRUE(has_state(resumed, untouched));
  EXPECT_EQ(load_checkpoint(path, resumed, of_a_part, {.partial = true}).report.unused, Names{"optimizer"});

  optim::SGD plain(resumed.named_parameters());
  EXPECT_EQ(load_checkpoint(path, resumed, plain).extra.at("step").item<int>(), 1);
  step(resumed, plain);
  EXPECT_TRUE(has_state(resumed, model.state_dict()));

  tamper("reel.checkpoint_version", "1", "2");
  EXPECT_TRUE(throws<IOError>([&] { load_checkpoint(path, resumed, plain); }, {path, "version 2"}));
  EXPECT_TRUE(throws<IOError>([&] { resumed.load_weights(path); }, {"version 2"}));
  model.save_weights(path);
  EXPECT_TRUE(throws<IOError>([&] { load_checkpoint(path, resumed, plain); }, {"no checkpoint"}));
}

TEST_F(Saving, APartialLoadTakesWhatFitsAndReportsTheRest) {
  Sequential trained{Dense(4), Dense(10)};
  trained.build({1, 2});
  trained.save_weights(path);
  for (const bool built : {false, true}) {
    Sequential model{Dense(4), Dense(3)};
    if (built) model.build({1, 2});
    EXPECT_TRUE(throws<ShapeError>([&] { model.load_weights(path); }));
    const LoadReport report = model.load_weights(path, {.partial = true});
    EXPECT_EQ(report.missing, built ? (Names{"1.weight", "1.bias"}) : Names{"1.*"});
    EXPECT_EQ(report.unused, (Names{"1.weight", "1.bias"}));
    EXPECT_TRUE(has_state(model[0], trained[0].state_dict()));
    EXPECT_EQ(model(ones({1, 2})).size(1), 3);
  }
  EXPECT_TRUE(throws<ValueError>([&] { Dense(4).load_weights(path, {.partial = true}); }, {"none of the stored"}));
}

struct Example {
  Sequential model;
  std::vector<Tensor> input;
};

// Each built-in layer, with no argument at its default. Fixtures hold these models, so a new layer gets a new one.
std::vector<Example> every_built_in_layer() {
  std::vector<Example> examples;
  const auto add = [&](Sequential model, const nn::Tensors& input) {
    examples.push_back({std::move(model), input.list()});
  };
  add({Conv2D(4, {3, 2}, {.stride = {2, 1}, .padding = 2, .dilation = {1, 2}, .groups = 2, .bias = false}),
       BatchNorm({.momentum = 0.3, .eps = 0.1, .affine = false}), MaxPool2D(3, {.stride = 1, .padding = 1}),
       AvgPool2D({2, 3}, {.stride = 2, .padding = 1}), LayerNorm({.last_axes = 2, .eps = 0.2, .affine = false}),
       Flatten(), Dropout(0.25), Dense(5, {.bias = false})},
      randn({3, 2, 7, 8}));
  add({LeakyReLU(0.3), ELU(0.7), GELU(), SiLU(), Tanh(), ReLU(), Softplus(), Sigmoid(), Softmax(0), LogSoftmax(1)},
      randn({3, 4, 2}));
  add({TableInput(data::TableEncoder(io::Table({"a", "b"}, randn({4, 2})))),
       Standardize(randn({5, 3, 2}), {.axis = -1})},
      randn({2, 3, 2}));
  add({ConvTranspose2D(
           4, {3, 2},
           {.stride = 2, .padding = 1, .output_padding = {1, 0}, .dilation = {1, 2}, .groups = 2, .bias = false}),
       GroupNorm(2, {.eps = 0.3, .affine = false}), AdaptiveAvgPool({3, 2}),
       Upsample({.scale_factor = {2, 1.5}, .mode = Interpolation::bilinear, .align_corners = true}),
       Residual{Dense(2), Tanh()}.with_shortcut(Dense(2)), GlobalAvgPool()},
      randn({2, 2, 3, 3}));
  add({Conv3D(2, 2), Upsample({.size = {2, 3, 4}}), AdaptiveMaxPool(2), GlobalMaxPool()}, randn({2, 1, 3, 3, 3}));
  add({Embedding(5, 4, {.padding_index = 1}), PositionEmbedding(7), Conv1D(3, 2, {.padding = 2}),
       MaxPool1D(3, {.stride = 1, .padding = 1}), AvgPool1D(2, {.stride = 2, .padding = 1}),
       MultiHeadAttention(2, {.dropout = 0.3, .bias = false, .causal = true, .rotary = true, .rotary_base = 7}),
       TransformerBlock(2, 3, {0.2, FeedForward::gelu, 0.1, true, false, true, true, 5}),
       RMSNorm({.last_axes = 2, .eps = 0.4, .affine = false}),
       RNN(3, {.nonlinearity = Nonlinearity::relu, .bias = false}),
       GRU(2, {.layers = 2, .dropout = 0.4, .bidirectional = true}), LSTM(2, {.return_sequences = false})},
      randint(5, {3, 6}));
  add({GraphConv(3, {.self_loops = false, .normalize = false, .bias = false})}, {randn({4, 2}), randint(4, {2, 6})});
  add({Dense(5), Transpose(-2, 1)}, randn({2, 3, 4, 2}));
  return examples;
}

TEST_F(Saving, EveryBuiltInLayerSavesWhole) {
  std::string architectures;
  for (auto& [model, input] : every_built_in_layer()) {
    model(input);
    model.save(path);
    architectures += io::load_safetensors_metadata(path).at("reel.architecture");
    Sequential loaded = Sequential::load(path);
    for (const bool training : {true, false}) {
      manual_seed(3);
      const Tensor want = model.train(training)(input);
      manual_seed(3);
      EXPECT_TRUE(identical(loaded.train(training)(input), want)) << model.summary();
    }
    EXPECT_TRUE(has_state(loaded, model.state_dict()));
  }
  for (const auto& row : nn::detail::built_in_layers()) {
    EXPECT_TRUE(mentions(architectures, {std::string("\"type\":\"") + row.name + '"'})) << "add an example of it";
  }
}

// The layers come from the code above, and only the weights from the file.
TEST(FormatVersion1, OfEveryBuiltInLayerLoads) {
  int number = 0;
  for (Example& example : every_built_in_layer()) {
    example.model(example.input);
    const std::string path = fixture(REEL_NN_TESTS "/fixtures/layers_" + std::to_string(++number) + "_v1.safetensors",
                                     [&](const std::string& missing) { example.model.save(missing); });
    example.model.load_state_dict(io::load_safetensors(path));
    Sequential loaded = Sequential::load(path);
    for (const bool training : {true, false}) {
      manual_seed(3);
      const Tensor want = example.model.train(training)(example.input);
      manual_seed(3);
      EXPECT_TRUE(identical(loaded.train(training)(example.input), want)) << path;
    }
  }
}

TEST_F(Saving, AWholeModelKeepsItsNamesNestingDtypeAndFrozenParts) {
  Sequential model;
  model.add("the \"base\"", Sequential{Dense(3), BatchNorm()}).freeze();
  model.add("head", Dense(1));
  model.to(bfloat16).build({1, 2});
  model.save(path);
  const Sequential loaded = Sequential::load(path);
  EXPECT_TRUE(has_state(loaded, model.state_dict()));
  for (const auto& [name, parameter] : loaded.named_parameters()) {
    EXPECT_EQ(parameter.requires_grad(), name.starts_with("head")) << name;
  }
  EXPECT_NO_THROW(model.load_weights(path));
}

TEST_F(Saving, AWholeModelRefusesWhatAFileCannotHold) {
  struct Wider : Dense {
    Wider() : Dense(2) {}
  };
  Sequential own{Dense(1), Wider()};
  EXPECT_TRUE(throws<ValueError>([&] { own.save(path); }, {"not built"}));
  own.build({1, 2});
  EXPECT_TRUE(throws<ValueError>([&] { own.save(path); }, {"layer '1' (Wider)", "save_weights"}));
  own.save_weights(path);
  EXPECT_TRUE(throws<IOError>([&] { Sequential::load(path); }, {"no saved model"}));
}

TEST_F(Saving, ADamagedModelIsRefusedByName) {
  Sequential model{Dense(3), LayerNorm()};
  model.build({1, 2});
  const std::string dense = R"({"arguments":{"bias":true,"units":3},"name":"0","type":"Dense"})";
  std::string deep = dense;
  for (int i = 0; i < 200; ++i) deep = R"({"name":"0","type":"Sequential","layers":[)" + std::move(deep) + "]}";
  std::string many;
  for (int i = 0; i < 10'000; ++i) many += R"({"type":"ReLU","name":"n)" + std::to_string(i) + "\"},";
  const std::vector<Names> cases{{"Dense", "Dynamite", "'Dynamite'"},
                                 {"\"units\":3", "\"units\":999999999999", "[3, 2]"},
                                 {"\"units\":3", "\"units\":\"3\"", "'units'"},
                                 {"\"units\"", "\"unity\"", "'units' is missing"},
                                 {"\"axes\":1", "\"axes\":4294967297", "out of range"},
                                 {"\"name\":\"1\"", "\"name\":\"0\"", "taken"},
                                 {"]", "", "not JSON"},
                                 {dense, "7", "is missing"},
                                 {dense, deep, "nested"},
                                 {dense, many + dense, "10000 layers"}};
  for (const Names& damage : cases) {
    model.save(path);
    tamper("reel.architecture", damage[0], damage[1]);
    EXPECT_TRUE(throws<IOError>([&] { Sequential::load(path); }, {path, damage[2]}));
  }
  model.save(path);
  tamper("reel.architecture", "\"units\":3", "\"units\":9000000000");
  io::save_safetensors(path, {{"0.weight", zeros({9'000'000'000, 0})}}, io::load_safetensors_metadata(path));
  EXPECT_TRUE(throws<IOError>([&] { Sequential::load(path); }, {path, "[9000000000, 0]"}));
  tamper("reel.model_version", "1", "2");
  EXPECT_TRUE(throws<IOError>([&] { Sequential::load(path); }, {"version 2"}));
}

}  // namespace
}  // namespace reel::test
