// fit with several outputs, frozen layers, weights, schedules, clipping, accumulation, mixed precision and loaders.
#include <cmath>

#include "tests/nn/models.h"

namespace reel::test {
namespace {

using namespace nn;
using data::DataLoader;
using data::TensorDataset;

// Multiplies by a weight that starts at zero, so that steps can be worked out by hand.
struct Line : Layer {
  Tensor w = add_parameter("w", zeros({2, 1}));
  Tensor forward(const Tensor& x) override { return matmul(x, w); }
};

TEST(SeveralOutputs, AreCalledBuiltListedAndPredictedByName) {
  TwoHeads model;
  const Tensor a = randn({5, 2});
  const Tensor b = randn({5, 3});
  model.build({a, b});
  EXPECT_TRUE(mentions(model.summary(), {"(model)", "kind [5, 3], price [5, 1]"}));
  const Tensor want = model.price(tanh(model.trunk(cat({a, b}, 1))));
  EXPECT_TRUE(identical(model.call_all({a, b}).at("price"), want));
  const TensorDict predicted = model.predict_all({a, b}, {.batch_size = 2});
  EXPECT_EQ(names_of(predicted), "kind price");
  EXPECT_TRUE(near(predicted.at("price"), want));
  EXPECT_TRUE(near(graph::Session(trace(model)).run({{"input0", a}, {"input1", b}}).at("price"), want));
  EXPECT_TRUE(throws<ValueError>([&] { model({a, b}); }, {"call_all"}));
  EXPECT_TRUE(throws<ValueError>([&] { model.predict({a, b}); }, {"'kind', 'price'", "predict_all"}));

  EXPECT_EQ(names_of(Sequential{Dense(2), ReLU(), TwoHeads()}.call_all(a)), "kind price");
  EXPECT_EQ(names_of(Sequential{Dense(2), ReLU()}.call_all(a)), "output");
}

TEST(SeveralOutputs, TrainOnTheWeightedSumOfTheirLosses) {
  const Tensor x = randn({6, 2});
  const Tensor kind = randint(3, {6});
  const Tensor price = randn({6, 1});
  TwoHeads model;
  const TensorDict outputs = model.call_all(x);
  const Tensor kind_loss = cross_entropy(outputs.at("kind"), kind);
  const Tensor price_loss = mse_loss(outputs.at("price"), price);
  const Tensor total = 2 * kind_loss + 0.25 * price_loss;
  const Tensor want = model.trunk.weight() - 0.5 * autograd::grad(total, {model.trunk.weight()})[0];

  model.compile(optim::SGD({.lr = 0.5}),
                {{"price", MeanSquaredError(), 0.25}, {"kind", CrossEntropy(), 2, {Accuracy()}}});
  const Logs logs = model.evaluate(x, {price, kind}, {.batch_size = 4});
  EXPECT_NEAR(logs["loss"], total.item<double>(), 1e-5);
  EXPECT_NEAR(logs["kind_loss"], kind_loss.item<double>(), 1e-5);
  EXPECT_NEAR(logs["price_loss"], price_loss.item<double>(), 1e-5);
  EXPECT_NEAR(logs["kind_accuracy"], sum(argmax(outputs.at("kind"), 1) == kind).item<double>() / 6, 1e-9);
  const History history = model.fit(x, {price, kind}, {.validation_data = {x, {price, kind}}, .verbose = false});
  EXPECT_TRUE(near(model.trunk.weight(), want));
  EXPECT_LT(history["val_kind_loss"][0], history["kind_loss"][0]);

  EXPECT_TRUE(throws<ValueError>([&] { model.fit(x, price); }, {"2 in all", "has 1"}));
  EXPECT_TRUE(throws<IndexError>([&] { model.fit(x, {price, kind + 3}); }, {"output 'kind'", "label"}));
  model.compile(optim::SGD(), {{"cost", MeanSquaredError()}});
  EXPECT_TRUE(throws<ValueError>([&] { model.fit(x, price); }, {"'cost'", "'kind', 'price'"}));
  model.compile(optim::SGD(), MeanSquaredError());
  EXPECT_TRUE(throws<ValueError>([&] { model.fit(x, price); }, {"'kind', 'price'", "one loss"}));
  const MeanAbsoluteError shared;
  EXPECT_TRUE(throws<ValueError>(
      [&] { model.compile(optim::SGD(), {{"kind", L1Loss(), 1, {shared}}, {"price", L1Loss(), 1, {shared}}}); },
      {"two outputs"}));
}

TEST(Freeze, KeepsWeightsAndStatisticsEvenOfLayersBuiltLater) {
  Sequential model{Sequential{Dense(3), BatchNorm()}, Dense(1)};
  model[0].freeze();
  model.build({1, 2});
  model.compile(optim::AdamW({.lr = 0.1}), MeanSquaredError());
  for (const bool frozen : {true, false}) {
    EXPECT_EQ(model[0].frozen(), frozen);
    const TensorDict before = copy_of_state(model);
    model.fit(randn({8, 2}), randn({8, 1}), {.verbose = false});
    for (const auto& [name, tensor] : model.state_dict()) {
      EXPECT_EQ(equal(tensor, before.at(name)), frozen && name.starts_with("0.")) << name;
    }
    model.unfreeze();
  }
  EXPECT_FALSE(model.freeze().parameters()[0].grad().defined());
}

TEST(FitWeights, MultiplyEachSamplesLossAndFollowItThroughAShuffleAndASplit) {
  Line model;
  model.compile(optim::SGD({.lr = 0}), MeanSquaredError(), {MeanAbsoluteError()});
  const Tensor y = tensor({{1.}, {2.}, {3.}, {4.}, {5.}});
  const Tensor weight = tensor({3., 0., 1., 2., 0.5});
  const History history =
      model.fit(ones({5, 2}), y, {.batch_size = 2, .validation_split = 0.4, .sample_weight = weight, .verbose = false});
  EXPECT_DOUBLE_EQ(history["loss"][0], (3. + 9) / 3);
  EXPECT_DOUBLE_EQ(history["mae"][0], (3. + 3) / 4);
  EXPECT_DOUBLE_EQ(history["val_loss"][0], (32 + 12.5) / 2);
  EXPECT_NEAR(model.evaluate(ones({5, 2}), y, {.sample_weight = weight})["loss"], 56.5 / 5, 1e-6);
  EXPECT_TRUE(throws<ValueError>([&] { model.fit(ones({5, 2}), y, {.sample_weight = weight - 0.25}); },
                                 {"not negative", "-0.25, in sample 1"}));
  EXPECT_TRUE(throws<ShapeError>([&] { model.fit(ones({5, 2}), y, {.sample_weight = ones({4})}); }, {"[4]"}));
  EXPECT_TRUE(throws<ValueError>([&] { model.fit(ones({5, 2}), y, {.class_weight = ones({2})}); }, {"classifier"}));
}

TEST(FitWeights, OfClassesCountInTrainingOnly) {
  // With an input of zeros and no bias, every sample's loss is log 2.
  const auto weight_sums = [](std::int64_t units, const Loss& loss, const Tensor& y, const Tensor& weight = {}) {
    Dense model(units, {.bias = false});
    model.compile(optim::SGD(), loss);
    const Tensor x = zeros({3, 2});
    const History history = model.fit(
        x, y, {.validation_data = {x, y}, .sample_weight = weight, .class_weight = tensor({1, 10}), .verbose = false});
    return tensor({history["loss"][0], history["val_loss"][0]}) * (3 / std::log(2.));
  };
  EXPECT_TRUE(near(weight_sums(2, CrossEntropy(), tensor({0, 1, 1})), tensor({21., 3.})));
  EXPECT_TRUE(near(weight_sums(2, CrossEntropy(), tensor({{1., 0.}, {0., 1.}, {0., 1.}})), tensor({21., 3.})));
  EXPECT_TRUE(near(weight_sums(2, CrossEntropy({.ignore_index = -100}), tensor({0, -100, 1})), tensor({16.5, 3.})));
  EXPECT_TRUE(
      near(weight_sums(1, BinaryCrossEntropy(), tensor({{0}, {1}, {1}}), tensor({2, 1, 0})), tensor({12., 3.})));
  EXPECT_TRUE(throws<ShapeError>([&] { weight_sums(3, CrossEntropy(), tensor({0, 1, 1})); }, {"[2]", "3 classes"}));
}

TEST(FitSteps, ClipTheGradient) {
  const auto step = [](FitOptions options) {
    Line model;
    model.compile(optim::SGD({.lr = 1}), MeanSquaredError());
    options.verbose = false;
    model.fit(tensor({{3., 4.}}), tensor({{0.5}}), options);
    return model.w.flatten();
  };
  EXPECT_TRUE(near(step({}), tensor({3., 4.})));
  EXPECT_TRUE(near(step({.clip_value = 3.5}), tensor({3., 3.5})));
  EXPECT_TRUE(near(step({.clip_norm = 1}), tensor({0.6, 0.8})));
  EXPECT_TRUE(throws<ValueError>([&] { step({.clip_norm = 0}); }, {"clip_norm"}));
  EXPECT_TRUE(throws<ValueError>([&] { step({.accumulate = 0}); }, {"accumulate"}));
  EXPECT_TRUE(throws<ValueError>([&] { step({.mixed_precision = float64}); }, {"float64"}));
}

TEST(FitSteps, AccumulateToThoseOfLargerBatches) {
  const Tensor x = randn({17, 3});
  const Tensor y = randn({17, 1});
  const auto train = [&](std::int64_t batch_size, std::int64_t accumulate) {
    manual_seed(1);
    Sequential model{Dense(4), Tanh(), Dense(1)};
    model.compile(optim::SGD({.lr = 0.1, .momentum = 0.9}), MeanSquaredError());
    model.fit(x, y, {.epochs = 3, .batch_size = batch_size, .accumulate = accumulate, .verbose = false});
    return model.parameters()[0];
  };
  EXPECT_TRUE(near(train(2, 3), train(6, 1)));
  EXPECT_FALSE(near(train(2, 1), train(6, 1)));
}

TEST(FitSteps, WeighBatchesByWhatTheirLossDividesBy) {
  const Tensor x = randn({12, 2});
  const Tensor price = randn({12, 1});
  const Tensor all = tensor({0, 0, 1, 2, 2, 0, 1, 1, 0, 0, 2, 1});
  const Tensor some = tensor({-1, -1, 1, -1, 2, 0, 1, 1, 0, -1, 2, 1});
  const std::vector<std::pair<CrossEntropyOptions, Tensor>> cases{
      {{.ignore_index = -1}, some},
      {{.class_weight = tensor({0., 1., 5.})}, all},
      {{.class_weight = tensor({0., 1., 5.}), .ignore_index = -1}, some}};
  for (const auto& [options, kind] : cases) {
    const auto train = [&](std::int64_t batch_size, std::int64_t accumulate, bool capture) {
      manual_seed(1);
      TwoHeads model;
      model.compile(optim::SGD({.lr = 0.3}), {{"kind", CrossEntropy(options), 2}, {"price", L1Loss(), 0.5}});
      const Logs logs = model.evaluate(x, {kind, price}, {.batch_size = batch_size});
      const TensorDict outputs = model.call_all(x);
      const Tensor want = cross_entropy(outputs.at("kind"), kind,
                                        {.class_weight = options.class_weight, .ignore_index = options.ignore_index});
      EXPECT_NEAR(logs["kind_loss"], want.item<double>(), 1e-5);
      EXPECT_NEAR(logs["loss"], (2 * want + 0.5 * l1_loss(outputs.at("price"), price)).item<double>(), 1e-5);
      const History history = model.fit(x, {kind, price},
                                        {.epochs = 5,
                                         .batch_size = batch_size,
                                         .shuffle = false,
                                         .accumulate = accumulate,
                                         .capture = capture,
                                         .verbose = false});
      return cat({model.trunk.weight().flatten(), tensor(history["loss"]).to(float32)});
    };
    EXPECT_TRUE(near(train(2, 4, false), train(8, 1, false), 1e-4, 1e-5));
    EXPECT_TRUE(identical(train(2, 4, true), train(2, 4, false)));
  }
}

TEST(FitSteps, TakeNothingFromABatchWhoseClassesWeighNothing) {
  Dense model(3);
  model.build({1, 2});
  const TensorDict before = copy_of_state(model);
  model.compile(optim::SGD({.lr = 1}), CrossEntropy({.class_weight = tensor({0., 1., 1.})}));
  EXPECT_EQ(model.fit(ones({2, 2}), tensor({0, 0}), {.verbose = false})["loss"][0], 0);
  EXPECT_TRUE(has_state(model, before));
}

TEST(FitMetrics, ReadAFinalSigmoidAsProbabilitiesUnderALossOfYourOwn) {
  for (const std::int64_t answers : {1, 3}) {
    const Tensor x = randn({40, 2});
    const Tensor y = (rand({40, answers}) > 0.5).to(float32);
    Sequential model{Dense(answers), Sigmoid()};
    const auto own = [](const Tensor& output, const Tensor& target) { return binary_cross_entropy(output, target); };
    model.compile(optim::SGD({.lr = 0}), own, {Accuracy()});
    const auto want = mean(((model.predict(x) > 0.5) == (y > 0.5)).to(float64)).item<double>();
    EXPECT_NEAR(model.evaluate(x, y)["accuracy"], want, 1e-9);
    const History history = model.fit(x, y, {.epochs = 2, .validation_data = {x, y}, .verbose = false});
    for (const char* name : {"accuracy", "val_accuracy"}) EXPECT_NEAR(history[name][1], want, 1e-9) << name;
  }
}

TEST(Scheduler, WatchesAFigureInItsOwnDirection) {
  const auto last_rate = [](Goal goal) {
    Line model;
    int epoch = 0;
    AfterEachBatch count([&](Training& /*training*/) { ++epoch; });
    const Metric rising("accuracy", [&](const Tensor& /*output*/, const Tensor& /*y*/) { return tensor(1. + epoch); });
    model.compile(optim::SGD({.lr = 1}), MeanSquaredError(), {rising});
    Scheduler plateau(optim::ReduceLROnPlateau({.factor = 0.5, .patience = 0}), {.monitor = "accuracy", .goal = goal});
    model.fit(zeros({1, 2}), zeros({1, 1}), {.epochs = 3, .callbacks = {count, plateau}, .verbose = false});
    return model.optimizer().lr();
  };
  EXPECT_EQ(last_rate(Goal::automatic), 1);
  EXPECT_EQ(last_rate(Goal::minimize), 0.25);
}

TEST(FitSteps, InMixedPrecisionKeepFloat32WeightsAndGradientsTooSmallForFloat16) {
  const auto step = [](std::optional<DType> precision) {
    Line model;
    DType seen = bool_;
    const auto tiny = [&](const Tensor& output, const Tensor& /*target*/) {
      seen = output.dtype();
      return sum(output.to(float32)) * 1e-8;
    };
    model.compile(optim::SGD({.lr = 1e8}), tiny);
    model.fit(tensor({{3., 4.}}), tensor({0}), {.mixed_precision = precision, .verbose = false});
    EXPECT_EQ(seen, precision.value_or(float32));
    EXPECT_EQ(model.w.dtype(), float32);
    return model.w.flatten();
  };
  EXPECT_TRUE(near(step(float16), tensor({-3., -4.}), 2e-3));
  EXPECT_TRUE(near(step(bfloat16), tensor({-3., -4.}), 1e-2));
}

TEST(FitSteps, LetLbfgsSearch) {
  const Tensor x = randn({20, 2});
  const Tensor w = tensor({{2.}, {-3.}});
  Line model;
  model.compile(optim::LBFGS(), MeanSquaredError());
  const History history = model.fit(x, matmul(x, w), {.verbose = false});
  EXPECT_NEAR(history["loss"][0], mean(pow(matmul(x, w), 2)).item<double>(), 1e-4);
  EXPECT_TRUE(near(model.w, w, 1e-3));
  EXPECT_TRUE(throws<ValueError>([&] { model.fit(x, matmul(x, w), {.accumulate = 2}); }, {"LBFGS", "accumulate"}));
}

TEST(Scheduler, StepsAfterEachUpdateOrEpoch) {
  const auto rates = [](Scheduler scheduler, std::int64_t accumulate = 1) {
    Line model;
    model.compile(optim::SGD({.lr = 16}), MeanSquaredError());
    std::vector<double> used;
    AfterEachBatch note([&](Training& training) { used.push_back(training.optimizer.lr()); });
    model.fit(
        zeros({2, 2}), ones({2, 1}),
        {.epochs = 3, .batch_size = 1, .accumulate = accumulate, .callbacks = {note, scheduler}, .verbose = false});
    return used;
  };
  const auto halving = [] { return optim::StepLR({.step_size = 1, .gamma = 0.5}); };
  const auto plateau = [] { return optim::ReduceLROnPlateau({.factor = 0.5, .patience = 0}); };
  EXPECT_EQ(rates(Scheduler(halving())), (std::vector<double>{16, 8, 4, 2, 1, 0.5}));
  EXPECT_EQ(rates(Scheduler(halving()), 2), (std::vector<double>{16, 16, 8, 8, 4, 4}));
  EXPECT_EQ(rates(Scheduler(halving(), {.each_epoch = true})), (std::vector<double>{16, 16, 8, 8, 4, 4}));
  EXPECT_EQ(rates(Scheduler(plateau(), {.monitor = "loss"})), (std::vector<double>{16, 16, 16, 16, 8, 8}));
  EXPECT_TRUE(throws<ValueError>([&] { rates(Scheduler(plateau())); }, {"'val_loss'"}));
}

TEST(EarlyStopping, AsksTheMetricWhichWayIsBetter) {
  Line model;
  model.compile(optim::SGD({.lr = 1}), BinaryCrossEntropy(), {Recall()});
  EarlyStopping stopping({.monitor = "recall"});
  model.fit(ones({1, 2}), ones({1, 1}), {.epochs = 9, .callbacks = {stopping}, .verbose = false});
  EXPECT_EQ(stopping.best_epoch(), 1);
}

TEST(FitFromALoader, GivesTheBitsOfTheSameTensors) {
  const Tensor x = randn({14, 2, 6, 6});
  const Tensor y = randint(3, {14});
  const Tensor weight = rand({14});
  const auto compiled = [] {
    manual_seed(1);
    Sequential model = every_layer();
    model.compile(optim::Adam(), CrossEntropy(), {Accuracy()});
    return model;
  };
  Sequential want = compiled();
  const History history = want.fit(x, y, {.epochs = 2, .batch_size = 4, .sample_weight = weight, .verbose = false});
  Sequential model = compiled();
  const DataLoader shuffled(TensorDataset(x, y, weight), {.batch_size = 4, .shuffle = true, .workers = 2});
  EXPECT_TRUE(same_history(model.fit(shuffled, {.epochs = 2, .verbose = false}), history));
  EXPECT_TRUE(has_state(model, want.state_dict()));

  const DataLoader plain(TensorDataset(x, y), {.batch_size = 5});
  EXPECT_EQ(model.evaluate(plain)["loss"], want.evaluate(x, y, {.batch_size = 5})["loss"]);
  EXPECT_TRUE(identical(model.predict(plain), want.predict(x, {.batch_size = 5})));
  const double validated = model.fit(shuffled, {.validation_data = plain, .verbose = false})["val_loss"][0];
  EXPECT_EQ(validated, model.evaluate(x, y, {.batch_size = 5})["loss"]);
}

TEST(FitFromALoader, RefusesWhatItCannotHonour) {
  Line model;
  model.compile(optim::SGD(), BinaryCrossEntropy());
  const Tensor x = ones({3, 2});
  const DataLoader loader(TensorDataset(x, tensor({{0}, {1}, {7}})), {.batch_size = 2, .workers = 1});
  EXPECT_TRUE(throws<ValueError>([&] { model.fit(loader); }, {"value 7", "batch 2 from the loader"}));
  EXPECT_TRUE(throws<ValueError>([&] { model.evaluate(loader); }, {"value 7"}));
  EXPECT_TRUE(throws<ValueError>([&] { model.fit(loader, {.validation_split = 0.5}); }, {"Subset"}));
  EXPECT_TRUE(throws<ValueError>([&] { model.fit(loader, {.batch_size = 64}); }, {"loader's options"}));
  EXPECT_TRUE(throws<ValueError>([&] { model.fit(DataLoader(TensorDataset(x))); }, {"y must have"}));
  EXPECT_TRUE(
      throws<ShapeError>([&] { model.fit(DataLoader(TensorDataset(x), {.drop_last = true})); }, {"no batches"}));
  EXPECT_TRUE(throws<ValueError>([&] { model.predict(DataLoader(TensorDataset(x), {.shuffle = true})); }, {"shuffle"}));
}

}  // namespace
}  // namespace reel::test
