// Threads that each train a model of their own, and share only the data and the generator.
#include <reel/autograd/recompute.h>
#include <reel/graph/capture.h>

#include <set>

#include "tests/support/checks.h"
#include "tests/support/networks.h"
#include "tests/threads/together.h"

namespace reel::test {
namespace {

class SeparateModels : public testing::TestWithParam<Network> {};

TEST_P(SeparateModels, TrainAtOnceAsTheyDoAlone) {
  constexpr int kWays = 4;
  const Tensor x = GetParam().inputs(24);
  const Tensor y = randint(3, {24});
  const auto train = [&](nn::Layer& model, int way) {
    optim::Adam optimizer(model.named_parameters(), {.lr = 0.01 * (way + 1)});
    if (way < 2) {
      const auto eager = [&] { return train_step(model, optimizer, x, y); };
      auto captured = graph::capture(eager);
      for (int i = 0; i < 30; ++i) way == 0 ? eager() : captured();
    } else {
      model.compile(optimizer, nn::CrossEntropy(), {nn::Accuracy()});
      model.fit(x, y,
                {.epochs = 8,
                 .batch_size = 5,
                 .shuffle = false,
                 .validation_split = 0.25,
                 .capture = way == 3,
                 .verbose = false});
    }
  };
  std::vector<nn::Sequential> models(kWays);
  for (nn::Sequential& model : models) model = GetParam().built();
  together(kWays, [&](int way) { train(models[way], way); });  // first, so that they also race to each op's first use

  for (int way = 0; way < kWays; ++way) {
    nn::Sequential alone = GetParam().built();
    const Tensor untrained = values_of(alone.state_dict());
    train(alone, way);
    EXPECT_TRUE(identical(values_of(models[way].state_dict()), values_of(alone.state_dict()))) << "way " << way;
    EXPECT_FALSE(equal(untrained, values_of(alone.state_dict())));
  }
}

INSTANTIATE_TEST_SUITE_P(, SeparateModels, testing::ValuesIn(networks()), testing::PrintToStringParamName());

TEST(SharedGenerator, ServesModelsThatAreBuiltShuffledAndSavedAtOnce) {
  const TemporaryFolder folder;
  const Tensor x = randn({64, 4});
  const Tensor y = (x.select(1, 0) > 0).to(int64);
  const data::DataLoader loader(data::TensorDataset(x, y), {.batch_size = 8, .shuffle = true, .workers = 2});
  together(4, [&](int thread) {
    nn::Sequential model{nn::Dense(16), nn::ReLU(), nn::Dropout(0.1), nn::Dense(2)};
    model.compile(optim::Adam({.lr = 0.02}), nn::CrossEntropy(), {nn::Accuracy()});
    const nn::FitOptions options{.epochs = 15,
                                 .batch_size = 8,
                                 .callbacks = {nn::Checkpoint(folder / std::to_string(thread))},
                                 .verbose = false};
    thread % 2 == 0 ? model.fit(x, y, options) : model.fit(loader, options);
    EXPECT_GT(model.evaluate(x, y)["accuracy"], 0.85);
  });
}

std::int64_t draw() { return randint(INT64_MAX, {}).item<std::int64_t>(); }

// Building and a failed first call take their own draws back, and must leave those of other threads spent.
TEST(SharedGenerator, NeverRepeatsADrawThatAnotherThreadMadeDuringABuild) {
  struct Interrupted : nn::Layer {
    nn::Dense& first = add("first", nn::Dense(2));
    nn::Dense& second = add("second", nn::Dense(2));
    std::vector<std::int64_t> draws;

    Tensor forward(const Tensor& x) override {
      const auto draw_elsewhere = [&] { on_another_thread([&] { draws.push_back(draw()); }); };
      draw_elsewhere();
      const Tensor hidden = first(x);
      draw_elsewhere();
      const Tensor output = second(hidden);
      draw_elsewhere();
      return output + ones({x.size(1)});
    }
  } model;
  EXPECT_TRUE(throws<ShapeError>([&] { model(ones({1, 3})); }));
  model.build({1, 2});
  for (int i = 0; i < 20; ++i) model.draws.push_back(draw());
  EXPECT_EQ(std::set(model.draws.begin(), model.draws.end()).size(), 26);
}

TEST(SharedGenerator, GivesModelsThatAreBuiltAtOnceDifferentWeights) {
  constexpr int kEach = 100;
  std::vector<std::vector<double>> weights(4 * kEach);
  together(4, [&](int thread) {
    for (int i = 0; i < kEach; ++i) {
      nn::Dense layer(3);
      layer.build({1, 3});
      weights[thread * kEach + i] = layer.weight().to_vector<double>();
    }
  });
  EXPECT_EQ(std::set(weights.begin(), weights.end()).size(), weights.size());
}

TEST(SharedGenerator, RecomputeRefusesDrawsThatItCannotRepeat) {
  const Tensor x = ones({100}, {.requires_grad = true});
  bool is_disturbed = false;
  const auto function = [&](const Tensor& input) {
    const Tensor once = dropout(input);
    if (is_disturbed) on_another_thread(draw);
    return dropout(once);
  };
  const Tensor undisturbed = autograd::recompute(function, x);
  on_another_thread(draw);
  sum(undisturbed).backward();
  EXPECT_TRUE(identical(x.grad(), undisturbed));

  const Tensor later = autograd::recompute(function, x);
  is_disturbed = true;
  EXPECT_TRUE(throws<GradientError>([&] { sum(later).backward(); }, {"recompute", "another thread"}));
  EXPECT_TRUE(throws<GradientError>([&] { autograd::recompute(function, x); }, {"recompute", "another thread"}));
}

}  // namespace
}  // namespace reel::test
