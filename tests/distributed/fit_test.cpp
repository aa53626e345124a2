#include <reel/data/dataset.h>

#include <filesystem>
#include <memory>

#include "tests/distributed/common.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

using distributed::distribute;
using distributed::rank;
using distributed::world_size;

// In batches of 8, the last of 25 samples leaves all ranks but one with none.
struct Samples {
  Tensor x = randn({25, 4});
  Tensor y = randint(3, {25});
  Tensor weights = rand({25}) * (rand({25}) > 0.2);
};

void expect_same_history(const nn::History& together, const nn::History& alone) {
  ASSERT_EQ(together.epochs(), alone.epochs());
  for (const auto& [name, values] : alone) {
    EXPECT_TRUE(near(tensor(together[name]), tensor(values), 1e-5, 1e-5)) << name;
    expect_everywhere(tensor(together[name]), name);
  }
}

struct Spy : nn::Callback {
  std::vector<double> losses;
  int captured = 0;
  std::function<void(nn::Training&)> act = nullptr;

  void on_batch_end(nn::Training& training, const Tensor& loss) override {
    losses.push_back(loss.item<double>());
    captured += training.captured ? 1 : 0;
    if (act) act(training);
  }
};

struct Case {
  const char* name;
  nn::FitOptions options = {};
  nn::Loss loss = nn::CrossEntropy();
  std::function<optim::Optimizer()> optimizer = [] { return optim::SGD({.lr = 0.1, .momentum = 0.9}); };
  bool has_loader = false;
  std::function<void(nn::Sequential&)> prepare = nullptr;
};

std::vector<Case> cases(const Samples& data) {
  const Tensor of_classes = tensor({0.5, 2.0, 0.0});
  const auto adam = [] { return optim::Adam({.lr = 0.01}); };
  const auto hook = [](nn::Sequential& model) {
    model.build({1, 4});
    model.parameters()[0].register_hook([](const Tensor& gradient) { return clamp(gradient, -0.01, 0.01); });
  };
  return {
      {"plain"},
      {"eager", {.capture = false}},
      {"Adam", {}, nn::CrossEntropy(), adam},
      {"in order", {.shuffle = false}},
      {"fewer samples in a batch than ranks", {.batch_size = 1}},
      {"uneven parts", {.batch_size = 7}},
      {"one batch", {.batch_size = 100}},
      {"sample and class weights", {.sample_weight = data.weights, .class_weight = of_classes}},
      {"a loss that divides by class weights", {}, nn::CrossEntropy({.class_weight = of_classes})},
      {"ignored labels, accumulated", {.batch_size = 4, .accumulate = 3}, nn::CrossEntropy({.ignore_index = 1})},
      {"accumulated and clipped", {.batch_size = 4, .accumulate = 2, .clip_value = 0.1, .clip_norm = 0.3}},
      {"validation of one sample", {.validation_split = 0.04}},
      {"validation data", {.validation_data = {data.x, data.y, data.weights}}},
      {"a mean of one's own",
       {},
       [](const Tensor& p, const Tensor& y) { return cross_entropy(p, y, {.reduction = Reduction::sum}) / p.size(0); }},
      {.name = "a loader", .has_loader = true},
      {.name = "a loader, accumulated", .options = {.accumulate = 3}, .has_loader = true},
      {.name = "a frozen layer", .prepare = [](nn::Sequential& model) { model[0].freeze(); }},
      {.name = "a hook that clamps", .options = {.accumulate = 2}, .prepare = hook},
      {.name = "LBFGS",
       .options = {.epochs = 1},
       .optimizer = [] { return optim::LBFGS({.max_iter = 2, .strong_wolfe = true}); },
       .prepare = [](nn::Sequential& model) { model.to(float64); }},
  };
}

nn::History train(nn::Sequential& model, const Case& row, const Samples& data, Spy& spy) {
  if (row.prepare) row.prepare(model);
  nn::FitOptions options = row.options;
  if (options.batch_size == nn::FitOptions().batch_size) options.batch_size = 8;
  options.epochs = row.optimizer().needs_closure() ? 1 : 6;
  options.callbacks = {spy};
  options.verbose = false;
  model.compile(row.optimizer(), row.loss, {nn::Accuracy(), nn::F1Score(), nn::ConfusionMatrix()});
  const Tensor x = row.optimizer().needs_closure() ? data.x.to(float64) : data.x;
  if (!row.has_loader) return model.fit(x, data.y, options);
  const auto jitter = [](const data::Sample& sample) {
    return data::Sample{sample.x.list()[0] + 0.1 * randn({4}), sample.y, sample.weight};
  };
  const data::DataLoader loader(data::TensorDataset(x, data.y, data.weights),
                                {.batch_size = 8, .shuffle = true, .workers = 1, .transform = jitter});
  options.validation_data = loader;
  return model.fit(loader, options);
}

TEST(Fit, GivesTheWeightsAndFiguresOfOneProcess) {
  const Samples data;
  for (const Case& row : cases(data)) {
    SCOPED_TRACE(row.name);
    manual_seed(1);
    nn::Sequential alone = classifier();
    Spy lone_spy;
    const nn::History wanted = train(alone, row, data, lone_spy);

    seed_by_rank();
    nn::Sequential together = classifier();
    distribute(together, kSmallBuckets);
    Spy spy;
    expect_same_history(train(together, row, data, spy), wanted);
    expect_same_weights(together, alone);
    EXPECT_TRUE(near(tensor(spy.losses), tensor(lone_spy.losses), 1e-5, 1e-5));
    if (rank() == 0) {
      EXPECT_EQ(spy.captured, lone_spy.captured);
    }
  }
}

// Its convolution keeps its filters in another order than that of their axes, and it has two losses.
struct TwoHeads : nn::Layer {
  nn::Conv2D& trunk = add("trunk", nn::Conv2D(5, 3));
  nn::Dense& kind = add("kind", nn::Dense(3));
  nn::Dense& price = add("price", nn::Dense(1));

  TwoHeads() { declare_static(); }
  TensorDict forward_all(const std::vector<Tensor>& inputs) override {
    const Tensor h = tanh(trunk(inputs[0])).flatten(1);
    return {{"kind", kind(h)}, {"price", price(h)}};
  }
};

TEST(Fit, WeighsEachOutputByItsOwnDivisor) {
  const Tensor x = randn({23, 2, 4, 4});
  const nn::Tensors y{randint(3, {23}), randn({23, 1})};
  TwoHeads models[2];
  nn::History histories[2];
  for (const int i : {0, 1}) {
    manual_seed(1);
    if (i == 1) distribute(models[i], kSmallBuckets);
    models[i].compile(optim::SGD({.lr = 0.1}), {{"kind", nn::CrossEntropy({.ignore_index = 0}), 1, {nn::AUC()}},
                                                {"price", nn::MeanSquaredError(), 0.5, {nn::MeanAbsoluteError()}}});
    histories[i] = models[i].fit(x, y, {.epochs = 6, .batch_size = 6, .verbose = false});
  }
  expect_same_weights(models[1], models[0]);
  expect_same_history(histories[1], histories[0]);
}

// Weight decay and momentum tell a gradient of zero from none.
TEST(Fit, SumsGradientsThatOnlySomeRanksHave) {
  const Samples data;
  for (const std::int64_t accumulate : {1, 2}) {
    std::unique_ptr<Routed> models[2];
    for (const int i : {0, 1}) {
      manual_seed(1);
      Routed& model = *(models[i] = std::make_unique<Routed>());
      if (i == 1) distribute(model, kAloud);
      model.compile(optim::SGD({.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1}), nn::CrossEntropy());
      model.fit(data.x, data.y, {.epochs = 3, .batch_size = 6, .accumulate = accumulate, .verbose = false});
    }
    expect_same_weights(*models[1], *models[0]);
    EXPECT_FALSE(models[1]->never.weight().grad().defined());
  }
}

TEST(Devices, FitAsOneProcessDoes) {
  const Tensor x = randn({9, 4});
  const Tensor y = randn({9, 2});
  nn::Dense models[2] = {nn::Dense(2), nn::Dense(2)};
  nn::History histories[2];
  for (const int i : {0, 1}) {
    manual_seed(1);
    if (i == 1) distribute(models[i].to(distributed::local_device(test_device())), kAloud);
    models[i].compile(optim::SGD({.lr = 0.1}), nn::MeanSquaredError());
    histories[i] = models[i].fit(x, y, {.epochs = 6, .batch_size = 4, .verbose = false});
  }
  expect_same_weights(models[1], models[0]);
  expect_same_history(histories[1], histories[0]);
}

TEST(Fit, StopsEarlyAndLowersTheRateAsOneProcessDoes) {
  const Samples data;
  nn::Sequential models[2] = {classifier(), classifier()};
  nn::History histories[2];
  for (const int i : {0, 1}) {
    manual_seed(1);
    if (i == 1) distribute(models[i], kAloud);
    models[i].compile(optim::SGD({.lr = 0.3}), nn::CrossEntropy());
    histories[i] = models[i].fit(data.x, data.y,
                                 {.epochs = 50,
                                  .batch_size = 8,
                                  .validation_split = 0.3,
                                  .callbacks = {nn::EarlyStopping({.patience = 3, .restore_best_weights = true}),
                                                nn::Scheduler(optim::ReduceLROnPlateau({.patience = 1}))},
                                  .verbose = false});
  }
  EXPECT_LT(histories[0].epochs(), 50);
  EXPECT_LT(models[0].optimizer().lr(), 0.3);
  EXPECT_EQ(models[1].optimizer().lr(), models[0].optimizer().lr());
  expect_same_history(histories[1], histories[0]);
  expect_same_weights(models[1], models[0]);
  for (const auto& [name, value] : models[0].evaluate(data.x, data.y)) {
    EXPECT_NEAR(models[1].evaluate(data.x, data.y, {.batch_size = 6})[name], value, 1e-5);
  }
}

TEST(Fit, StopsEverywhereIfOneRankSaysSo) {
  const Samples data;
  nn::Sequential model = classifier();
  distribute(model, kAloud);
  model.compile(optim::SGD(), nn::CrossEntropy());
  Spy spy;
  spy.act = [](nn::Training& training) { training.stop = rank() == world_size() - 1 && training.updates == 6; };
  model.fit(data.x, data.y, {.epochs = 9, .batch_size = 8, .callbacks = {spy}, .verbose = false});
  EXPECT_EQ(spy.losses.size(), 6);
}

TEST(Fit, WritesFilesOnRankZeroOnly) {
  const Samples data;
  const TemporaryFolder own;
  nn::Sequential model = classifier();
  distribute(model, kAloud);
  model.compile(optim::SGD(), nn::CrossEntropy());
  testing::internal::CaptureStdout();
  model.fit(data.x, data.y,
            {.batch_size = 8,
             .callbacks = {nn::Checkpoint(own / "run", {.every = 1}), nn::CsvLogger(own / "log"),
                           nn::Checkpoint(own / "weights", {.save_weights_only = true}),
                           nn::TensorBoard(own / "board", {.every = 1})}});
  EXPECT_EQ(testing::internal::GetCapturedStdout().empty(), rank() != 0);
  nn::save_checkpoint(own / "by hand", model, model.optimizer());
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(own.path())), rank() == 0 ? 5 : 0);
}

TEST(Fit, ResumesWithTheSameBitsThroughDropoutAndBatchNorm) {
  const Tensor x = randn({27, 4});  // the last batch has three samples, and no rank may get just one
  const Tensor y = randint(3, {27});
  const TemporaryFolder own;
  const std::string path = shared_path(own) + "/run";
  Spy keeper;
  keeper.act = [&](nn::Training& training) {
    if (training.updates == 6 && rank() == 0) training.checkpoints_due.push_back(path);
  };
  const auto train_with = [&](nn::Sequential& model, const std::string& resume) {
    model = nn::Sequential{nn::Dense(8), nn::BatchNorm(), nn::Dropout(0.5), nn::Dense(3)};
    distribute(model, kAloud);
    model.compile(optim::Adam({.lr = 0.01}), nn::CrossEntropy(), {nn::Precision()});
    return model.fit(x, y, {.epochs = 6, .batch_size = 8, .callbacks = {keeper}, .resume = resume, .verbose = false});
  };
  nn::Sequential whole;
  nn::Sequential resumed;
  const nn::History wanted = train_with(whole, "");
  expect_same_history(train_with(resumed, path), wanted);
  EXPECT_EQ(keeper.losses.size(), 24 + 18);
  for (const auto& [name, weight] : whole.state_dict()) {
    EXPECT_TRUE(identical(resumed.state_dict().at(name), weight)) << name;
    expect_everywhere(weight, name);
  }
  distributed::barrier();  // before the folder goes
}

TEST(Fit, RefusesSamplesThatDifferBetweenRanks) {
  if (world_size() == 1) GTEST_SKIP() << "there is one rank";
  seed_by_rank();
  const Samples data;
  nn::Sequential model = classifier();
  distribute(model, kAloud);
  model.compile(optim::SGD(), nn::CrossEntropy());
  EXPECT_TRUE(throws<ValueError>([&] { model.fit(data.x, data.y); }, {"different samples"}));
}

TEST(Fit, GoesOnFromTheOptimizerAndWeightsOfRankZero) {
  const Samples data;
  const Tensor x = data.x.to(float64);
  const nn::FitOptions options{.batch_size = 25, .shuffle = false, .verbose = false};
  for (const bool searches : {false, true}) {
    nn::Sequential models[2] = {classifier(), classifier()};
    for (const int i : {0, 1}) {
      manual_seed(1);
      models[i].to(float64).build({1, 4});
      models[i].compile(searches ? optim::Optimizer(optim::LBFGS({.max_iter = 3})) : optim::Adam({.lr = 0.05}),
                        nn::CrossEntropy());
      if (i == 0 || rank() == 0) models[i].fit(x, data.y, options);
      if (i == 1) distribute(models[i], kAloud);
      models[i].fit(x, data.y, options);
    }
    expect_same_weights(models[1], models[0]);
    if (rank() != 0) models[1].parameters()[0].detach().zero_();
    EXPECT_NEAR(models[1].evaluate(x, data.y)["loss"], models[0].evaluate(x, data.y)["loss"], 1e-6);
  }
}

TEST(Fit, RefusesALossThatIsNoMean) {
  if (world_size() == 1) GTEST_SKIP() << "there is one rank";
  manual_seed(1);
  const Samples data;
  nn::Loss ignoring = [](const Tensor& p, const Tensor& y) { return cross_entropy(p, y, {.ignore_index = 0}); };
  const std::pair<nn::Loss, const char*> losses[] = {
      {ignoring, "divided by a tensor"},
      {[](const Tensor& p, const Tensor& y) { return cross_entropy(p, y, {.reduction = Reduction::sum}); }, "is a sum"},
      {[](const Tensor& p, const Tensor& y) { return sqrt(cross_entropy(p, y)); }, "not linear"}};
  nn::Sequential models[2] = {classifier(), classifier()};
  distribute(models[1], kAloud);
  for (const auto& row : losses) {
    models[1].compile(optim::SGD(), row.first);
    EXPECT_TRUE(throws<ValueError>([&] { models[1].fit(data.x, data.y); }, {row.second, "set_divisor"}));
    EXPECT_TRUE(throws<ValueError>([&] { models[1].evaluate(data.x, data.y); }, {row.second, "set_divisor"}));
  }

  ignoring.set_divisor([](const Tensor& y) { return sum(y != 0); });
  models[0].build({1, 4});
  models[0].load_state_dict(models[1].state_dict());
  for (nn::Sequential& model : models) {
    model.compile(optim::SGD({.lr = 0.1}), ignoring);
    model.fit(data.x, data.y, {.epochs = 3, .shuffle = false, .verbose = false});
  }
  expect_same_weights(models[1], models[0]);
}

TEST(Fit, ReadsOnlyThisRanksSamplesFromALoader) {
  struct Counted : data::Dataset {
    std::shared_ptr<std::int64_t> reads = std::make_shared<std::int64_t>();
    std::int64_t size() const override { return 60; }
    data::Sample get(std::int64_t index) const override {
      ++*reads;
      return {full({4}, 0.1 * index), tensor(index % 3)};
    }
  };
  const Counted counted;
  nn::Sequential model = classifier();
  distribute(model, kAloud);
  model.compile(optim::SGD(), nn::CrossEntropy());
  Spy spy;
  spy.act = [&](const nn::Training& training) {
    if (training.updates == 10) *counted.reads = 0;
  };
  model.fit(data::DataLoader(counted, {.batch_size = 6}), {.epochs = 2, .callbacks = {spy}, .verbose = false});
  EXPECT_EQ(*counted.reads, 60 / world_size());
}

}  // namespace
}  // namespace reel::test
