// Prints the samples per second at which `fit` trains mnist_cnn, with one thread and a batch of 32 on each rank.
#include <reel/core/core.h>
#include <reel/distributed/distributed.h>
#include <reel/nn/nn.h>
#include <reel/optim/sgd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

using namespace reel;

namespace {

constexpr std::int64_t kBatchPerRank = 32;
constexpr std::int64_t kBatches = 64;
constexpr std::int64_t kEpochs = 9;

struct Stopwatch : nn::Callback {
  std::chrono::steady_clock::time_point start;
  std::vector<double> seconds;

  void on_epoch_begin(nn::Training& /*training*/) override { start = std::chrono::steady_clock::now(); }
  void on_epoch_end(nn::Training& /*training*/, const nn::Logs& /*logs*/) override {
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
};

}  // namespace

int main() try {
  const std::int64_t batch_size = kBatchPerRank * distributed::world_size();
  set_num_threads(1);
  const Tensor x = rand({kBatches * batch_size, 1, 28, 28});
  const Tensor y = randint(10, {kBatches * batch_size});
  nn::Sequential model{nn::Conv2D(20, 5), nn::ReLU(),    nn::MaxPool2D(2), nn::Conv2D(50, 5), nn::ReLU(),
                       nn::MaxPool2D(2),  nn::Flatten(), nn::Dense(500),   nn::ReLU(),        nn::Dense(10)};
  distributed::distribute(model);
  model.compile(optim::SGD({.lr = 0.01}), nn::CrossEntropy());

  Stopwatch watch;
  model.fit(x, y, {.epochs = kEpochs, .batch_size = batch_size, .callbacks = {watch}, .verbose = false});
  std::ranges::sort(watch.seconds);
  std::printf("%.1f\n", static_cast<double>(x.size(0)) / watch.seconds[kEpochs / 2]);
  return 0;
} catch (const Error& error) {
  std::fprintf(stderr, "data_parallel: %s\n", error.what());
  return 1;
}
