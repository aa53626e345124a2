#include <reel/autograd/recompute.h>
#include <reel/core/ops/random.h>
#include <reel/nn/nn.h>
#include <reel/optim/rmsprop.h>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

struct TwoBlocks : nn::Layer {
  explicit TwoBlocks(bool saves_memory) : recomputes(saves_memory) { declare_static(); }

  Tensor forward(const Tensor& x) override {
    const auto run_block = [this](const Tensor& h) { return block(h); };
    if (!recomputes) return head(block(block(x)));
    return head(autograd::recompute(run_block, autograd::recompute(run_block, x)));
  }

  nn::Sequential& block = add("block", nn::Sequential{nn::Dense(4), nn::BatchNorm(), nn::Dropout(0.3), nn::Tanh()});
  nn::Dense& head = add("head", nn::Dense(1));
  bool recomputes;
};

TEST(Recompute, LeavesWhatFitLearnsAsItIs) {
  const auto learnt = [](bool recomputes) {
    manual_seed(0);
    TwoBlocks model(recomputes);
    const Tensor x = randn({64, 4});
    const Tensor y = randn({64, 1});
    model.compile(optim::RMSprop({.eps = 0.01}), nn::Huber());
    model.fit(x, y, {.epochs = 3, .batch_size = 8, .verbose = false});
    return model.state_dict();
  };
  const TensorDict want = learnt(false);
  for (const auto& [name, value] : learnt(true)) EXPECT_TRUE(near(value, want.at(name))) << name;
}

}  // namespace
}  // namespace reel::test
