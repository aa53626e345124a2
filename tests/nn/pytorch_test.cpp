// Twenty steps of training against PyTorch's, as record_pytorch.py recorded them.
#include <reel/reel.h>

#include <cmath>
#include <cstdlib>
#include <span>

#include "tests/nn/pytorch_losses.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace nn;

constexpr int kSteps = 20;

struct Case {
  std::string name;
  Sequential (*model)();
  optim::Optimizer (*optimizer)();
  Shape batch;
  std::span<const double> losses;
};

void PrintTo(const Case& setup, std::ostream* out) { *out << setup.name; }

std::vector<Case> cases() {
  return {
      {"mlp",
       [] { return Sequential{Dense(128), ReLU(), Dense(10)}; },
       []() -> optim::Optimizer { return optim::Adam({.lr = 1e-3}); },
       {64, 784},
       kMlpLosses},
      {"convnet",
       [] {
         return Sequential{Conv2D(20, 5), ReLU(),    MaxPool2D(2), Conv2D(50, 5), ReLU(),
                           MaxPool2D(2),  Flatten(), Dense(500),   ReLU(),        Dense(10)};
       },
       []() -> optim::Optimizer {
         return optim::SGD({.lr = 0.03, .momentum = 0.9, .weight_decay = 1e-3, .nesterov = true});
       },
       {32, 1, 28, 28},
       kConvnetLosses},
      {"normalized",
       [] {
         Conv2D first(6, {3, 2}, {.stride = 2, .padding = 1, .groups = 2, .bias = false});
         return Sequential{std::move(first), BatchNorm(), SiLU(), AvgPool2D(2), Flatten(),
                           Dense(16),        LayerNorm(), GELU(), Dense(10)};
       },
       []() -> optim::Optimizer { return optim::AdamW({.lr = 0.01, .weight_decay = 0.1}); },
       {16, 4, 11, 9},
       kNormalizedLosses},
  };
}

class Generator {
 public:
  Tensor uniform(const Shape& shape) {
    std::vector<float> values(numel(shape));
    for (float& value : values) {
      state_ = state_ * 6364136223846793005U + 1442695040888963407U;
      value = static_cast<float>(state_ >> 40) / (1 << 24);
    }
    return tensor(values).reshape(shape);
  }

 private:
  std::uint64_t state_ = 1;
};

void redraw_weights(const Sequential& model, Generator& generator) {
  const NoGrad no_grad;
  for (std::int64_t i = 0; i < model.size(); ++i) {
    const std::vector<Tensor> parameters = model[i].parameters();
    if (parameters.empty() || parameters[0].ndim() < 2) continue;
    const double bound = 1 / std::sqrt(parameters[0][0].numel());
    for (const Tensor& parameter : parameters) parameter.copy_((2 * generator.uniform(parameter.shape()) - 1) * bound);
  }
}

struct RecordLosses : Callback {
  std::vector<double> losses;
  void on_batch_end(Training& /*training*/, const Tensor& loss) override { losses.push_back(loss.item<double>()); }
};

// The loss of each step, and then that of the first batch in evaluation mode.
Tensor train(const Case& setup, Sequential& model, const Tensor& x, const Tensor& y) {
  const std::int64_t size = setup.batch[0];
  RecordLosses record;
  model.compile(setup.optimizer(), CrossEntropy());
  model.fit(x, y, {.batch_size = size, .shuffle = false, .callbacks = {record}, .verbose = false});
  record.losses.push_back(model.evaluate(x.narrow(0, 0, size), y.narrow(0, 0, size))["loss"]);
  return tensor(record.losses);
}

class FollowsPyTorch : public testing::TestWithParam<Case> {};
INSTANTIATE_TEST_SUITE_P(, FollowsPyTorch, testing::ValuesIn(cases()), [](const auto& row) { return row.param.name; });

TEST_P(FollowsPyTorch, FromWeightsAtItsScale) {
  const Case& setup = GetParam();
  Sequential model = setup.model();
  model.build(setup.batch);
  Generator generator;
  redraw_weights(model, generator);

  Shape shape = setup.batch;
  shape[0] = 10;
  const Tensor patterns = generator.uniform(shape);
  shape[0] = kSteps * setup.batch[0];
  const Tensor y = (10 * generator.uniform({shape[0]})).to(int64);
  const Tensor x = 4 * patterns[y] + generator.uniform(shape) - 2.5;
  const std::vector<double> want(setup.losses.begin(), setup.losses.end());
  EXPECT_TRUE(near(train(setup, model, x, y), tensor(want), 0, 1e-3));
}

TEST_P(FollowsPyTorch, FromItsOwnStateDict) {
  const char* path = std::getenv("REEL_PYTORCH_RUNS");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  if (path == nullptr) GTEST_SKIP() << "REEL_PYTORCH_RUNS is not set";
  const Case& setup = GetParam();
  const TensorDict runs = io::load_safetensors(path);
  const std::string prefix = setup.name + "/state/";
  TensorDict state;
  for (const auto& [name, stored] : runs) {
    if (name.starts_with(prefix)) state.set(name.substr(prefix.size()), stored);
  }
  Sequential model = setup.model();
  model.load_state_dict(state);
  const Tensor losses = train(setup, model, runs.at(setup.name + "/x"), runs.at(setup.name + "/y"));
  const Tensor& want = runs.at(setup.name + "/losses");
  RecordProperty("largest_difference", testing::PrintToString(max(abs(losses - want)).item<double>()));
  EXPECT_TRUE(near(losses, want, 0, 1e-3));
}

}  // namespace
}  // namespace reel::test
