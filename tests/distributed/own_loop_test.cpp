#include <reel/autograd/grad.h>
#include <reel/autograd/recompute.h>
#include <reel/core/cuda_library.h>
#include <reel/graph/capture.h>

#include <chrono>
#include <cmath>
#include <memory>
#include <thread>

#include "tests/cuda/double/controls.h"
#include "tests/distributed/common.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

using distributed::distribute;
using distributed::rank;
using distributed::world_size;

// Runs `train` on a model alone, and then on one that it is told to distribute.
template <class Make, class Train>
void compare(const Make& make, const Train& train) {
  manual_seed(1);
  auto alone = make();
  train(alone, false);
  seed_by_rank();
  auto together = make();
  train(together, true);
  expect_same_weights(together, alone);
}

nn::Sequential built_classifier() {
  nn::Sequential model = classifier();
  model.build({1, 4});
  return model;
}

optim::SGD sgd(const nn::Layer& model) {
  return optim::SGD(model.parameters(), {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1});
}

// Its last batch has one sample.
data::DataLoader shuffled_samples() {
  return data::DataLoader(data::TensorDataset(randn({22, 4}), randint(3, {22})), {.batch_size = 7, .shuffle = true});
}

TEST(OwnLoop, TakesOneLineWithTensors) {
  const Tensor all_x = randn({11, 4});
  const Tensor all_y = randn({11, 3});
  compare(built_classifier, [&](nn::Layer& model, bool is_shared) {
    Tensor x = all_x;
    Tensor y = all_y;
    if (is_shared) distribute(model, x, y, kSmallBuckets);
    EXPECT_LE(x.size(0), is_shared ? 11 / world_size() + 1 : 11);
    optim::SGD optimizer = sgd(model);
    for (int step = 0; step < 10; ++step) {
      optimizer.zero_grad();
      (mse_loss(model(x), y) / 2 + 0.01 * sum(square(model.parameters()[0]))).backward();
      optim::clip_grad_norm_(model.parameters(), 0.2);
      optimizer.step();
    }
  });
}

TEST(OwnLoop, TakesOneLineWithALoader) {
  const data::DataLoader whole = shuffled_samples();
  std::vector<double> losses[2];
  nn::ConfusionMatrix counts[2];
  compare([] { return Routed(); },
          [&](nn::Layer& model, bool is_shared) {
            data::DataLoader loader = whole;
            if (is_shared) distribute(model, loader, kAloud);
            optim::SGD optimizer = sgd(model);
            for (int epoch = 0; epoch < 3; ++epoch) {
              for (const data::Batch& batch : loader) {
                optimizer.zero_grad();
                const Tensor logits = model(batch.x.list()[0].reshape({batch.size(), -1}));
                const Tensor loss = cross_entropy(logits, batch.y);
                loss.backward();
                optimizer.step();
                counts[is_shared].update(logits, batch.y);
                losses[is_shared].push_back(is_shared ? distributed::average(loss, batch.size()) : loss.item<double>());
              }
              if (rank() == 0 || !is_shared) rand({1});  // the order must agree even so
            }
          });
  EXPECT_TRUE(near(tensor(losses[1]), tensor(losses[0])));
  distributed::combine(counts[1]);
  EXPECT_TRUE(identical(counts[1].matrix(), counts[0].matrix()));
}

TEST(OwnLoop, FlattensABatchWithNoRows) { EXPECT_EQ(zeros({0, 2, 3}).reshape({0, -1}).shape(), (Shape{0, 6})); }

TEST(OwnLoop, AccumulatesBatchesOfAnySize) {
  const data::DataLoader whole = shuffled_samples();
  for (const bool by_size : {true, false}) {
    compare(built_classifier, [&](nn::Layer& model, bool is_shared) {
      data::DataLoader loader = whole;
      if (is_shared) distribute(model, loader, kAloud);
      optim::SGD optimizer = sgd(model);
      optim::GradientAccumulator accumulator(optimizer);
      for (int epoch = 0; epoch < 3; ++epoch) {
        optimizer.zero_grad();
        for (const data::Batch& batch : loader) {
          accumulator.backward(cross_entropy(model(batch.x), batch.y), by_size ? batch.size() : 1);
        }
        accumulator.average();
        optimizer.step();
      }
    });
  }
}

TEST(OwnLoop, ReplaysACapturedStepWithItsOwnWeights) {
  const Tensor x = randn({12, 8, 4});
  const Tensor y = randint(3, {12, 8});
  y.select(0, 7).narrow(0, 0, 4).fill_(0);  // nothing counts on rank 0
  const nn::CrossEntropy loss({.class_weight = tensor({1.0, 3.0, 0.5}), .ignore_index = 0});
  compare(built_classifier, [&](nn::Layer& model, bool is_shared) {
    if (is_shared) distribute(model, kSmallBuckets);
    optim::SGD optimizer = sgd(model);
    auto step = graph::capture([&](const Tensor& inputs, const Tensor& labels) {
      optimizer.zero_grad();
      if (is_shared) distributed::set_loss_weight(loss.divisor(labels));
      loss(model(inputs), labels).backward();
      optimizer.step();
    });
    const auto own = [&](const Tensor& batch) { return is_shared ? distributed::shard(batch) : batch; };
    for (int i = 0; i < 12; ++i) step(own(x.select(0, i)), own(y.select(0, i)));
    EXPECT_LE(step.recordings(), 2);

    if (!is_shared || world_size() == 1) return;
    const std::string kernels = step.explain();
    ASSERT_TRUE(mentions(kernels, {"distributed_start", "matmul"}));
    EXPECT_LT(kernels.find("distributed_start"), kernels.rfind("matmul")) << "a sum starts while backward still runs";
  });
}

TEST(OwnLoop, TrainsSeveralModelsAndOtherParameters) {
  const Tensor x = randn({9, 4});
  Tensor scales[2];
  compare(built_classifier, [&](nn::Layer& model, bool is_shared) {
    nn::Dense critic(1);
    critic.build({1, 3});
    const Tensor scale = scales[is_shared] = rand({}).requires_grad_();
    if (is_shared) {
      distribute(model, {.parameters = {scale}, .quiet = false});
      distribute(critic, kAloud);
    }
    optim::SGD optimizers[] = {sgd(model), sgd(critic), optim::SGD({scale}, {.lr = 0.1})};
    const Tensor own = is_shared ? distributed::shard(x) : x;
    for (int step = 0; step < 6; ++step) {
      for (optim::SGD& optimizer : optimizers) optimizer.zero_grad();
      const Tensor made = step % 2 == 0 ? scale * model(own) : model(own).detach();
      mean(square(critic(made) - 1)).backward();
      for (optim::SGD& optimizer : optimizers) optimizer.step();
    }
  });
  EXPECT_TRUE(near(scales[1].detach(), scales[0].detach()));
}

TEST(OwnLoop, SearchesAlongTheWholeLoss) {
  const Tensor x = randn({9, 4}, {.dtype = float64});
  const Tensor y = randn({9, 3}, {.dtype = float64});
  compare(built_classifier, [&](nn::Layer& model, bool is_shared) {
    model.to(float64);
    if (is_shared) distribute(model, kAloud);
    optim::LBFGS optimizer(model.parameters(), {.max_iter = 5, .strong_wolfe = true});
    optimizer.step([&] {
      optimizer.zero_grad();
      Tensor loss = is_shared ? mse_loss(model(distributed::shard(x)), distributed::shard(y)) : mse_loss(model(x), y);
      loss.backward();
      return loss;
    });
  });
}

TEST(OwnLoop, SkipsAnUpdateEverywhereIfOneRankOverflows) {
  const Tensor x = randn({3, 9, 4});
  x[{1, 8, 0}] = INFINITY;
  compare(built_classifier, [&](nn::Layer& model, bool is_shared) {
    if (is_shared) distribute(model, kAloud);
    optim::SGD optimizer = sgd(model);
    optim::GradScaler scaler;
    for (int step = 0; step < 3; ++step) {
      optimizer.zero_grad();
      const Tensor batch = x.select(0, step);
      scaler.scale(mean(model(is_shared ? distributed::shard(batch) : batch))).backward();
      EXPECT_EQ(scaler.step(optimizer).item<bool>(), step == 1);
    }
  });
}

TEST(OwnLoop, SumsHalfPrecisionInSingle) {
  nn::Dense model(2, {.bias = false});
  model.to(bfloat16).build({1, 3});
  distribute(model, kAloud);
  mean(model(full({2, 3}, 6 * (rank() + 1), {.dtype = bfloat16}))).backward();
  EXPECT_TRUE(near(model.weight().grad().to(float32), full({2, 3}, 1.5 * (world_size() + 1)), 1e-2));
}

TEST(OwnLoop, DrawsOtherMasksOnEachRankAndOtherwiseTheSame) {
  nn::Dropout model(0.5);
  seed_by_rank();
  distribute(model, kAloud);
  const Tensor kept = distributed::all_reduce(model(ones({2000})) > 0);
  EXPECT_NEAR(mean((kept == world_size()).to(float32)).item<double>(), std::pow(0.5, world_size()), 0.05);
  EXPECT_FALSE(identical(model(ones({2000})), model(ones({2000}))));
  if (rank() == 0) {
    model(ones({9}));
    model.predict(data::DataLoader(data::TensorDataset(ones({4, 2}))));
  }
  expect_everywhere(rand({4}), "a draw outside the model");
}

TEST(OwnLoop, RestoresOneCheckpointEverywhereWithItsMasks) {
  const TemporaryFolder own;
  const std::string path = shared_path(own) + "/best";
  nn::Sequential model{nn::Dense(8), nn::Dropout(0.5), nn::Dense(3)};
  model.build({1, 4});
  distribute(model, kAloud);
  const Tensor x = distributed::shard(randn({8, 4}));
  optim::SGD optimizer = sgd(model);
  const auto step = [&] {
    optimizer.zero_grad();
    mean(square(autograd::recompute([&](const Tensor& input) { return model(input); }, x))).backward();
    optimizer.step();
    return model.parameters()[0].detach().clone();
  };
  nn::save_checkpoint(path, model, optimizer);
  step();
  if (rank() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(200));  // as on a slow disk
  nn::save_checkpoint(path, model, optimizer);
  nn::load_checkpoint(path, model, optimizer);
  const Tensor wanted = step();
  expect_everywhere(wanted, "the weight");
  nn::load_checkpoint(path, model, optimizer);
  EXPECT_TRUE(identical(step(), wanted));

  if (world_size() == 1) return;
  EXPECT_TRUE(throws<IOError>([&] { nn::load_checkpoint(own / "best", model, optimizer); }, {"best"}));
}

TEST(OwnLoop, WeighsEachLossByItsOwnBatch) {
  const Tensor few = randn({5, 4});
  const Tensor many = randn({18, 4});
  compare(built_classifier, [&](nn::Layer& model, bool is_shared) {
    nn::Sequential other = built_classifier();
    if (is_shared) {
      distribute(model, kAloud);
      distribute(other, kAloud);
    }
    const auto loss_on = [&](nn::Layer& layer, const Tensor& x) {
      return mean(square(layer(is_shared ? distributed::shard(x) : x)));
    };
    for (const Tensor& loss : {loss_on(model, few), loss_on(model, many), loss_on(other, many)}) loss.backward();
    sgd(model).step();
    if (!is_shared || world_size() == 1) return;
    EXPECT_TRUE(throws<GradientError>([&] { (loss_on(model, few) + loss_on(other, many)).backward(); },
                                      {"divided differently"}));
  });
}

TEST(OwnLoop, GivesTheWholeGradientOfAMeanAndRefusesOtherLosses) {
  struct Row {
    Tensor (*loss)(const Tensor& output, const Tensor& weight);
    const char* refusal = nullptr;
  };
  using T = const Tensor&;
  const Row rows[] = {{[](T p, T) { return 0.5 * sum(square(p)) / p.size(0); }},
                      {[](T p, T) { return sum(square(p)) * (1.0 / p.numel()); }},
                      {[](T p, T) { return mean(sqrt(sum(square(p), 1))); }},
                      {[](T p, T) { return sum(mean(square(p), 0)); }},
                      {[](T p, T w) { return exp(-mean(w)) * mean(square(p)) + sum(square(w)) + norm(w); }},
                      {[](T p, T) { return mse_loss(p, zeros_like(p), {.reduction = Reduction::sum}); }, "is a sum"},
                      {[](T p, T) { return mean(p) + 0.1 * mean(sum(square(p), 0)); }, "is a sum"},
                      {[](T p, T) { return sum(square(p)) / 17; }, "is a sum"},
                      {[](T p, T) { return sqrt(mean(square(p))); }, "not linear"},
                      {[](T p, T) { return mean(square(p - mean(p, 0))); }, "not linear"},
                      {[](T p, T) { return amax(p); }, "not linear"}};
  manual_seed(1);
  const Tensor x = randn({17, 4});
  nn::Sequential model = built_classifier();
  const Tensor weight = model.parameters()[0];
  distribute(model, kAloud);
  for (const Row& row : rows) {
    SCOPED_TRACE(&row - rows);
    const Tensor wanted = autograd::grad(row.loss(model(x), weight), {weight})[0];
    model.zero_grad();
    const Tensor loss = row.loss(model(distributed::shard(x)), weight);
    if (row.refusal != nullptr && world_size() > 1) {
      EXPECT_TRUE(throws<GradientError>([&] { loss.backward(); }, {row.refusal}));
    } else {
      loss.backward();
      EXPECT_TRUE(near(weight.grad(), wanted, 1e-5, 1e-5));
    }
  }
}

TEST(OwnLoop, RefusesAStepThatWouldPartTheRanks) {
  if (world_size() == 1) GTEST_SKIP() << "there is one rank";
  nn::Sequential model = built_classifier();
  const Tensor x = randn({4, 4}) + rank();
  optim::SGD warmed = sgd(model);
  if (rank() == 0) {
    mean(model(x)).backward();
    warmed.step();
  }
  distribute(model, kAloud);
  optim::SGD optimizer = sgd(model);
  const Tensor weight = model.parameters()[0];
  const auto refuses = [](optim::SGD stepped, const char* words) {
    return throws<GradientError>([&] { stepped.step(); }, {words});
  };
  EXPECT_TRUE(refuses(optimizer, "the ranks have different"));
  optimizer.zero_grad();
  mean(model(x)).backward();
  EXPECT_TRUE(refuses(warmed, "different state"));
  optimizer.step();

  const auto own_gradient = [&] { return autograd::grad(mean(model(x)), {weight})[0]; };
  weight.set_grad(own_gradient());
  EXPECT_TRUE(refuses(optimizer, "did not come from backward"));
  weight.set_grad(distributed::all_reduce(own_gradient()));
  optimizer.step();
  weight.grad() += own_gradient();
  EXPECT_TRUE(refuses(optimizer, "different gradients"));

  optimizer.zero_grad();
  const Tensor stray = ones({}).requires_grad_();
  mean(stray * model(x)).backward();
  mean(model(x)).backward();
  EXPECT_TRUE(refuses(optim::SGD({stray}), "in no distributed model"));

  if (rank() == 1) weight.detach() *= 1.01;
  EXPECT_TRUE(refuses(optimizer, "different weights"));
}

TEST(OwnLoop, RefusesWhatWouldGiveAWrongGradient) {
  if (world_size() == 1) GTEST_SKIP() << "there is one rank";
  const Tensor x = randn({4, 4});
  nn::Sequential model = classifier();
  distribute(model, kAloud);
  EXPECT_TRUE(throws<ValueError>([&] { model(x); }, {"must be built"}));
  model.build({1, 4});
  EXPECT_TRUE(throws<GradientError>([&] { cross_entropy(model(x), randint(3, {4}), {.ignore_index = 0}).backward(); },
                                    {"set_loss_weight"}));
  distributed::set_loss_weight(rank() == 1 ? -1 : 1);
  EXPECT_TRUE(throws<ValueError>([&] { mean(model(x)).backward(); }, {"not negative"}));

  distributed::release(model);
  if (rank() == 0) mean(model(x)).backward();  // with no one to wait for
}

TEST(Collectives, SumAndSendEveryKindOfTensor) {
  const int ranks = world_size();
  const Tensor values = arange(6).reshape({2, 3}).transpose();
  for (const DType dtype : {float32, float64, float16, int32, uint8}) {
    const Tensor own = (values * (rank() + 1)).to(dtype);
    EXPECT_TRUE(identical(distributed::all_reduce(own),
                          (values * (ranks * (ranks + 1) / 2)).to(is_floating(dtype) ? dtype : int64)));
    distributed::broadcast(own);
    EXPECT_TRUE(identical(own, values.to(dtype)));
  }
  for (const DType dtype : {float32, float64, int64}) {
    const Tensor many = arange(10007).to(dtype);  // in slices of unequal length
    EXPECT_TRUE(identical(distributed::all_reduce(many + rank()), many * ranks + ranks * (ranks - 1) / 2));
  }
  EXPECT_EQ(distributed::all_reduce(zeros({0, 2})).shape(), (Shape{0, 2}));
  EXPECT_EQ(distributed::all_reduce(tensor(distributed::local_rank())).item<int>(), ranks * (ranks - 1) / 2);
  EXPECT_TRUE(throws<ValueError>([] { distributed::set_timeout(0); }));
  EXPECT_TRUE(throws<ShapeError>([] { distributed::shard(tensor(1)); }));
}

// On CUDA this is the test double, whose NCCL works only on its stream, and only when the host waits for that.
TEST(Devices, ReplayASumAndGiveTheWeightsOfOneProcess) {
  const Device device = distributed::local_device(test_device());
  const auto sums_in_nccl = [] {
    using Controls = decltype(&fake_cuda_controls);
    return reinterpret_cast<Controls>(find_cuda_function("libcuda.so.1", "fake_cuda_controls"))()
        ->calls["ncclAllReduce"];
  };
  const int before = device.type() == DeviceType::cuda ? sums_in_nccl() : 0;
  const Tensor all_x = randn({5, 4});
  const Tensor all_y = randn({5, 2});
  const auto make = [] {
    nn::Dense model(2);
    model.build({1, 4});
    return model;
  };
  compare(make, [&](nn::Layer& model, bool is_shared) {
    Tensor x = all_x;
    Tensor y = all_y;
    if (is_shared) {
      distribute(model.to(device), x, y, {.bucket_bytes = 32, .quiet = false});
      x = x.to(device);
      y = y.to(device);
    }
    optim::SGD optimizer(model.parameters(), {.lr = 0.1});
    auto step = graph::capture([&] {
      optimizer.zero_grad();
      mse_loss(model(x), y).backward();
      optimizer.step();
    });
    for (int i = 0; i < 8; ++i) step();
  });
  if (device.type() != DeviceType::cuda || world_size() == 1) return;
  // A third rank shares a GPU, which NCCL refuses.
  EXPECT_EQ(sums_in_nccl() - before, world_size() == 2 ? 8 * 2 : 0);
}

}  // namespace
}  // namespace reel::test
