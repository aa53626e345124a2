// What every layer has: children, building, modes, placement and weights files.
#include <fstream>
#include <thread>

#include "tests/nn/models.h"

namespace reel::test {
namespace {

template <class Argument>
constexpr bool kFreezeTakes = requires(nn::Layer& layer, Argument argument) { layer.freeze(argument); };
static_assert(kFreezeTakes<bool> && !kFreezeTakes<const char*> && !kFreezeTakes<int>);
template <class Figures>
constexpr bool kTakesPositions = requires(Figures figures) { figures[0]; };
static_assert(!kTakesPositions<nn::Logs>);

using namespace nn;

struct Block : Layer {
  Dense& inner = add("inner", Dense(3));
  Tensor gain = add_parameter("gain", ones({1}));
  Tensor forward(const Tensor& x) override { return gain * inner(x); }
};

static_assert(!std::is_copy_constructible_v<Dense> && !std::is_copy_constructible_v<Block>);

TEST(Layer, ReferencesToChildrenSurviveAMove) {
  Block block;
  const Dense& inner = block.inner;
  Sequential outer;
  outer.add("block", std::move(block));
  Sequential moved = std::move(outer);
  moved(ones({1, 2}));
  EXPECT_EQ(names_of(moved.named_parameters()), "block.gain block.inner.weight block.inner.bias");
  EXPECT_TRUE(inner.weight().is_same(moved.parameters()[1]));
  // NOLINTNEXTLINE(bugprone-use-after-move): that is the mistake under test
  EXPECT_TRUE(throws<ValueError>([&] { block(ones({1, 2})); }, {"moved"}));
}

TEST(Layer, AChildCanBeReplaced) {
  Block block;
  block.build({1, 2});
  block.inner = Dense(7);
  EXPECT_EQ(block(ones({1, 2})).shape(), (Shape{1, 7}));
  EXPECT_EQ(block.named_parameters().at("inner.weight").shape(), (Shape{7, 2}));
}

TEST(Layer, ParametersNameAnUnbuiltChild) {
  Sequential model{ReLU(), Block()};
  EXPECT_TRUE(throws<ValueError>([&] { model.parameters(); }, {"'1.inner'", "Dense", "build"}));
  EXPECT_TRUE(throws<ValueError>([] { Dense(2).weight(); }, {"not built"}));
}

TEST(Layer, AnErrorNamesTheInnermostLayerOnce) {
  Sequential model{ReLU(), Block()};
  model.build({1, 2});
  try {
    model(ones({4, 5}));
    FAIL();
  } catch (const ShapeError& error) {
    const std::string text = error.what();
    EXPECT_TRUE(mentions(text, {"in layer '1.inner' (Dense), given [4, 5]"}));
    EXPECT_EQ(text.find("in layer"), text.rfind("in layer"));
  }
}

TEST(Layer, ALayerThatWasNeverAddedIsAnError) {
  struct Forgetful : Layer {
    Dense dense{3};
    Tensor forward(const Tensor& x) override { return dense(x); }
  } model;
  EXPECT_TRUE(throws<ValueError>([&] { model(ones({1, 2})); }, {"Dense", "never added", "Forgetful"}));
  model.dense.build({1, 2});
  EXPECT_TRUE(throws<ValueError>([&] { model(ones({1, 2})); }, {"never added"}));
}

TEST(Layer, MayCallAGrandchildAnotherModelsPredictOrAPlainLayer) {
  struct Model : Layer {
    Block& block = add("block", Block());
    Dense teacher{3};
    Dropout drop{1.0};
    Tensor forward(const Tensor& x) override { return drop(0 * (block.inner(x) + teacher.predict(x)) + 1); }
  } model;
  EXPECT_TRUE(near(model(ones({1, 2})), zeros({1, 3})));
  EXPECT_TRUE(near(model.eval()(ones({1, 2})), ones({1, 3})));
}

TEST(Layer, AFailedFirstCallBuildsNothing) {
  Sequential model = every_layer();
  const Tensor generator = generator_state().clone();
  EXPECT_TRUE(throws<ShapeError>([&] { model(ones({4, 7, 2, 2})); }, {"layer '4' (AvgPool2D)"}));
  EXPECT_TRUE(throws<ShapeError>([&] { model.build({4, 7, 2, 2}); }));
  EXPECT_FALSE(model[0].built());
  EXPECT_FALSE(model[1].built());
  EXPECT_TRUE(identical(generator_state(), generator));
  EXPECT_EQ(model(ones({4, 2, 6, 6})).shape(), (Shape{4, 3}));
}

TEST(Layer, ACallWithAWrongShapeOrDtypeChangesNoStatistic) {
  Sequential model = every_layer();
  model(randn({4, 2, 6, 6}));
  const TensorDict before = copy_of_state(model);
  EXPECT_TRUE(throws<ShapeError>([&] { model(randn({4, 2, 8, 8})); }, {"layer '7' (Dense)"}));
  EXPECT_TRUE(throws<DTypeError>([&] { model(randint(3, {4, 2, 6, 6})); }, {"int64", "layer '0'"}));
  EXPECT_TRUE(has_state(model, before));
}

TEST(Build, RunsWithoutData) {
  Sequential model{Dense(4), BatchNorm(), Dropout()};
  model.build({std::int64_t{1} << 40, 3});
  EXPECT_TRUE(mentions(model.summary(), {"[1099511627776, 4]"}));
  EXPECT_TRUE(near(model.named_buffers().at("1.running_var"), ones({4})));
}

TEST(Build, DrawsOnlyToInitialise) {
  const auto weights_and_next_draw = [](Sequential model) {
    manual_seed(7);
    model.build({8, 3});
    model.summary();
    return cat({model.parameters().back(), rand({2})});
  };
  const Tensor want = weights_and_next_draw({Dense(4), Dense(2)});
  const auto add_noise = [](const Tensor& x) { return x + randn(x.shape()); };
  const auto read_a_value = [](const Tensor& x) { return x * sum(x).item<float>(); };
  EXPECT_TRUE(identical(weights_and_next_draw({Dense(4), Lambda(add_noise), Dense(2), Lambda(add_noise)}), want));
  EXPECT_TRUE(identical(weights_and_next_draw({Dense(4), Dropout(), Lambda(read_a_value), Dense(2), Dropout()}), want));
}

TEST(Build, RunsOnZerosOrTheExampleWhereForwardReadsAValue) {
  Branching model;
  model.build({8, 3});
  EXPECT_TRUE(model.usual.built());
  EXPECT_TRUE(throws<ValueError>([&] { model.parameters(); }, {"'rare'"}));
  model.build(full({8, 3}, 200.0));
  model.summary();
  EXPECT_TRUE(model.built());
  EXPECT_TRUE(identical(model.norm.running_mean(), zeros({3})));
  EXPECT_TRUE(identical(model.norm.running_var(), ones({3})));
  EXPECT_EQ(model.named_buffers().at("norm.num_batches_tracked").item<int>(), 0);
}

TEST(Build, TakesSeveralExamples) {
  TwoInputs model;
  model.build({tensor({0, 4}), ones({2, 3})});
  EXPECT_EQ(model.head.weight().shape(), (Shape{1, 3}));
  EXPECT_TRUE(throws<ValueError>([] { Dense(1)({ones({1}), ones({1})}); }, {"Dense", "2 inputs"}));
}

TEST(Build, ALazyLayerOfOnesOwnTakesItsSizeFromTheInput) {
  struct Scale : LazyLayer {
    Tensor factors;
    void initialize(const Shape& input) override { factors = add_parameter("factors", full({input[-1]}, 2.0)); }
    Tensor forward(const Tensor& x) override { return x * factors; }
  } scale;
  EXPECT_TRUE(throws<ValueError>([&] { scale.load_state_dict({{"factors", ones({3})}}); }, {"build", "Scale"}));
  EXPECT_TRUE(identical(scale(ones({1, 3}, {.dtype = float64})), full({1, 3}, 2, {.dtype = float64})));
  EXPECT_EQ(scale.factors.dtype(), float64);
}

TEST(Summary, ListsEachLayer) {
  Sequential model{Dense(400), ReLU(), Block()};
  EXPECT_TRUE(mentions(model.summary(), {"unbuilt", "1 parameter so far"}));
  model(ones({5, 2}));
  model.named_parameters().at("0.bias").requires_grad_(false);
  EXPECT_EQ(model.summary(),
            "Layer     Type    Output     Parameters\n"
            "---------------------------------------\n"
            "0         Dense   [5, 400]        1,200\n"
            "1         ReLU    [5, 400]            0\n"
            "2         Block   [5, 3]              1\n"
            "2.inner   Dense   [5, 3]          1,203\n"
            "---------------------------------------\n"
            "2,404 parameters, 400 frozen\n");
}

TEST(Layer, ModesReachChildrenOldAndNew) {
  Sequential model{Dropout()};
  EXPECT_TRUE(model.training() && model[0].training());
  model.eval();
  model.add(Dropout());
  EXPECT_FALSE(model.training() || model[0].training() || model[1].training());
  model.train();
  EXPECT_TRUE(model[1].training());
}

TEST(Layer, ToKeepsIdentityAndLayoutAndReachesUnbuiltLayers) {
  Sequential model = every_layer();
  model.build({1, 2, 6, 6});
  const Tensor weight = model.parameters()[0];
  const Tensor before = weight.detach().clone();
  model.to(float64).to("cpu");
  EXPECT_TRUE(identical(weight, before.to(float64)));
  EXPECT_TRUE(weight.requires_grad() && has_layout(weight, Layout::filters_last));
  EXPECT_EQ(model.named_buffers().at("1.running_var").dtype(), float64);
  EXPECT_EQ(model.named_buffers().at("1.num_batches_tracked").dtype(), int64);
  const Dense& late = model.add(Dense(2));
  model.summary();
  EXPECT_TRUE(late.weight().dtype() == float64 && late.weight().is_contiguous());
  EXPECT_TRUE(throws<DTypeError>([&] { model.to(int32); }, {"int32"}));
  EXPECT_TRUE(throws<DeviceError>([&] { model.to("abacus"); }, {"abacus"}));
  EXPECT_TRUE(throws<DeviceError>([&] { model.to("meta"); }, {"meta"}));
}

TEST(Layer, ASharedParameterCountsOnceAndLoadsUnderEitherName) {
  struct Tied : Layer {
    Tensor first = add_parameter("first", ones({2}));
    Tensor second = add_parameter("second", first);
  } model;
  EXPECT_EQ(names_of(model.named_parameters()), "first");
  EXPECT_EQ(names_of(model.state_dict()), "first second");
  model.load_state_dict({{"second", tensor({3., 4.})}});
  EXPECT_TRUE(near(model.first, tensor({3., 4.})));
  sum(model.second).backward();
  model.zero_grad();
  EXPECT_FALSE(model.first.grad().defined());
}

TEST(Layer, ThreadsCanShareAModelToPredict) {
  Sequential model = every_layer();
  const Tensor x = randn({4, 2, 6, 6});
  const Tensor want = model.predict(x);
  const auto predict_often = [&] {
    for (int i = 0; i < 200; ++i) ASSERT_TRUE(identical(model.predict(x), want));
  };
  const std::jthread other(predict_often);
  predict_often();
}

class Weights : public testing::Test {
 protected:
  TemporaryFolder folder;
  std::string path = folder / "weights.safetensors";
};

TEST_F(Weights, BuildAnUnbuiltModelWithoutDrawing) {
  Sequential model = every_layer();
  const Tensor x = randn({4, 2, 6, 6});
  model(x);
  model.save_weights(path);
  const Tensor generator = generator_state().clone();
  Sequential copy = every_layer();
  copy.load_weights(path);
  EXPECT_TRUE(has_state(copy, model.state_dict()));
  EXPECT_TRUE(identical(copy.predict(x), model.predict(x)));
  EXPECT_TRUE(identical(generator_state(), generator));
}

TEST_F(Weights, LoadIntoTheSameTensorsAndCanBeSavedOverTheirSource) {
  Dense source(4);
  source.to(float64).build({1, 3});
  source.save_weights(path);
  Dense dense(4);
  dense.build({1, 3});
  const Tensor weight = dense.weight();
  const void* memory = weight.raw_data();
  dense.load_weights(path);
  EXPECT_TRUE(identical(weight, source.weight().to(float32)));
  EXPECT_TRUE(weight.raw_data() == memory && has_layout(weight, Layout::filters_last));

  Dense unbuilt(4);
  unbuilt.load_weights(path);
  unbuilt.save_weights(path);
  EXPECT_TRUE(has_state(source, io::load_safetensors(path)));
}

TEST_F(Weights, ThatDoNotFitAreRefusedAndChangeNothing) {
  Sequential source{Dense(3), Dense(4)};
  source.build({1, 2});
  source.save_weights(path);

  Sequential built{Dense(3), Dense(6)};
  built.build({1, 2});
  const TensorDict before = copy_of_state(built);
  EXPECT_TRUE(throws<ShapeError>([&] { built.load_weights(path); }, {"'1.", path}));
  TensorDict integers = copy_of_state(built);
  integers.set("0.bias", zeros({3}));
  integers.set("1.bias", arange(6));
  EXPECT_TRUE(throws<DTypeError>([&] { built.load_state_dict(integers); }, {"'1.bias'", "int64"}));
  EXPECT_TRUE(has_state(built, before));

  Sequential unbuilt{Dense(3), Dense(6)};
  EXPECT_TRUE(throws<ShapeError>([&] { unbuilt.load_weights(path); }, {"[4, 3]", "6 units", "layer '1'", path}));
  Sequential shorter{Dense(3)};
  EXPECT_TRUE(throws<ValueError>([&] { shorter.load_weights(path); }, {"not in the model", "and 1 more"}));
  Sequential longer{Dense(3), Dense(4), LayerNorm()};
  EXPECT_TRUE(throws<ValueError>([&] { longer.load_weights(path); }, {"missing", "layer '2'"}));
  EXPECT_FALSE(unbuilt[0].built() || shorter[0].built() || longer[0].built());
}

TEST_F(Weights, OfDense3To4DoNotLoadIntoDense5To6) {
  Dense small(4);
  small.build({1, 3});
  Dense large(6);
  large.build({1, 5});
  const TensorDict before = copy_of_state(large);
  EXPECT_TRUE(throws<ShapeError>([&] { large.load_state_dict(small.state_dict()); }, {"'weight'", "[4, 3]", "[6, 5]"}));
  EXPECT_TRUE(has_state(large, before));
}

TEST_F(Weights, InABadOrNewerFileAreRefused) {
  Dense dense(1);
  EXPECT_TRUE(throws<ValueError>([&] { dense.save_weights(path); }, {"not built"}));
  EXPECT_TRUE(throws<IOError>([&] { dense.load_weights(path); }, {path}));
  std::ofstream(path) << "not a weights file";
  EXPECT_TRUE(throws<IOError>([&] { dense.load_weights(path); }, {path}));
  io::save_safetensors(path, {{"weight", ones({1, 1})}, {"bias", ones({1})}}, {{"reel.weights_version", "2"}});
  EXPECT_TRUE(throws<IOError>([&] { dense.load_weights(path); }, {"version 2"}));
  EXPECT_FALSE(dense.built());
}

}  // namespace
}  // namespace reel::test
