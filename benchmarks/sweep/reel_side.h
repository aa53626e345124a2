// What the sweeps need of reel. ../peer/libtorch_side.h has the same for libtorch.
#pragma once

#include <reel/reel.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "description.h"

#define SWEEP_EITHER(ours, theirs) ours

namespace sweep {

using namespace reel;

inline void set_up(int threads) { set_num_threads(threads); }
inline std::string describe_side() { return "reel: " + describe(Device()); }

inline Sizes sizes_of(const Tensor& x) { return {x.shape().begin(), x.shape().end()}; }
inline std::size_t element_size(const Tensor& x) { return size_of(x.dtype()); }

inline Tensor drawn(const Sizes& sizes, std::uint64_t seed) {
  Shape shape;
  for (const std::int64_t size : sizes) shape.push_back(size);
  Tensor x = empty(shape);
  fill_uniform(x.data<float>(), x.numel(), seed);
  return x;
}

inline Tensor every_other_column(const Tensor& x) { return x[{indexing::_, indexing::slice(0, indexing::_, 2)}]; }

inline Tensor gradient_of(const Tensor& result, const Tensor& x, const Tensor& upstream) {
  return autograd::grad(result, std::vector{x}, {.upstream = upstream})[0];
}

inline std::vector<Tensor> mnist_tensors(const std::string& folder) {
  const auto [train, test] = data::mnist(folder);
  return {train.x, train.y, test.x, test.y};
}

class Model {
 public:
  explicit Model(const Network& network) {
    for (const Layer& layer : network.layers) add(layer.kind, layer.settings);
    layers_.build(nn::Tensors(drawn(network.input, 0)));
    const double lr = network.learning_rate();
    if (network.uses_adam) {
      optimizer_ = std::make_shared<optim::Adam>(optim::Adam(parameters(), {.lr = lr}));
    } else {
      optimizer_ = std::make_shared<optim::SGD>(optim::SGD(parameters(), {.lr = lr}));
    }
  }

  std::vector<Tensor> parameters() const { return layers_.parameters(); }
  Tensor operator()(const Tensor& x) { return layers_(x); }
  optim::Optimizer& optimizer() const { return *optimizer_; }

 private:
  void add(const std::string& kind, const Sizes& n) {
    const auto recurrent = [&] { return nn::RecurrentLayerOptions{.layers = n.at(1), .bidirectional = n.at(2) == 2}; };
    // clang-format off
    if (kind == "dense") layers_.add(nn::Dense(n.at(0)));
    else if (kind == "conv") layers_.add(nn::Conv2D(n.at(0), n.at(1), {.stride = n.at(2), .padding = n.at(3)}));
    else if (kind == "maxpool") layers_.add(nn::MaxPool2D(n.at(0)));
    else if (kind == "avgpool") layers_.add(nn::AvgPool2D(n.at(0)));
    else if (kind == "flatten") layers_.add(nn::Flatten());
    else if (kind == "batchnorm") layers_.add(nn::BatchNorm());
    else if (kind == "layernorm") layers_.add(nn::LayerNorm());
    else if (kind == "relu") layers_.add(nn::ReLU());
    else if (kind == "tanh") layers_.add(nn::Tanh());
    else if (kind == "gelu") layers_.add(nn::GELU());
    else if (kind == "rnn") layers_.add(nn::RNN(n.at(0), {.layers = n.at(1), .bidirectional = n.at(2) == 2}));
    else if (kind == "gru") layers_.add(nn::GRU(n.at(0), recurrent()));
    else if (kind == "lstm") layers_.add(nn::LSTM(n.at(0), recurrent()));
    else throw std::invalid_argument("no layer " + kind);
    // clang-format on
  }

  nn::Sequential layers_;
  std::shared_ptr<optim::Optimizer> optimizer_;
};

}  // namespace sweep
