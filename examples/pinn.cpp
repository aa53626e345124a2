// A physics-informed network. It learns the motion u(t) of a damped spring from no data, but from its equation:
// u'' + 2 d u' + (w^2 + d^2) u = 0, with u(0) = 1 and u'(0) = -d.
#include <reel/reel.h>

#include <iostream>

#include "arguments.h"

using namespace reel;

namespace {

constexpr double kDamping = 0.3;
constexpr double kFrequency = 2;
constexpr double kEnd = 5;

// Each u depends on its own t alone, so the gradient of their sum holds all of their derivatives.
Tensor derivative(const Tensor& u, const Tensor& t) { return autograd::grad(sum(u), {t}, {.create_graph = true})[0]; }

void train_pinn(const example::Arguments& arguments) {
  const TensorOptions placed{.device = arguments.device};
  const Tensor t = linspace(0, kEnd, 64, placed).unsqueeze(1).requires_grad_();

  nn::Sequential model{nn::Dense(24), nn::Tanh(), nn::Dense(24), nn::Tanh(), nn::Dense(1)};
  model.build({t});
  optim::LBFGS optimizer(model.parameters(), {.max_iter = 50, .history_size = 30, .strong_wolfe = true});

  const auto closure = [&] {
    optimizer.zero_grad();
    const Tensor u = model(t);
    const Tensor speed = derivative(u, t);
    const Tensor residual =
        derivative(speed, t) + 2 * kDamping * speed + (kFrequency * kFrequency + kDamping * kDamping) * u;
    Tensor loss = mean(square(residual)) + sum(square(u[0] - 1) + square(speed[0] + kDamping));
    loss.backward();
    return loss;
  };
  for (std::int64_t epoch = 1; epoch <= arguments.epochs; ++epoch) {
    std::cout << "Epoch " << epoch << "  loss " << optimizer.step(closure).item<float>() << '\n';
  }

  const Tensor times = linspace(0, kEnd, 500, placed).unsqueeze(1);
  const Tensor exact = exp(-kDamping * times) * cos(kFrequency * times);
  std::cout << "Largest error against the exact solution: " << max(abs(model.predict(times) - exact)).item<float>()
            << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv,
                      {.name = "pinn", .summary = "Solves a differential equation with a network.", .epochs = 15},
                      train_pinn);
}
