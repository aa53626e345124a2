// What a checkpoint keeps of an optimizer and of a model that is partly built, and what it refuses.
#include <cmath>
#include <csignal>

#include "tests/nn/models.h"

namespace reel::test {
namespace {

using namespace nn;

struct CutOff {};

class Checkpoints : public testing::Test {
 protected:
  static AfterEachBatch cut_off_at(std::int64_t update) {
    return AfterEachBatch([update](Training& training) {
      if (training.updates == update) throw CutOff();
    });
  }

  // `run` takes a checkpoint's path and the update at which to be cut off.
  void expect_resumes(const std::function<Tensor(const std::string&, std::int64_t)>& run) const {
    const TemporaryFolder own;
    for (const std::int64_t update : {2, 4, 6, 9}) EXPECT_THROW(run(own / "broken", update), CutOff);
    EXPECT_TRUE(identical(run(own / "broken", -1), run(own / "unbroken", -1)));
  }

  const TemporaryFolder folder;
  const std::string path = folder / "run";
  const Tensor x = randn({8, 3});
  const Tensor y = randn({8, 1});
};

TEST_F(Checkpoints, AreNotReplacedByStateThatIsNotFinite) {
  for (const bool weights_only : {false, true}) {
    Dense model(1);
    bool is_exact = false;
    std::string earlier;
    model.compile(optim::SGD(), [&](const Tensor& output, const Tensor& target) {
      return sqrt(mse_loss(output, is_exact ? output.detach() : target));
    });
    AfterEachBatch watch([&](Training& training) {
      is_exact = training.epoch == 1;
      earlier = text_of(path);
    });
    const FitOptions options{
        .epochs = 5, .callbacks = {watch, Checkpoint(path, {.save_weights_only = weights_only})}, .verbose = false};
    EXPECT_TRUE(throws<ValueError>([&] { model.fit(x, y, options); }, {path, "'weight'", "NaN"}));
    EXPECT_TRUE(!earlier.empty() && text_of(path) == earlier);
  }
  Dense model(1);
  model.build(x.shape());
  const optim::Adam adam(model.named_parameters());
  adam.state_dict().at("bias.exp_avg_sq").fill_(HUGE_VAL);
  EXPECT_TRUE(throws<ValueError>([&] { save_checkpoint(path, model, adam); }, {"bias.exp_avg_sq"}));
}

TEST_F(Checkpoints, KeepParametersFromOutsideTheModel) {
  for (const bool as_group : {false, true}) {
    expect_resumes([&](const std::string& file, std::int64_t last) {
      manual_seed(1);
      Dense model(1);
      const Tensor scale = ones({1}, {.requires_grad = true});
      optim::Adam adam({.lr = 0.1});
      if (!as_group) {
        model.build(x.shape());
        adam.set_parameters({scale, model.weight()});
      }
      model.compile(adam, [&](const Tensor& output, const Tensor& target) { return mse_loss(output * scale, target); });
      if (as_group) model.optimizer().add_group({scale}, {{"lr", 0.2}});
      model.fit(x, y,
                {.epochs = 3,
                 .batch_size = 2,
                 .callbacks = {cut_off_at(last), Checkpoint(file, {.every = 1})},
                 .resume = file,
                 .verbose = false});
      EXPECT_NE(scale.item<float>(), 1);
      return cat({scale, model.weight().flatten()});
    });
  }
}

TEST_F(Checkpoints, KeepChainedSchedulesAndGroupsThatACallbackAdds) {
  for (const bool trains_all : {false, true}) {
    expect_resumes([&](const std::string& file, std::int64_t last) {
      manual_seed(1);
      Sequential model{Dense(3), Tanh(), Dense(1)};
      model.build(x.shape());
      model.compile(optim::Adam(trains_all ? model.parameters() : model[2].parameters(), {.lr = 0.1}), Huber());
      AfterEachBatch add_base([&](Training& training) {
        if (training.updates == 3) training.optimizer.add_group(model[0].parameters(), {{"lr", 0.01}, {"beta1", 0.5}});
        if (!trains_all && training.updates <= 3) model.zero_grad();  // which the optimizer does only for its own
      });
      model.fit(x, y,
                {.epochs = 3,
                 .batch_size = 2,
                 .clip_norm = 0.1,
                 .callbacks = {cut_off_at(last), add_base, Scheduler(optim::WarmupLR({6})),
                               Scheduler(optim::CosineAnnealingLR({20, 1e-3})),
                               Scheduler(optim::ReduceLROnPlateau({0.5, 0, 0.9}), {.monitor = "loss"}),
                               Checkpoint(file, {.every = 1})},
                 .resume = file,
                 .verbose = false});
      const optim::Optimizer adam = model.optimizer();
      return cat({model.parameters()[0].flatten().to(float64), tensor(std::vector{adam.lr(0), adam.lr(1)})});
    });
  }
}

TEST_F(Checkpoints, KeepAModelWithALayerThatIsNeverBuilt) {
  expect_resumes([&](const std::string& file, std::int64_t last) {
    manual_seed(1);
    Branching model;
    model.compile(optim::Adam(), MeanSquaredError());
    model.fit(x, y,
              {.epochs = 3,
               .batch_size = 2,
               .callbacks = {cut_off_at(last), Checkpoint(file), Checkpoint(path, {.save_weights_only = true}),
                             EarlyStopping({.monitor = "loss", .patience = 9, .restore_best_weights = true})},
               .resume = file,
               .verbose = false});
    return model.predict(x);
  });
  Branching loaded;
  loaded.load_weights(path);
  EXPECT_TRUE(loaded.usual.built() && !loaded.rare.built());
  EXPECT_TRUE(identical(loaded.usual.weight(), io::load_safetensors(path).at("usual.weight")));
}

TEST_F(Checkpoints, ReplaceAllOptionsAtOnceOrChangeNothing) {
  Dense model(1);
  model.build(x.shape());
  optim::SGD nesterov(model.named_parameters(), {.lr = 0.1, .momentum = 0.9, .nesterov = true});
  mse_loss(model(x), y).backward();
  nesterov.step();
  const Tensor momentum = nesterov.state_dict().at("bias.momentum_buffer").clone();
  const auto expect_refused = [&](const std::vector<std::string>& words) {
    EXPECT_TRUE(throws<ValueError>([&] { load_checkpoint(path, model, nesterov); }, words));
    EXPECT_TRUE(identical(nesterov.state_dict().at("bias.momentum_buffer"), momentum));
    EXPECT_EQ(nesterov.lr(), 0.1);
  };
  optim::SGD grouped(model.named_parameters());
  grouped.add_group({model.weight()}, {{"lr", 0.5}});
  save_checkpoint(path, model, grouped);
  expect_refused({"2 groups"});

  const optim::SGD plain(model.named_parameters(), {.lr = 0.25});
  const auto save_with = [&](const optim::Optimizer& optimizer, const std::string& name, const Tensor& value) {
    save_checkpoint(path, model, optimizer);
    TensorDict tensors = io::load_safetensors(path);
    tensors.set(".optimizer.state." + name, value);
    io::save_safetensors(path, tensors, io::load_safetensors_metadata(path));
  };
  save_with(plain, "stray", zeros({}));
  expect_refused({"'stray'"});
  save_checkpoint(path, model, plain);
  load_checkpoint(path, model, nesterov);
  EXPECT_EQ(nesterov.options()["momentum"] + nesterov.options()["nesterov"], 0);
  EXPECT_EQ(nesterov.lr(), 0.25);

  const optim::Adam adam(model.named_parameters());
  save_with(adam, "bias.step", tensor(-5));
  EXPECT_TRUE(throws<ValueError>([&] { load_checkpoint(path, model, adam); }, {"bias.step", "-5"}));
}

TEST_F(Checkpoints, FromWithinAnEpochNeedTheSameOrder) {
  Dense model(1);
  model.compile(optim::SGD(), MeanSquaredError());
  EXPECT_THROW(
      model.fit(x, y,
                {.batch_size = 2, .callbacks = {cut_off_at(2), Checkpoint(path, {.every = 1})}, .verbose = false}),
      CutOff);
  EXPECT_TRUE(
      throws<ValueError>([&] { model.fit(x, y, {.batch_size = 2, .shuffle = false, .resume = path}); }, {"shuffle"}));
  const data::DataLoader loader(data::TensorDataset(x, y), {.batch_size = 2, .shuffle = true});
  EXPECT_TRUE(throws<ValueError>([&] { model.fit(loader, {.resume = path}); }, {"loader"}));
}

TEST_F(Checkpoints, ReportCtrlCDuringTheLastSave) {
  struct PressWhileSaving : Callback {
    TensorDict state_dict() const override {
      raise(SIGINT);
      return {};
    }
  };
  const auto usual = std::signal(SIGINT, SIG_DFL);  // the tests may have been started with it ignored
  Dense model(1);
  model.compile(optim::SGD(), MeanSquaredError());
  EXPECT_TRUE(model.fit(x, y, {.callbacks = {PressWhileSaving(), Checkpoint(path)}, .verbose = false}).interrupted());
  std::signal(SIGINT, usual);
}

}  // namespace
}  // namespace reel::test
