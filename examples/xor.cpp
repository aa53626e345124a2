// The smallest problem that needs a hidden layer.
#include <reel/reel.h>

#include <iomanip>
#include <iostream>

#include "arguments.h"

using namespace reel;

namespace {

void train_xor(const example::Arguments& arguments) {
  const Tensor x = tensor({{0.f, 0.f}, {0.f, 1.f}, {1.f, 0.f}, {1.f, 1.f}});
  const Tensor y = tensor({{0.f}, {1.f}, {1.f}, {0.f}});

  nn::Sequential model{nn::Dense(8), nn::Tanh(), nn::Dense(1)};
  model.to(arguments.device);
  model.compile(optim::Adam({.lr = 0.05}), nn::BinaryCrossEntropy(), {nn::Accuracy()});
  model.fit(x, y, {.epochs = arguments.epochs, .verbose = false});

  const Tensor probabilities = sigmoid(model.predict(x));  // the model gives logits
  for (int row = 0; row < 4; ++row) {
    std::cout << x[{row, 0}].item<int>() << " xor " << x[{row, 1}].item<int>() << " = " << std::fixed
              << std::setprecision(3) << probabilities[row].item<float>() << '\n';
  }
  std::cout << "After " << arguments.epochs << " epochs: " << model.evaluate(x, y) << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, {.name = "xor", .summary = "Teaches a small network exclusive or.", .epochs = 300},
                      train_xor);
}
