// Small classifiers of each family, and a step that trains them.
#pragma once

#include <reel/core/core.h>
#include <reel/nn/nn.h>
#include <reel/optim/optim.h>

#include <ostream>
#include <vector>

namespace reel::test {

/// None of these draws in `forward`. Each gives 3 logits.
struct Network {
  const char* name;
  nn::Sequential (*layers)();
  Shape sample;

  Tensor inputs(std::int64_t rows) const {
    std::vector<Dim> sizes(sample.begin(), sample.end());
    sizes.insert(sizes.begin(), rows);
    return randn(sizes);
  }

  /// With the same weights each time.
  nn::Sequential built() const {
    manual_seed(1);
    nn::Sequential model = layers();
    model.build(inputs(2));
    return model;
  }
};

inline void PrintTo(const Network& network, std::ostream* out) { *out << network.name; }

inline std::vector<Network> networks() {
  using namespace nn;
  return {
      {"mlp", [] { return Sequential{Dense(24), ReLU(), LayerNorm(), Dense(3)}; }, {20}},
      {"convnet",
       [] { return Sequential{Conv2D(4, 3), BatchNorm(), ReLU(), MaxPool2D(2), Flatten(), Dense(3)}; },
       {2, 8, 8}},
      {"recurrent", [] { return Sequential{GRU(6), LSTM(6, {.return_sequences = false}), Dense(3)}; }, {5, 4}},
      {"transformer", [] { return Sequential{TransformerBlock(2, 8, {.dropout = 0}), Flatten(), Dense(3)}; }, {3, 4}},
  };
}

inline Tensor train_step(nn::Layer& model, optim::Optimizer& optimizer, const Tensor& x, const Tensor& labels) {
  optimizer.zero_grad();
  Tensor loss = cross_entropy(model(x), labels);
  loss.backward();
  optimizer.step();
  return loss;
}

/// A copy of all the tensors' values, in one vector.
inline Tensor values_of(const TensorDict& tensors) {
  std::vector<Tensor> parts;
  for (const auto& [name, tensor] : tensors) parts.push_back(tensor.detach().flatten().to(float64));
  return cat(parts);
}

}  // namespace reel::test
