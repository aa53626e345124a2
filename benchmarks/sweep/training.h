// Training a described network, from the same weights and on the same batches in both libraries.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "../serve.h"
#include "side.h"

namespace sweep {

inline std::shared_ptr<Model> initial_model(const Network& network) {
  auto model = std::make_shared<Model>(network);
  const NoGrad no_grad;
  std::uint64_t seed = 100;
  for (const Tensor& parameter : model->parameters()) {
    const std::int64_t fan_in = parameter.numel() / parameter.size(0);
    const double bound = sizes_of(parameter).size() == 1 ? 0.05 : 1 / std::sqrt(static_cast<double>(fan_in));
    parameter.copy_((drawn(sizes_of(parameter), seed++) - 0.5) * (2 * bound));
  }
  return model;
}

/// Returns the loss. A sequence has a label at each position.
inline Tensor train(Model& model, const Tensor& x, const Tensor& y) {
  model.optimizer().zero_grad();
  Tensor loss = cross_entropy(model(x).flatten(0, -2), y);
  loss.backward();
  model.optimizer().step();
  return loss;
}

/// The evidence is the loss on one batch, and how each of two steps changes it.
inline harness::Case training_case(const std::string& description) {
  const Network network(description);
  const std::shared_ptr<Model> model = initial_model(network);
  const Sizes logits = sizes_of((*model)(drawn(network.input, 0)).flatten(0, -2));
  std::vector<std::pair<Tensor, Tensor>> batches;
  batches.reserve(8);
  for (std::uint64_t i = 0; i < 8; ++i)
    batches.emplace_back(drawn(network.input, i), drawn_below(logits[1], {logits[0]}, 8 + i));

  std::vector<double> losses(3);
  for (double& loss : losses) loss = train(*model, batches[0].first, batches[0].second).item<double>();
  const harness::Step step = [model, batches, next = std::size_t{0}]() mutable {
    const auto& [x, y] = batches[next++ % batches.size()];
    train(*model, x, y);
  };
  return {step, {losses[0], losses[1] - losses[0], losses[2] - losses[1]}};
}

/// Trains the convnet of tests/api/mnist.cpp, and tests it five times an epoch until it reaches 98.5%. Prints the
/// steps taken and the accuracy, and returns whether it got there within three epochs.
inline bool train_on_mnist(const std::string& folder) {
  constexpr std::int64_t kBatch = 32;
  constexpr std::int64_t kTestBatch = 250;
  const std::vector<Tensor> data = mnist_tensors(folder);
  const std::shared_ptr<Model> model = initial_model(Network(
      "adam:32x1x28x28:conv=20x5x1x0,relu,maxpool=2,conv=50x5x1x0,relu,maxpool=2,flatten,dense=500,relu,dense=10"));
  const auto accuracy = [&] {
    const NoGrad no_grad;
    double right = 0;
    for (std::int64_t first = 0; first < data[3].numel(); first += kTestBatch) {
      const Tensor guesses = argmax((*model)(data[2].narrow(0, first, kTestBatch)), 1);
      right += sum(guesses == data[3].narrow(0, first, kTestBatch)).item<double>();
    }
    return right / static_cast<double>(data[3].numel());
  };

  const std::int64_t epoch = data[1].numel() / kBatch;
  Tensor order;
  for (std::int64_t step = 0; step < 3 * epoch; ++step) {
    if (step % epoch == 0) order = argsort(drawn({data[1].numel()}, step));
    const Tensor ids = order.narrow(0, step % epoch * kBatch, kBatch);
    train(*model, index_select(data[0], 0, ids), index_select(data[1], 0, ids));
    if ((step + 1) % (epoch / 5) != 0) continue;
    if (const double reached = accuracy(); reached >= 0.985) {
      std::printf("%ld %.4f\n", static_cast<long>(step + 1), reached);
      return true;
    }
  }
  return false;
}

}  // namespace sweep
