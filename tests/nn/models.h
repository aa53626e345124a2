// Models and checks that several of the tests share.
#pragma once

#include <reel/reel.h>

#include <fstream>
#include <sstream>

#include "tests/support/checks.h"

namespace reel::test {

/// A model with every kind of state: parameters, buffers and random draws. It takes [N, 2, 6, 6] to 3 classes.
inline nn::Sequential every_layer() {
  using namespace nn;
  return {Conv2D(4, 3, {.padding = 1}),
          BatchNorm(),
          ReLU(),
          MaxPool2D(2),
          AvgPool2D(2, {.stride = 1}),
          Flatten(),
          Dropout(0.3),
          Dense(8),
          LayerNorm(),
          GELU(),
          Dense(3)};
}

/// Chooses a branch by the data, so it cannot run on shapes alone.
struct Branching : nn::Layer {
  nn::BatchNorm& norm = add("norm", nn::BatchNorm());
  nn::Dense& usual = add("usual", nn::Dense(1));
  nn::Dense& rare = add("rare", nn::Dense(1));

  Tensor forward(const Tensor& x) override {
    const Tensor h = dropout(norm(x), 0.5, training());
    return max(x).item<float>() > 100 ? rare(h) : usual(h);
  }
};

/// Looks up its first input, which holds integers, and adds its second.
struct TwoInputs : nn::Layer {
  Tensor table = add_parameter("table", randn({5, 3}));
  nn::Dense& head = add("head", nn::Dense(1));

  Tensor forward(const std::vector<Tensor>& inputs) override {
    return head(index_select(table, 0, inputs.at(0)) + inputs.at(1));
  }
};

/// Has two outputs, and says that it is static.
struct TwoHeads : nn::Layer {
  nn::Dense& trunk = add("trunk", nn::Dense(4));
  nn::Dense& kind = add("kind", nn::Dense(3));
  nn::Dense& price = add("price", nn::Dense(1));

  TwoHeads() { declare_static(); }
  TensorDict forward_all(const std::vector<Tensor>& inputs) override {
    const Tensor h = tanh(trunk(cat(inputs, 1)));
    return {{"kind", kind(h)}, {"price", price(h)}};
  }
};

/// Calls a function after each batch.
struct AfterEachBatch : nn::Callback {
  explicit AfterEachBatch(std::function<void(nn::Training&)> what) : action(std::move(what)) {}
  void on_batch_end(nn::Training& training, const Tensor& /*loss*/) override { action(training); }
  std::function<void(nn::Training&)> action;
};

inline std::string text_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

inline testing::AssertionResult same_history(const nn::History& got, const nn::History& want) {
  for (const auto& [name, values] : want) {
    if (testing::AssertionResult same = identical(tensor(got[name]), tensor(values)); !same)
      return same << ", in " << name;
  }
  return testing::AssertionResult(got.epochs() == want.epochs()) << "it has " << got.epochs() << " epochs";
}

inline TensorDict copy_of_state(const nn::Layer& model) {
  TensorDict copy;
  for (const auto& [name, tensor] : model.state_dict()) copy.set(name, tensor.clone());
  return copy;
}

inline testing::AssertionResult has_state(const nn::Layer& model, const TensorDict& want) {
  const TensorDict state = model.state_dict();
  if (state.size() != want.size()) return testing::AssertionFailure() << "it has " << state.size() << " tensors";
  for (const auto& [name, tensor] : want) {
    if (testing::AssertionResult same = identical(state.at(name), tensor); !same) return same << ", in " << name;
  }
  return testing::AssertionSuccess();
}

inline std::string names_of(const TensorDict& tensors) {
  std::string names;
  for (const auto& [name, tensor] : tensors) names += (names.empty() ? "" : " ") + name;
  return names;
}

}  // namespace reel::test
