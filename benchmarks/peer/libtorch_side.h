// What the sweeps need of libtorch. ../sweep/reel_side.h has the same for reel.
#pragma once

#include <torch/torch.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "../sweep/description.h"
#include "libtorch_set_up.h"

#define SWEEP_EITHER(ours, theirs) theirs

namespace sweep {

namespace nn = torch::nn;
using peer::set_up;
using torch::Tensor;
using NoGrad = torch::NoGradGuard;

inline constexpr auto bool_ = torch::kBool;
inline constexpr auto uint8 = torch::kUInt8;
inline constexpr auto int32 = torch::kInt32;
inline constexpr auto int64 = torch::kInt64;
inline constexpr auto float16 = torch::kFloat16;
inline constexpr auto bfloat16 = torch::kBFloat16;
inline constexpr auto float32 = torch::kFloat32;
inline constexpr auto float64 = torch::kFloat64;

inline std::string describe_side() { return peer::describe(); }

inline Sizes sizes_of(const Tensor& x) { return x.sizes().vec(); }
inline std::size_t element_size(const Tensor& x) { return x.element_size(); }

inline Tensor drawn(const Sizes& sizes, std::uint64_t seed) {
  Tensor x = torch::empty(sizes);
  fill_uniform(x.data_ptr<float>(), x.numel(), seed);
  return x;
}

inline Tensor every_other_column(const Tensor& x) { return x.slice(1, {}, {}, 2); }

inline Tensor gradient_of(const Tensor& result, const Tensor& x, const Tensor& upstream) {
  return torch::autograd::grad({result}, {x}, {upstream})[0];
}

inline Tensor cross_entropy(const Tensor& logits, const Tensor& y) { return torch::cross_entropy_loss(logits, y); }

inline Tensor as_complex(const Tensor& x) { return torch::view_as_complex(x.view({x.size(0), -1, 2})); }

inline std::vector<Tensor> mnist_tensors(const std::string& folder) {
  using torch::data::datasets::MNIST;
  const MNIST train(folder);
  const MNIST test(folder, MNIST::Mode::kTest);
  return {train.images(), train.targets(), test.images(), test.targets()};
}

class Model {
 public:
  explicit Model(const Network& network) {
    const NoGrad no_grad;
    Tensor example = drawn(network.input, 0);
    for (const Layer& layer : network.layers) {
      add(layer.kind, layer.settings, example);
      example = layers_.back()(example);
    }
    for (Tensor& weight : parameters_) {
      if (weight.dim() == 4) weight.set_data(weight.to(torch::MemoryFormat::ChannelsLast));
    }
    if (network.uses_adam) {
      optimizer_ = std::make_shared<torch::optim::Adam>(parameters_, network.learning_rate());
    } else {
      optimizer_ = std::make_shared<torch::optim::SGD>(parameters_, network.learning_rate());
    }
  }

  std::vector<Tensor> parameters() const { return parameters_; }
  torch::optim::Optimizer& optimizer() const { return *optimizer_; }

  Tensor operator()(Tensor x) {
    for (const auto& layer : layers_) x = layer(x);
    return x;
  }

 private:
  static Tensor output_of(const Tensor& result) { return result; }
  template <class State>
  static Tensor output_of(const std::tuple<Tensor, State>& result) {
    return std::get<0>(result);
  }

  template <class Module>
  void add(Module module) {
    for (const Tensor& parameter : module->parameters()) parameters_.push_back(parameter);
    layers_.emplace_back([module](const Tensor& x) mutable { return output_of(module->forward(x)); });
  }

  void add(const std::string& kind, const Sizes& n, const Tensor& x) {
    const auto recurrent = [&](auto options) {
      return options.num_layers(n.at(1)).bidirectional(n.at(2) == 2).batch_first(true);
    };
    const auto conv = [&] { return nn::Conv2dOptions(x.size(1), n.at(0), n.at(1)).stride(n.at(2)).padding(n.at(3)); };
    // clang-format off
    if (kind == "dense") add(nn::Linear(x.size(-1), n.at(0)));
    else if (kind == "conv") add(nn::Conv2d(conv()));
    else if (kind == "maxpool") add(nn::MaxPool2d(n.at(0)));
    else if (kind == "avgpool") add(nn::AvgPool2d(n.at(0)));
    else if (kind == "flatten") add(nn::Flatten());
    else if (kind == "batchnorm") add(nn::BatchNorm2d(x.size(1)));
    else if (kind == "layernorm") add(nn::LayerNorm(nn::LayerNormOptions({x.size(-1)})));
    else if (kind == "relu") add(nn::ReLU());
    else if (kind == "tanh") add(nn::Tanh());
    else if (kind == "gelu") add(nn::GELU());
    else if (kind == "rnn") add(nn::RNN(recurrent(nn::RNNOptions(x.size(-1), n.at(0)))));
    else if (kind == "gru") add(nn::GRU(recurrent(nn::GRUOptions(x.size(-1), n.at(0)))));
    else if (kind == "lstm") add(nn::LSTM(recurrent(nn::LSTMOptions(x.size(-1), n.at(0)))));
    else throw std::invalid_argument("no layer " + kind);
    // clang-format on
  }

  std::vector<std::function<Tensor(const Tensor&)>> layers_;
  std::vector<Tensor> parameters_;
  std::shared_ptr<torch::optim::Optimizer> optimizer_;
};

}  // namespace sweep
