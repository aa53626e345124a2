// fit's captured steps against its eager ones.
#include <cmath>

#include "tests/nn/models.h"

namespace reel::test {
namespace {

using namespace nn;

struct Outcome {
  TensorDict state;
  History history;
  std::string steps;  // 'c' for each captured one, and 'e' for each eager one
};

class FitCapture : public testing::Test {
 protected:
  Outcome run(Layer& model, FitOptions options, const Tensors& inputs, const Tensors& targets) {
    Outcome outcome;
    options.callbacks.emplace_back(AfterEachBatch([&](Training& now) { outcome.steps += now.captured ? 'c' : 'e'; }));
    options.verbose = false;
    outcome.history = model.fit(inputs, targets, options);
    outcome.state = model.state_dict();
    outcome.state.set("generator", generator_state().clone());
    return outcome;
  }

  // 4 epochs of 6 batches, the last of which is smaller.
  Outcome run(FitOptions options, const optim::Optimizer& optimizer = optim::Adam({.lr = 0.01})) {
    manual_seed(1);
    Sequential model = every_layer();
    model.compile(optimizer, CrossEntropy(), {Accuracy(), F1Score()});
    options.epochs = 4;
    options.batch_size = 4;
    options.validation_split = 0.15;
    return run(model, options, x, y);
  }

  static void expect_same(const Outcome& got, const Outcome& want) {
    EXPECT_EQ(want.steps, std::string(want.steps.size(), 'e'));
    for (const auto& [name, tensor] : want.state) EXPECT_TRUE(identical(got.state.at(name), tensor)) << name;
    EXPECT_TRUE(same_history(got.history, want.history));
  }

  Tensor x = randn({26, 2, 6, 6});
  Tensor y = randint(3, {26});
};

TEST_F(FitCapture, GivesTheBitsOfEagerSteps) {
  const std::vector<FitOptions> cases{{},
                                      {.sample_weight = rand({26}), .class_weight = tensor({1., 2., 0.5})},
                                      {.accumulate = 4, .clip_value = 0.1, .clip_norm = 0.5},
                                      {.mixed_precision = bfloat16},
                                      {.accumulate = 2, .clip_norm = 1, .mixed_precision = float16}};
  for (FitOptions options : cases) {
    const Outcome captured = run(options);
    EXPECT_EQ(captured.steps, "e" + std::string(23, 'c'));
    options.capture = false;
    expect_same(captured, run(options));
  }
}

TEST_F(FitCapture, GivesThemWithEveryStaticOptimizer) {
  const auto optimizers = [] {
    return std::vector<optim::Optimizer>{optim::SGD({.lr = 0.1, .momentum = 0.9}), optim::AdamW(), optim::RMSprop(),
                                         optim::Adagrad(), optim::Muon()};
  };
  for (std::size_t i = 0; i < optimizers().size(); ++i) {
    const Outcome captured = run({}, optimizers()[i]);
    EXPECT_TRUE(captured.steps.ends_with('c'));
    expect_same(captured, run({.capture = false}, optimizers()[i]));
  }
}

TEST_F(FitCapture, ServesSeveralInputsAndOutputs) {
  const std::vector<Tensor> inputs{randn({26, 2}), randn({26, 3})};
  const Tensor price = randn({26, 1});
  const auto train = [&](std::optional<bool> capture) {
    manual_seed(1);
    TwoHeads model;
    model.compile(optim::SGD({.lr = 0.1, .momentum = 0.9}),
                  {{"kind", CrossEntropy(), 1, {Accuracy()}}, {"price", MeanSquaredError(), 0.3}});
    return run(model, {.epochs = 3, .batch_size = 4, .capture = capture}, inputs, {y, price});
  };
  const Outcome captured = train(std::nullopt);
  EXPECT_TRUE(captured.steps.ends_with('c'));
  expect_same(captured, train(false));
}

TEST_F(FitCapture, HonoursWhatCallbacksChange) {
  int hook = 0;
  int hook_calls = 0;
  const AfterEachBatch meddle([&](Training& training) {
    auto& model = static_cast<Sequential&>(training.model);
    const Tensor weight = model[7].parameters()[0];
    switch (training.updates) {
      case 3: training.optimizer.set_lr(0.05); break;
      case 5: model[6].eval(); break;
      case 7: model[0].freeze(), model[1].freeze(); break;
      case 9: hook = weight.register_hook([&](const Tensor& gradient) { return -gradient * ++hook_calls; }); break;
      case 12: weight.remove_hook(hook); break;
      case 14: model.train().unfreeze(); break;
      case 16: weight.requires_grad_(false); break;
      case 18: training.optimizer.set_option("beta1", 0.5); break;
      case 19: model.add(Dense(3)); break;
      case 20: model.evaluate(x, y), weight.detach().zero_(); break;
    }
  });
  const auto train = [&](std::optional<bool> capture) {
    hook_calls = 0;
    return run({.capture = capture, .callbacks = {AfterEachBatch(meddle)}});
  };
  const Outcome eager = train(false);
  for (const std::optional<bool> capture : {std::optional<bool>(), std::optional(true)}) {
    const Outcome captured = train(capture);
    EXPECT_EQ(captured.steps, "ecccccccceeecccccccecccc");
    EXPECT_EQ(hook_calls, 3);
    expect_same(captured, eager);
  }
}

TEST_F(FitCapture, IsChosenOnlyIfEveryPartIsStatic) {
  int calls = 0;
  const auto counted = [&](const Tensor& output, const Tensor& target) { return ++calls, mse_loss(output, target); };
  const auto captures = [&](Sequential model, const Loss& loss, const std::vector<Metric>& metrics = {},
                            const FitOptions& options = {.epochs = 20},
                            const optim::Optimizer& optimizer = optim::SGD()) {
    calls = 0;
    model.compile(optimizer, loss, metrics);
    return run(model, options, ones({4, 2}), ones({4, 1})).steps.ends_with('c');
  };
  EXPECT_TRUE(captures({Dense(1)}, MeanSquaredError(), {MeanAbsoluteError()}));
  EXPECT_FALSE(captures({Dense(1)}, MeanSquaredError(), {}, {.epochs = 5}));
  EXPECT_FALSE(captures({Dense(1), Lambda([](const Tensor& h) { return h; })}, MeanSquaredError()));
  EXPECT_FALSE(captures({Dense(1)}, MeanSquaredError(), {Metric("own", counted)}));
  EXPECT_FALSE(captures({Dense(1)}, MeanSquaredError(), {}, {.epochs = 20}, optim::LBFGS()));
  EXPECT_FALSE(captures({Dense(1)}, counted));
  EXPECT_GT(calls, 20);
  EXPECT_TRUE(captures({Dense(1)}, Loss(counted).declare_static()));
  EXPECT_LE(calls, 4);
  EXPECT_TRUE(captures({Dense(1)}, counted, {}, {.epochs = 5, .capture = true}));

  const auto reads_a_value = [](const Tensor& h) { return sum(h).item<float>() > 0 ? h : -h; };
  EXPECT_TRUE(throws(
      [&] { captures({Dense(1), Lambda(reads_a_value)}, MeanSquaredError(), {}, {.epochs = 5, .capture = true}); },
      {"fit_capture_test.cpp"}));
}

TEST_F(FitCapture, IsGivenUpIfShapesKeepChanging) {
  std::int64_t length = 0;
  const auto ever_longer = [&](const std::vector<data::Sample>& /*samples*/) {
    ++length;
    return data::Batch{ones({1, length, 2}), ones({1, length, 1})};
  };
  const data::DataLoader loader(data::TensorDataset(ones({30})), {.batch_size = 1, .collate = ever_longer});
  Dense model(1);
  model.compile(optim::SGD(), MeanSquaredError());
  std::string steps;
  const auto note = [&](Training& training) { steps += training.captured ? 'c' : 'e'; };
  model.fit(loader, {.callbacks = {AfterEachBatch(note)}, .verbose = false});
  EXPECT_TRUE(steps.starts_with("ecc") && steps.ends_with("eeeee")) << steps;
}

TEST_F(FitCapture, ANonFiniteLossStillStopsBeforeItsUpdate) {
  x[{21, 0, 0, 0}] = NAN;
  Sequential model = every_layer();
  model.compile(optim::Adam(), CrossEntropy(), {Accuracy(), AUC()});
  TensorDict last_good;
  AfterEachBatch keep([&](Training& training) {
    last_good = copy_of_state(training.model);
    EXPECT_EQ(training.captured, training.batch > 0);
  });
  const FitOptions options{.batch_size = 4, .shuffle = false, .capture = true, .callbacks = {keep}, .verbose = false};
  EXPECT_TRUE(throws<ValueError>([&] { model.fit(x, y, options); }, {"not finite", "batch 6 of epoch 1", "x holds"}));
  EXPECT_TRUE(has_state(model, last_good));
  EXPECT_EQ(model.optimizer().state_dict().at("0.weight.step").item<int>(), 5);
}

}  // namespace
}  // namespace reel::test
