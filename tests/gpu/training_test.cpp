#include <reel/reel.h>

#include <cstdlib>
#include <filesystem>

#include "tests/gpu/on_device.h"

namespace reel::test {
namespace {

using namespace nn;

Sequential convnet() {
  return {Conv2D(20, 5), ReLU(),    MaxPool2D(2), Conv2D(50, 5), ReLU(),
          MaxPool2D(2),  Flatten(), Dense(500),   ReLU(),        Dense(10)};
}

// MNIST's first pictures if they are at hand, and otherwise noisy copies of ten patterns, which are coarse enough to
// outlast pooling.
data::Samples pictures(std::int64_t count) {
  const char* folder = std::getenv("REEL_TEST_DATA");  // NOLINT(concurrency-mt-unsafe): no other thread sets it
  if (folder != nullptr && std::filesystem::exists(std::string(folder) + "/mnist")) {
    const data::Samples all = data::mnist(std::string(folder) + "/mnist").train;
    return {all.x.narrow(0, 0, count), all.y.narrow(0, 0, count)};
  }
  const Tensor y = randint(10, {count});
  const Tensor patterns = (rand({10, 7, 1, 7, 1}) > 0.7).expand({10, 7, 4, 7, 4}).reshape({10, 1, 28, 28});
  return {0.7 * patterns[y] + 0.3 * rand({count, 1, 28, 28}), y};
}

struct KeepLosses : Callback {
  std::vector<Tensor> losses;
  void on_batch_end(Training& /*training*/, const Tensor& loss) override { losses.push_back(loss); }
};

TEST_F(OnDevice, TheConvnetsFirstLossesMatchTheCpus) {
  const data::Samples samples = pictures(640);
  const auto train = [&](Device where, int epochs) {
    manual_seed(0);
    Sequential model = convnet();
    model.to(where);
    model.compile(optim::Adam({.lr = 1e-3}), CrossEntropy());
    KeepLosses kept;
    model.fit(samples.x, samples.y, {.epochs = epochs, .batch_size = 32, .callbacks = {kept}, .verbose = false});
    return stack(kept.losses);
  };
  // Whether the loss has halved after one epoch depends on the seed, in PyTorch too.
  const Tensor longer = train({}, 2);
  const Tensor want = longer.narrow(0, 0, 20);
  const Tensor got = train(device, 1);
  ASSERT_EQ(got.shape(), Shape{20});
  EXPECT_EQ(got.device(), device);
  EXPECT_TRUE(near(got, want, 0, 1e-3));
  EXPECT_LT(longer[-1].item<float>(), longer[0].item<float>() / 2);
  RecordProperty("largest_difference", to_string(max(abs(got.to("cpu") - want))));
}

TEST_F(OnDevice, ATrainingStepNeverWaits) {
  Sequential model{Conv2D(4, 3), BatchNorm(), ReLU(), MaxPool2D(2), Flatten(), Dropout(0.1), Dense(3)};
  model.to(device);
  model.build({1, 1, 8, 8});
  optim::Adam optimizer(model.parameters());
  const gpu::Counters before = counters();
  Tensor loss;
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    loss = cross_entropy(model(rand({6, 1, 8, 8}).to(device)), randint(3, {6}).to(device));
    loss.backward();
    optimizer.step();
    optimizer.set_lr(optimizer.lr() / 2);
  }
  EXPECT_GT(counters().launches, before.launches);
  EXPECT_EQ(counters().waits, before.waits);
  EXPECT_GT(loss.item<float>(), 0);
  EXPECT_EQ(counters().waits, before.waits + 1);
}

struct AtEachBatch : Callback {
  explicit AtEachBatch(std::function<void(Training&)> what) : action(std::move(what)) {}
  void on_batch_end(Training& training, const Tensor& /*loss*/) override { action(training); }
  std::function<void(Training&)> action;
};

TEST_F(OnDevice, FitKeepsDataOfMnistsSizeThereAndReadsOnlyItsLogs) {
  const Tensor x = zeros({60000, 1, 28, 28});
  Sequential model{Flatten(), Dense(2)};
  model.to(device);
  model.compile(optim::SGD({.lr = 0.1}), CrossEntropy(), {Accuracy()});
  std::vector<gpu::Counters> seen;
  AtEachBatch watch([&](Training& training) {
    seen.push_back(counters());
    training.stop = training.epoch == 1 && training.batch == 2;
  });
  model.fit(x, randint(2, {60000}), {.epochs = 2, .batch_size = 1000, .callbacks = {watch}, .verbose = false});
  ASSERT_EQ(seen.size(), 63);
  EXPECT_EQ(seen[59].waits, seen[0].waits);
  EXPECT_EQ(seen[59].uploads, seen[0].uploads);
  // Between the epochs, the loss and the accuracy come back, and a new order goes out.
  EXPECT_EQ(seen[62].waits - seen[0].waits, 2);
  EXPECT_EQ(seen[62].uploaded_bytes - seen[0].uploaded_bytes, 60000 * sizeof(std::int64_t));
}

TEST_F(OnDevice, FitSeesDataThatACallbackRewrites) {
  const auto train = [](Device where) {
    manual_seed(0);
    const Tensor x = rand({8, 3});
    Sequential model{Dense(2)};
    model.to(where);
    model.compile(optim::SGD({.lr = 0.1}), CrossEntropy());
    AtEachBatch rewrite([&](Training& /*training*/) { x *= 3; });
    return tensor(model.fit(x, randint(2, {8}), {.epochs = 3, .callbacks = {rewrite}, .verbose = false})["loss"]);
  };
  EXPECT_TRUE(near(train(device), train({})));
}

TEST_F(OnDevice, ACapturedFitResumesToTheBitsOfAnUnbrokenOneAndFollowsAnEagerOne) {
  const Tensor x = randn({12, 4});
  const Tensor y = randint(3, {12});
  const TemporaryFolder folder;
  const auto train = [&](const std::string& name, bool capture, std::int64_t last_update = -1) {
    manual_seed(0);
    Sequential model{Dense(4), BatchNorm(), Dropout(0.2), Dense(3)};
    model.to(device);
    model.compile(optim::SGD({.lr = 0.1, .momentum = 0.9}), CrossEntropy(), {Accuracy()});
    AtEachBatch cut_off([&](Training& training) {
      if (training.updates == last_update) throw IOError("cut off");
    });
    const History history = model.fit(
        x, y,
        {.epochs = 5,
         .batch_size = 2,
         .accumulate = 2,
         .capture = capture,
         .callbacks = {Checkpoint(folder / name, {.every = 1}), cut_off, Scheduler(optim::StepLR({.step_size = 4}))},
         .resume = folder / name,
         .verbose = false});
    return cat({model.parameters()[0].flatten().to("cpu"), tensor(history["loss"])});
  };
  EXPECT_TRUE(throws([&] { train("broken", true, 6); }, {"cut off"}));
  const Tensor unbroken = train("unbroken", true);
  EXPECT_TRUE(identical(train("broken", true), unbroken));
  EXPECT_TRUE(near(unbroken, train("eager", false)));
}

TEST_F(OnDevice, ABadLabelStopsUpdatesUntilARead) {
  const Tensor weight = zeros({2, 3}, {.device = device, .requires_grad = true});
  optim::Adam adam({weight}, {.lr = 0.5});
  optim::SGD sgd({weight}, {.lr = 0.5, .momentum = 0.9});
  const auto step = [&](optim::Optimizer& optimizer, int label) {
    optimizer.zero_grad();
    cross_entropy(weight, tensor({0, label}, {.device = device})).backward();
    optimizer.step();
  };
  step(adam, 17);
  step(adam, 1);
  step(sgd, 1);
  EXPECT_TRUE(throws<IndexError>([&] { weight.to_vector<float>(); }, {"cross_entropy", "class 17", "sample 1"}));
  EXPECT_TRUE(near(weight, zeros({2, 3}), 0, 0));
  step(adam, 1);  // a first step of Adam moves each weight by the learning rate
  EXPECT_TRUE(near(weight, tensor({{0.5, -0.5, -0.5}, {-0.5, 0.5, -0.5}})));
}

TEST_F(OnDevice, SynchronizeThrowsABadIndexOnce) {
  index_select(ones({3}, {.device = device}), 0, tensor({-40}, {.device = device}));
  EXPECT_TRUE(throws<IndexError>([&] { synchronize(device); }, {"index -40", "size 3"}));
  EXPECT_NO_THROW(synchronize(device));
}

}  // namespace
}  // namespace reel::test
