// What a training step asks of a device. The counts that are printed are those in docs/performance.md.
#include <reel/core/core.h>
#include <reel/graph/capture.h>
#include <reel/nn/nn.h>
#include <reel/optim/optim.h>

#include <iostream>

#include "tests/gpu/on_device.h"

namespace reel::test {
namespace {

using namespace nn;

struct Launches {
  std::int64_t eager;
  std::int64_t captured;
};

class StepCounts : public OnDevice {
 protected:
  template <class Optimizer>
  Launches count(const char* name, Sequential model, const Tensor& samples, const Tensor& labels) {
    const Tensor x = samples.to(device);
    const Tensor y = labels.to(device);
    model.to(device);
    model.build(Tensors(x));
    Optimizer optimizer(model.parameters(), {.lr = 1e-3});
    const auto step = [&] {
      optimizer.zero_grad();
      cross_entropy(model(x).flatten(0, -2), y).backward();
      optimizer.step();
    };
    const auto launches_of = [&](auto&& call, int calls_before) {
      for (int i = 0; i < calls_before; ++i) call();
      const gpu::Counters before = counters();
      call();
      EXPECT_EQ(counters().waits, before.waits) << name;
      EXPECT_EQ(counters().uploads, before.uploads) << name;
      return counters().launches - before.launches;
    };
    const Launches launches{launches_of(step, 1), launches_of(graph::capture(step), 2)};
    synchronize(device);
    EXPECT_LE(launches.captured, launches.eager) << name;
    std::cout << name << ": " << launches.eager << " launches eager, " << launches.captured << " captured\n";
    return launches;
  }
};

TEST_F(StepCounts, DenseAndConvolutionalStepsNeitherWaitNorUpload) {
  count<optim::Adam>("mnist_mlp", {Dense(128), ReLU(), Dense(10)}, rand({64, 784}), randint(10, {64}));
  count<optim::SGD>("mnist_cnn",
                    {Conv2D(20, 5), ReLU(), MaxPool2D(2), Conv2D(50, 5), ReLU(), MaxPool2D(2), Flatten(), Dense(500),
                     ReLU(), Dense(10)},
                    rand({32, 1, 28, 28}), randint(10, {32}));
}

TEST_F(StepCounts, ASmallRecurrentLayerTakesFewerLaunchesThanItHasSteps) {
  const Launches launches = count<optim::Adam>("char_gru", {Embedding(65, 32), GRU(128), Dense(65)},
                                               randint(65, {32, 64}), randint(65, {32 * 64}));
  EXPECT_LT(launches.eager, 64);
}

TEST_F(StepCounts, ATransformersStepNeitherWaitsNorUploads) {
  const auto block = [] {
    return TransformerBlock(4, 512,
                            {.dropout = 0, .activation = FeedForward::gelu, .norm_first = true, .causal = true});
  };
  count<optim::Adam>(
      "tiny_gpt",
      {Embedding(65, 128), PositionEmbedding(64), block(), block(), block(), block(), LayerNorm(), Dense(65)},
      randint(65, {12, 64}), randint(65, {12 * 64}));
}

}  // namespace
}  // namespace reel::test
