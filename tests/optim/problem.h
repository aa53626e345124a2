// A small regression on the device under test, and each kind of optimizer to solve it with.
#pragma once

#include <reel/core/core.h>
#include <reel/optim/optim.h>

#include <ostream>
#include <vector>

#include "tests/support/device.h"

namespace reel::test {

inline Tensor leaf(const NestedList& values) {
  return tensor(values, {.device = test_device(), .requires_grad = true});
}

inline TensorDict on_host(const TensorDict& state) {
  TensorDict copy;
  for (const auto& [name, value] : state) copy.set(name, value.to(Device()).clone());
  return copy;
}

/// All of them start alike.
struct Problem {
  Problem() {
    manual_seed(3);
    x = randn({8, 3}).to(test_device());
    y = randn({8, 4}).to(test_device());
    for (const Shape& shape : {Shape{4, 3}, Shape{4}})
      parameters.push_back(randn(shape).to(x.device()).requires_grad_());
  }

  Tensor loss(std::int64_t first = 0, std::int64_t count = 8) const {
    return mse_loss(tanh(linear(x.narrow(0, first, count), parameters[0], parameters[1])), y.narrow(0, first, count));
  }

  void descend(optim::Optimizer& optimizer, int steps) const {
    for (int step = 0; step < steps; ++step) {
      optimizer.step([&] {
        optimizer.zero_grad();
        Tensor value = loss();
        value.backward();
        return value;
      });
    }
  }

  Tensor values() const { return cat({parameters[0].detach().flatten(), parameters[1].detach()}); }

  Tensor x;
  Tensor y;
  std::vector<Tensor> parameters;
};

struct Maker {
  const char* name;
  optim::Optimizer (*make)(const optim::Parameters&);
};

inline void PrintTo(const Maker& maker, std::ostream* out) { *out << maker.name; }

inline std::vector<Maker> makers() {
  using P = const optim::Parameters&;
  using O = optim::Optimizer;
  return {
      {"SGD", [](P p) -> O { return optim::SGD(p, {.lr = 0.1, .momentum = 0.9}); }},
      {"AdamW", [](P p) -> O { return optim::AdamW(p, {.lr = 0.05}); }},
      {"RMSprop", [](P p) -> O { return optim::RMSprop(p, {.momentum = 0.5, .centered = true}); }},
      {"Adagrad", [](P p) -> O { return optim::Adagrad(p, {.lr = 0.1, .lr_decay = 0.5}); }},
      {"Muon", [](P p) -> O { return optim::Muon(p, {.lr = 0.05}); }},
      {"LBFGS", [](P p) -> O { return optim::LBFGS(p, {.max_iter = 3, .history_size = 4, .strong_wolfe = true}); }}};
}

}  // namespace reel::test
