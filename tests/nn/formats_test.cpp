// The files in fixtures are never written anew: every later reel must read them.
#include <cmath>

#include "tests/nn/models.h"
#include "tests/support/fixtures.h"

namespace reel::test {
namespace {

using namespace nn;

const std::string kFixtures = REEL_NN_TESTS "/fixtures/";

TEST(FormatVersion1, OfWeightsLoads) {
  Sequential model{Dense(2), BatchNorm({.eps = 1})};
  model.load_weights(fixture(kFixtures + "weights_v1.safetensors", [](const std::string& path) {
    Sequential saved{Dense(2), BatchNorm()};
    saved.load_state_dict({{"0.weight", tensor({{1., 2.}, {3., -4.}})},
                           {"0.bias", tensor({0.5, 0.})},
                           {"1.weight", tensor({2., 6.})},
                           {"1.bias", tensor({0., 1.})},
                           {"1.running_mean", tensor({1.5, 2.})},
                           {"1.running_var", tensor({3., 8.})},
                           {"1.num_batches_tracked", tensor(7)}});
    saved.save_weights(path);
  }));
  EXPECT_TRUE(near(model.predict(tensor({{1., 1.}})), tensor({{2 * (3.5 - 1.5) / 2, 6 * (-1. - 2) / 3 + 1}}), 1e-6, 0));
  EXPECT_EQ(model.state_dict()["1.num_batches_tracked"].item<int>(), 7);
}

TEST(FormatVersion1, OfATableEncoderLoads) {
  const auto table_of = [](const Tensor& sizes, std::vector<std::string> colours) {
    io::Table table({"size"}, sizes.unsqueeze(1));
    table.set("colour", std::move(colours));
    return table;
  };
  const data::TableEncoder encoder =
      table_encoder(Sequential::load(fixture(kFixtures + "table_v1.safetensors", [&](const std::string& path) {
        io::Table table = table_of(tensor({1., 1., 5., 5.}), {"red", "blue", "red", "blue"});
        table.set("answer", std::vector<std::string>{"yes", "no", "no", "yes"});
        Sequential saved{TableInput(data::TableEncoder(table, {.target = "answer"}))};
        saved.build({1, 3});
        saved.save(path);
      })));
  // The sizes had a mean and a median of 3, and a deviation of 2.
  EXPECT_TRUE(near(encoder.inputs(table_of(tensor({7.f, NAN}), {"red", "green"})), tensor({{2., 0., 1.}, {0., 0., 0.}}),
                   1e-6, 1e-6));
  EXPECT_EQ(encoder.features(), (std::vector<std::string>{"size", "colour=blue", "colour=red"}));
  EXPECT_EQ(encoder.classes().names(), (std::vector<std::string>{"no", "yes"}));
}

TEST(FormatVersion1, OfASavedModelLoads) {
  Sequential model = Sequential::load(kFixtures + "model_v1.safetensors");
  // Dense(2) with the weight [[1, 2], [3, -4]] and the bias [0.5, 0], LeakyReLU(0.25), and a Sequential of Dropout(0.5)
  // and Dense(1) with the weight [[2, 1]] and no bias.
  EXPECT_TRUE(identical(model.predict(tensor({{1., 1.}})), tensor({{2 * 3.5 - 0.25}})));
}

TEST(FormatVersion1, OfACheckpointResumes) {
  // The file has the run from the seed 1 after 4 updates: one batch into its second epoch.
  struct SaveOnce : Callback {
    std::string path;
    void on_batch_end(Training& training, const Tensor& /*loss*/) override {
      if (training.updates == 4 && !path.empty()) training.checkpoints_due.push_back(path);
    }
  } save;
  const auto run = [&](std::uint64_t seed, const std::string& resume) {
    Sequential model{Dense(3), BatchNorm(), Tanh(), Dropout(0.25), Dense(2)};
    model.build({1, 2});
    for (const Tensor& parameter : model.parameters()) {
      parameter.detach().copy_(cos(arange(parameter.numel()) + 1.).reshape(parameter.shape()));
    }
    manual_seed(seed);
    model.compile(optim::SGD({.lr = 0.1, .momentum = 0.9}), CrossEntropy(), {Accuracy()});
    const History history = model.fit(sin(arange(24.)).reshape({12, 2}), (cos(arange(12.)) > 0).to(int64),
                                      {.epochs = 3,
                                       .batch_size = 4,
                                       .shuffle = false,
                                       .callbacks = {Scheduler(optim::StepLR({.step_size = 3, .gamma = 0.5})),
                                                     EarlyStopping({.monitor = "loss", .patience = 5}), save},
                                       .resume = resume,
                                       .verbose = false});
    return cat({model.parameters()[0].flatten(), tensor(history["loss"]), tensor(history["accuracy"])});
  };
  const std::string path = fixture(kFixtures + "checkpoint_v1.safetensors", [&](const std::string& missing) {
    save.path = missing;
    run(1, "");
    save.path.clear();
  });
  EXPECT_TRUE(near(run(2, path), run(1, ""), 1e-4, 1e-5));
}

// A loop of one's own that fits a line, from fixed weights.
struct OwnLoop {
  explicit OwnLoop(const optim::Optimizer& chosen) : optimizer(chosen) {
    model.load_state_dict({{"weight", tensor({{1., -2.}})}, {"bias", tensor({0.5})}});
    optimizer.set_parameters(model.named_parameters());
    if (optimizer.name() == "Adam") optimizer.add_group({model.bias()}, {{"lr", 0.25}, {"beta1", 0.5}});
  }

  void steps(int count) {
    for (int i = 0; i < count; ++i) {
      optimizer.step([&] {
        optimizer.zero_grad();
        Tensor loss = mse_loss(model(tensor({{1., 2.}, {3., 1.}, {0., -1.}})), tensor({{1.}, {0.}, {2.}}));
        loss.backward();
        return loss;
      });
    }
  }

  Dense model{1};
  optim::Optimizer optimizer;
};

TEST(FormatVersion1, OfEachOptimizersCheckpointResumes) {
  using namespace optim;
  const auto optimizers = [](double lr) -> std::vector<Optimizer> {
    return {SGD({.lr = lr, .momentum = 0.9}),
            Adam({.lr = lr}),
            AdamW({.lr = lr}),
            RMSprop({.lr = lr, .momentum = 0.5, .centered = true}),
            Adagrad({.lr = lr, .lr_decay = 0.1}),
            Muon({.lr = lr}),
            LBFGS({.lr = lr, .max_iter = 1, .history_size = 2})};
  };
  for (std::size_t i = 0; i < optimizers(1).size(); ++i) {
    OwnLoop whole(optimizers(0.1)[i]);
    const std::string name = whole.optimizer.name();
    whole.steps(2);
    const std::string file = "checkpoint_" + name + "_v1.safetensors";
    const std::string path = fixture(kFixtures + file, [&](const std::string& to) {
      save_checkpoint(to, whole.model, whole.optimizer, {{"steps", tensor(2)}});
    });
    whole.steps(2);

    OwnLoop resumed(optimizers(7)[i]);
    EXPECT_EQ(load_checkpoint(path, resumed.model, resumed.optimizer).extra["steps"].item<int>(), 2);
    resumed.steps(2);
    EXPECT_TRUE(near(resumed.model.weight(), whole.model.weight(), 1e-4, 1e-5)) << name;
    EXPECT_TRUE(near(resumed.model.bias(), whole.model.bias(), 1e-4, 1e-5)) << name;
  }
}

}  // namespace
}  // namespace reel::test
