// What `fit` adds to the steps of mnist_mlp: gathering shuffled batches, the metrics and the progress bar.
// The bare loop is the same captured step on batches that were gathered beforehand. The two run by turns.
// The bar is drawn only on a terminal, so run this on one.
#include <reel/reel.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

using namespace reel;

namespace {

constexpr int kSamples = 60'000;
constexpr int kBatch = 64;
constexpr int kRounds = 60;
constexpr double kMostOverhead = 0.05;

nn::Sequential mlp() {
  manual_seed(0);
  nn::Sequential model{nn::Dense(128), nn::ReLU(), nn::Dense(10)};
  model.build({1, 784});
  return model;
}

template <class Work>
double seconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double epoch_of_fit(const Tensor& x, const Tensor& y) {
  nn::Sequential model = mlp();
  model.compile(optim::Adam({.lr = 1e-3}), nn::CrossEntropy(), {nn::Accuracy()});
  return seconds([&] { model.fit(x, y, {.epochs = 1, .batch_size = kBatch}); });
}

// The same batches as fit's, since how many units stay alive, and so the time of a step, depends on them.
double epoch_of_loop(const Tensor& x, const Tensor& y) {
  nn::Sequential model = mlp();
  const Tensor order = randperm(kSamples);
  const std::vector<Tensor> inputs = split(index_select(x, 0, order), kBatch);
  const std::vector<Tensor> labels = split(index_select(y, 0, order), kBatch);
  optim::Adam optimizer(model.parameters(), {.lr = 1e-3});
  auto step = graph::capture([&](const Tensor& input, const Tensor& label) {
    optimizer.zero_grad();
    cross_entropy(model(input), label).backward();
    optimizer.step();
  });
  return seconds([&] {
    for (std::size_t i = 0; i < inputs.size(); ++i) step(inputs[i], labels[i]);
  });
}

}  // namespace

int main() {
  set_num_threads(1);
  const Tensor x = rand({kSamples, 784});
  const Tensor y = argmax(x.narrow(1, 0, 10), 1);
  std::vector<double> fits(kRounds);
  std::vector<double> loops(kRounds);
  for (int round = 0; round < kRounds; ++round) {
    fits[round] = epoch_of_fit(x, y);
    loops[round] = epoch_of_loop(x, y);
  }
  const double fit = std::ranges::min(fits);
  const double loop = std::ranges::min(loops);
  std::printf("An epoch of fit takes %.1f ms, and of the bare loop %.1f ms: %.1f%% more.\n", 1e3 * fit, 1e3 * loop,
              100 * (fit / loop - 1));
  return fit / loop - 1 < kMostOverhead ? 0 : 1;
}
