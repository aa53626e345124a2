// compile, fit, evaluate, predict and callbacks.
#include <algorithm>
#include <cmath>

#include "tests/nn/models.h"

namespace reel::test {
namespace {

using namespace nn;

const FitOptions kQuiet{.verbose = false};

// Passes its input on, and notes what it saw once training has begun. Its gradient is 1, and changes no output.
struct Probe : Layer, Callback {
  Tensor steps = add_parameter("steps", zeros({}));
  bool begun = false;
  std::vector<float> trained_on;
  std::vector<float> evaluated_on;

  void on_train_begin(Training& /*training*/) override { begun = true; }
  Tensor forward(const Tensor& x) override {
    if (begun) std::ranges::copy(x.to_vector<float>(), std::back_inserter(training() ? trained_on : evaluated_on));
    return x + (steps - steps.detach());
  }
};

Tensor mean_output(const Tensor& output, const Tensor& /*target*/) { return mean(output); }

TEST(Fit, LearnsXor) {
  const Tensor x = tensor({{0., 0.}, {0., 1.}, {1., 0.}, {1., 1.}});
  const Tensor y = tensor({{0}, {1}, {1}, {0}});
  Sequential model{Dense(8), Tanh(), Dense(1)};
  model.compile(optim::Adam({.lr = 0.05}), BinaryCrossEntropy(), {Accuracy()});
  const History history = model.fit(x, y, {.epochs = 200, .verbose = false});
  EXPECT_EQ(history.epochs(), 200);
  EXPECT_EQ(history["accuracy"].back(), 1);
  EXPECT_TRUE(near(sigmoid(model.predict(x)), y, 0, 0.05));
  EXPECT_TRUE(throws<ValueError>([&] { history["val_loss"]; }, {"'val_loss'", "'loss', 'accuracy'"}));
}

TEST(Fit, TakesAnyModelWithSeveralInputs) {
  const Tensor ids = randint(5, {64});
  const Tensor extra = randn({64, 3});
  const Tensor y = (ids + sum(extra, 1)).unsqueeze(1);
  TwoInputs model;
  model.compile(optim::Adam({.lr = 0.1}), MeanSquaredError(), {MeanAbsoluteError()});
  const History history =
      model.fit({ids, extra}, y, {.epochs = 100, .validation_data = {{ids, extra}, y}, .verbose = false});
  EXPECT_LT(history["val_mae"].back(), 0.02);
  EXPECT_TRUE(near(model.predict({ids, extra}, {.batch_size = 7}), y, 0, 0.1));
}

TEST(Fit, WeighsEachBatchByItsSize) {
  Probe model;
  model.compile(optim::SGD(), mean_output);
  const Tensor x = tensor({10., 10., 9.});
  EXPECT_DOUBLE_EQ(model.fit(x, x, {.batch_size = 2, .shuffle = false, .verbose = false})["loss"][0], 29. / 3);
  EXPECT_DOUBLE_EQ(model.evaluate(x, x, {.batch_size = 2})["loss"], 29. / 3);
}

TEST(Fit, ShufflesEachEpochAnewAndHoldsOutTheEnd) {
  Probe model;
  model.compile(optim::SGD({.lr = 1}), MeanSquaredError());
  const Tensor x = arange(20.);
  const History history =
      model.fit(x, x, {.epochs = 2, .batch_size = 4, .validation_split = 0.1, .callbacks = {model}, .verbose = false});
  EXPECT_EQ(history["loss"], (std::vector<double>{0, 0}));  // each input stayed with its target
  EXPECT_EQ(model.evaluated_on, (std::vector<float>{18, 19, 18, 19}));
  ASSERT_EQ(model.trained_on.size(), 36);
  const std::vector<float> first(model.trained_on.begin(), model.trained_on.begin() + 18);
  const std::vector<float> second(model.trained_on.begin() + 18, model.trained_on.end());
  EXPECT_TRUE(std::ranges::is_permutation(first, arange(18.).to_vector<float>()));
  EXPECT_TRUE(std::ranges::is_permutation(second, first));
  EXPECT_NE(first, second);
}

TEST(Fit, KeepsTheSamplesFromAForwardThatWritesToItsInput) {
  Sequential model{Lambda([](const Tensor& x) { return Tensor(x /= 2); }), Dense(1)};
  model.compile(optim::SGD({.lr = 1e-3}), MeanSquaredError());
  const Tensor x = full({10, 1}, 8.0);
  const Tensor y = ones({10, 1});
  model.fit(x, y, {.epochs = 2, .batch_size = 4, .shuffle = false, .validation_split = 0.2, .verbose = false});
  model.evaluate(x, y);
  model.predict(x);
  EXPECT_TRUE(identical(x, full({10, 1}, 8.0)));
}

TEST(Fit, SetsTheModeThatItNeedsAndRestoresIt) {
  Sequential model{ReLU()};
  Probe& probe = model.add(Probe());
  probe.eval();
  model.compile(optim::SGD(), mean_output);
  const NoGrad no_grad;
  model.fit(ones({1}), ones({1}), {.callbacks = {probe}, .verbose = false});
  EXPECT_TRUE(model.training() && !probe.training());
  model.train();
  model.evaluate(full({1}, 2.0), ones({1}));
  EXPECT_FALSE(model.predict(full({1}, 3.0)).requires_grad());
  EXPECT_EQ(probe.trained_on, std::vector<float>{1});
  EXPECT_EQ(probe.evaluated_on, (std::vector<float>{2, 3}));
  EXPECT_TRUE(probe.training());
}

TEST(Fit, SurvivesALastBatchOfOneRowWithBatchNorm) {
  Sequential model{Dense(4), BatchNorm(), ReLU(), Dense(2)};
  model.compile(optim::Adam(), CrossEntropy());
  model.fit(randn({17, 3}), randint(2, {17}), {.epochs = 3, .batch_size = 16, .verbose = false});
  for (const auto& [name, tensor] : model.state_dict()) EXPECT_TRUE(all(isfinite(tensor)).item<bool>()) << name;
}

TEST(Fit, TrainsALayerThatALaterBatchBuilds) {
  Branching model;
  model.compile(optim::Adam(), MeanSquaredError());
  const Tensor x = cat({randn({4, 3}), randn({4, 3}) + 200});
  model.fit(x, ones({8, 1}), {.epochs = 3, .batch_size = 4, .shuffle = false, .verbose = false});
  const TensorDict state = model.optimizer().state_dict();
  EXPECT_EQ(state.at("rare.weight.step").item<int>(), 3);
  EXPECT_EQ(state.at("norm.weight.step").item<int>(), 6);
}

TEST(Fit, ResumesToTheBitsOfAnUnbrokenRun) {
  const Tensor x = randn({8, 2, 6, 6});
  const Tensor y = randint(3, {8});
  const TemporaryFolder folder;
  const std::vector<optim::Optimizer (*)()> optimizers{
      []() -> optim::Optimizer { return optim::SGD({.lr = 0.1}); },
      []() -> optim::Optimizer { return optim::SGD({.lr = 0.1, .momentum = 0.9, .nesterov = true}); },
      []() -> optim::Optimizer { return optim::Adam({.lr = 0.01}); },
      []() -> optim::Optimizer { return optim::AdamW({.lr = 0.01}); }};
  for (const auto make_optimizer : optimizers) {
    const auto trained = [&](std::int64_t epochs) {
      manual_seed(1);
      Sequential model = every_layer();
      model.compile(make_optimizer(), CrossEntropy());
      model.fit(x, y, {.epochs = epochs, .batch_size = 4, .verbose = false});
      return model;
    };
    const Sequential first = trained(1);
    first.save_weights(folder / "weights");
    io::save_safetensors(folder / "optimizer", first.optimizer().state_dict());
    io::save_safetensors(folder / "generator", {{"state", generator_state()}});
    const Sequential unbroken = trained(2);

    Sequential resumed = every_layer();
    optim::Optimizer optimizer = make_optimizer();
    resumed.compile(optimizer, CrossEntropy());
    resumed.load_weights(folder / "weights");
    optimizer.load_state_dict(io::load_safetensors(folder / "optimizer"));
    generator_state().copy_(io::load_safetensors(folder / "generator").at("state"));
    resumed.fit(x, y, {.batch_size = 4, .verbose = false});
    EXPECT_TRUE(has_state(resumed, unbroken.state_dict()));
  }
}

TEST(Compile, SharesTheOptimizerAndMetricsWithTheCaller) {
  Probe model;
  optim::SGD optimizer({.lr = 1});
  const MeanAbsoluteError error;
  model.compile(optimizer, mean_output, {error});
  optimizer.set_lr(0.25);
  model.fit(full({2}, 3.0), ones({2}), kQuiet);
  EXPECT_EQ(model.steps.item<float>(), -0.25);
  EXPECT_EQ(error.result(), 2);
}

TEST(Compile, TrainsOnlyWhatTheOptimizerHoldsAndIsNotFrozen) {
  Sequential model{Dense(3), Dense(1)};
  model.build({1, 2});
  model.named_parameters().at("1.bias").requires_grad_(false);
  const TensorDict before = copy_of_state(model);
  const optim::Adam optimizer(model[1].parameters());
  model.compile(optimizer, MeanSquaredError());
  model.fit(randn({4, 2}), randn({4, 1}), kQuiet);
  for (const auto& [name, tensor] : model.state_dict()) EXPECT_EQ(equal(tensor, before.at(name)), name != "1.weight");
  EXPECT_EQ(names_of(optimizer.named_parameters()), "1.weight 1.bias");

  EXPECT_TRUE(throws<ValueError>([&] { Dense(1).compile(optimizer, MeanSquaredError()); }, {"new optimizer"}));
  for (const Tensor& parameter : model.parameters()) parameter.requires_grad_(false);
  EXPECT_TRUE(throws<GradientError>([&] { model.fit(ones({4, 2}), ones({4, 1})); }, {"no parameter"}));
}

TEST(Compile, RefusesAFinalSigmoidOrSoftmaxWithALossOnLogits) {
  Sequential binary{Dense(1), Sigmoid()};
  EXPECT_TRUE(throws<ValueError>([&] { binary.compile(optim::SGD(), BinaryCrossEntropy()); }, {"Sigmoid", "logits"}));
  binary.compile(optim::SGD(), BinaryCrossEntropy({.from_logits = false}));
  binary.fit(randn({4, 2}), ones({4, 1}), kQuiet);
  Sequential nested{Dense(3), Sequential{Dense(3), Softmax()}, Flatten()};
  EXPECT_TRUE(throws<ValueError>([&] { nested.compile(optim::SGD(), CrossEntropy()); }, {"Softmax"}));

  struct Own : Layer {
    Dense& dense = add("dense", Dense(1));
    Tensor forward(const Tensor& x) override { return sigmoid(dense(x)).squeeze(1); }
  } own;
  own.compile(optim::SGD(), BinaryCrossEntropy());  // nothing shows until it has run
  EXPECT_TRUE(throws<ValueError>([&] { own.fit(randn({4, 2}), ones({4})); }, {"Sigmoid"}));
  own.build({1, 2});
  EXPECT_TRUE(throws<ValueError>([&] { own.compile(optim::SGD(), BinaryCrossEntropy()); }, {"Sigmoid"}));
}

class BadFit : public testing::Test {
 protected:
  // The mistake is refused both by a trained model and by an unbuilt one, and neither changes.
  template <class ErrorType>
  void expect_refused(const Tensor& inputs, const Tensor& targets, const std::vector<std::string>& words,
                      const FitOptions& options = {.batch_size = 4, .shuffle = false},
                      const Loss& loss = CrossEntropy()) {
    SCOPED_TRACE(words[0]);
    Sequential model = every_layer();
    model.compile(optim::Adam(), loss, {Accuracy()});
    EXPECT_TRUE(throws<ErrorType>([&] { model.fit(inputs, targets, options); }, words));
    EXPECT_FALSE(model[0].built());

    model(x);
    model.eval();
    const TensorDict before = copy_of_state(model);
    const Tensor generator = generator_state().clone();
    EXPECT_TRUE(throws<ErrorType>([&] { model.fit(inputs, targets, options); }, words));
    EXPECT_TRUE(has_state(model, before));
    EXPECT_TRUE(identical(generator_state(), generator));
    EXPECT_FALSE(model.training());
  }

  Tensor with_last_label(int label) const { return cat({y.narrow(0, 0, 11), tensor({label})}); }

  Tensor x = randn({12, 2, 6, 6});
  Tensor y = randint(3, {12});
};

TEST_F(BadFit, Shapes) {
  expect_refused<ShapeError>(x, y.narrow(0, 0, 11), {"12 samples", "[11]"});
  expect_refused<ShapeError>(x.narrow(0, 0, 0), y.narrow(0, 0, 0), {"no samples"});
  expect_refused<ShapeError>(x.flatten(1), y, {"layer '0' (Conv2D)", "[4, 72]"});
  expect_refused<ShapeError>(x, y.unsqueeze(1), {"[12, 1]"});
  expect_refused<ShapeError>(x, y, {"layer '7'"}, {.validation_data = {randn({12, 2, 8, 8}), y}});
  expect_refused<ValueError>(x, Tensor(), {"y is undefined"});
}

TEST_F(BadFit, Dtypes) {
  expect_refused<DTypeError>(x.to(uint8), y, {"uint8", "layer '0'"});
  expect_refused<Error>(x, y.to(float32), {"float32"});
}

TEST_F(BadFit, LabelsEvenInTheLastBatch) {
  expect_refused<IndexError>(x, with_last_label(3), {"label 3", "sample 11", "0 to 2"});
  expect_refused<IndexError>(x, with_last_label(-1), {"label -1"});
  expect_refused<IndexError>(x, with_last_label(3), {"label 3"}, {.validation_split = 0.25});
  expect_refused<IndexError>(x, y, {"validation_data", "label 9"}, {.validation_data = {x, with_last_label(9)}});
  expect_refused<ValueError>(x, full({12, 3}, 2.0), {"between 0 and 1"}, {}, BinaryCrossEntropy());
  expect_refused<ValueError>(x, y, {"probabilities"}, {}, CrossEntropy({.from_logits = false}));
}

TEST_F(BadFit, Options) {
  expect_refused<ValueError>(x, y, {"batch_size", "0"}, {.batch_size = 0});
  expect_refused<ValueError>(x, y, {"epochs", "-1"}, {.epochs = -1});
  expect_refused<ValueError>(x, y, {"validation_split", "20"}, {.validation_split = 20});
  expect_refused<ValueError>(x, y, {"leaves none"}, {.validation_split = 0.99});
  expect_refused<ValueError>(x, y, {"not both"}, {.validation_split = 0.1, .validation_data = data::Samples{x, y}});
  EXPECT_TRUE(throws<ValueError>([&] { every_layer().fit(x, y); }, {"compile"}));
  EXPECT_TRUE(throws<ValueError>([] { Dense(2).compile(optim::SGD(), CrossEntropy(), {Accuracy(), Accuracy()}); }));
}

TEST_F(BadFit, CrossEntropyOfOneClass) {
  Dense model(1);
  model.compile(optim::SGD(), CrossEntropy());
  EXPECT_TRUE(throws<ShapeError>([&] { model.fit(ones({4, 2}), ones({4, 1})); }, {"BinaryCrossEntropy"}));
}

TEST_F(BadFit, ANonFiniteLossStopsBeforeItsUpdate) {
  struct KeepState : Callback {
    TensorDict state;
    void on_batch_end(Training& training, const Tensor& /*loss*/) override { state = copy_of_state(training.model); }
  } last_good;
  x[{9, 0, 0, 0}] = NAN;
  Sequential model = every_layer();
  model.compile(optim::Adam(), CrossEntropy());
  const FitOptions options{.batch_size = 4, .shuffle = false, .callbacks = {last_good}, .verbose = false};
  EXPECT_TRUE(throws<ValueError>([&] { model.fit(x, y, options); }, {"not finite", "batch 3 of epoch 1", "x holds"}));
  EXPECT_TRUE(has_state(model, last_good.state));

  Dense diverging(1);
  diverging.compile(optim::SGD({.lr = 100}), MeanSquaredError());
  EXPECT_TRUE(throws<ValueError>([&] { diverging.fit(ones({4, 2}), ones({4, 1}), {.epochs = 99, .verbose = false}); },
                                 {"not finite", "learning rate"}));
}

TEST(Predict, NeedsASampleAxisAndTakesNoSamples) {
  Dense dense(3);
  EXPECT_TRUE(throws<ShapeError>([&] { dense.predict(ones({5})); }, {"axis 0", "[5]"}));
  EXPECT_EQ(dense.predict(ones({0, 2})).shape(), (Shape{0, 3}));
}

TEST(Callbacks, HearEachEventInOrderAndCanStopMidEpoch) {
  struct Journal : Callback {
    std::string events;
    void on_train_begin(Training& training) override { events += training.model.built() ? "<" : "?"; }
    void on_epoch_begin(Training& training) override { events += "(" + std::to_string(training.epoch) + ":"; }
    void on_batch_end(Training& training, const Tensor& /*loss*/) override {
      events += std::to_string(training.batch);
      training.stop = training.epoch == 1 && training.batch == 1;
    }
    void on_epoch_end(Training& /*training*/, const Logs& logs) override { events += logs["loss"] > 0 ? ")" : "?"; }
    void on_train_end(Training& training) override { events += std::to_string(training.history.epochs()) + ">"; }
  } journal;
  Dense model(1);
  model.compile(optim::SGD(), MeanSquaredError());
  model.fit(randn({5, 2}), randn({5, 1}), {.epochs = 9, .batch_size = 2, .callbacks = {journal}, .verbose = false});
  EXPECT_EQ(journal.events, "<(0:012)(1:01)2>");
}

TEST(Callbacks, CanEvaluateWithoutDisturbingTheEpochsMetrics) {
  struct Evaluate : Callback {
    void on_batch_end(Training& training, const Tensor& /*loss*/) override {
      EXPECT_EQ(training.model.evaluate(full({3}, 50.0), zeros({3}))["mae"], 50);
      EXPECT_TRUE(throws<ValueError>([&] { training.model.fit(ones({1}), ones({1})); }, {"already"}));
    }
  };
  Probe model;
  model.compile(optim::SGD(), mean_output, {MeanAbsoluteError()});
  EXPECT_EQ(model.fit(arange(4.), zeros({4}), {.batch_size = 2, .callbacks = {Evaluate()}, .verbose = false})["mae"][0],
            1.5);
}

// Its loss and accuracy in each epoch come from a list, and its parameter counts the epochs.
struct Scripted : Layer {
  Tensor epoch = add_parameter("epoch", zeros({}));
  std::vector<double> script;

  Tensor forward(const Tensor& x) override { return x + script.at(epoch.item<int>()) - (epoch - epoch.detach()); }
  History follow(const std::vector<double>& losses, const CallbackRef& callback) {
    script = losses;
    epoch.detach().zero_();
    compile(optim::SGD({.lr = 1}), mean_output, {Metric("top_accuracy", mean_output)});
    const auto epochs = static_cast<std::int64_t>(losses.size());
    return fit(zeros({1}), zeros({1}), {.epochs = epochs, .callbacks = {callback}, .verbose = false});
  }
};

TEST(EarlyStopping, WaitsOutItsPatience) {
  Scripted model;
  EarlyStopping stopping({.monitor = "loss", .patience = 2, .restore_best_weights = true});
  EXPECT_EQ(model.follow({5, 4, 6, 3, 3, 7, 1}, stopping).epochs(), 6);
  EXPECT_EQ(stopping.best_epoch(), 3);
  EXPECT_EQ(stopping.stopped_epoch(), 5);
  EXPECT_EQ(model.epoch.item<int>(), 4);
  EXPECT_EQ(model.follow({9, 8, 9}, stopping).epochs(), 3);
  EXPECT_FALSE(stopping.stopped_epoch().has_value());
  EXPECT_EQ(model.epoch.item<int>(), 2);

  EXPECT_EQ(model.follow({5, 4, 3.75, 1}, EarlyStopping({.monitor = "loss", .min_delta = 0.5})).epochs(), 3);
  EXPECT_EQ(model.follow({1, 2, 3, 2, 9}, EarlyStopping({.monitor = "top_accuracy"})).epochs(), 4);
  EXPECT_EQ(model.follow({1, 2, 1, 9}, EarlyStopping({.monitor = "loss", .goal = Goal::maximize})).epochs(), 3);
}

TEST(EarlyStopping, RestoresParametersFromOutsideTheModelToo) {
  Dense model(1);
  const Tensor offset = zeros({}, {.requires_grad = true});
  model.build({1, 1});
  model.compile(optim::SGD({.lr = 1}), [&](const Tensor& output, const Tensor&) { return mean(output * 0 + offset); });
  model.optimizer().add_group({offset}, {});
  const EarlyStoppingOptions wants_rise{
      .monitor = "loss", .patience = 3, .goal = Goal::maximize, .restore_best_weights = true};
  const Tensor x = ones({1, 1});
  EXPECT_EQ(model.fit(x, x, {.epochs = 9, .callbacks = {EarlyStopping(wants_rise)}, .verbose = false}).epochs(), 4);
  EXPECT_EQ(offset.item<float>(), -1);
}

TEST(Checkpoint, SavesTheLatestOrTheBest) {
  const TemporaryFolder folder;
  Scripted model;
  model.follow({5, 2, 3, 4}, Checkpoint(folder / "latest"));
  EXPECT_EQ(io::load_safetensors(folder / "latest").at("epoch").item<int>(), 4);
  model.follow({5, 2, 3, 4}, Checkpoint(folder / "best", {.monitor = "loss", .save_best_only = true}));
  model.load_weights(folder / "best");
  EXPECT_EQ(model.epoch.item<int>(), 2);
}

TEST(Callbacks, FindTheirMistakesBeforeTraining) {
  const TemporaryFolder folder;
  Scripted model;
  const auto refused = [&](const CallbackRef& callback, const std::vector<std::string>& words) {
    EXPECT_TRUE(throws([&] { model.follow({1}, callback); }, words));
    EXPECT_EQ(model.epoch.item<int>(), 0);
  };
  refused(EarlyStopping(), {"'val_loss'", "validation_split"});
  refused(Checkpoint(folder / "none/weights"), {"none/weights", "No such file"});
  refused(Checkpoint(folder.path()), {"is a folder"});
  refused(std::shared_ptr<Callback>(), {"null"});
}

}  // namespace
}  // namespace reel::test
