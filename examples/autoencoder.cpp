// Squeezes pictures of a spot through two numbers, which is just enough to say where the spot is.
#include <reel/reel.h>

#include <iostream>

#include "arguments.h"

using namespace reel;

namespace {

constexpr int kSide = 12;

Tensor spots(std::int64_t count) {
  const Tensor centres = 0.2 + 0.6 * rand({2, count, 1, 1});
  const Tensor line = linspace(0, 1, kSide);
  return exp(-16 * (square(line - centres[0]) + square(line.unsqueeze(1) - centres[1]))).flatten(1);
}

struct Autoencoder : nn::Layer {
  nn::Sequential& encoder = add("encoder", nn::Sequential{nn::Dense(64), nn::GELU(), nn::Dense(2)});
  nn::Sequential& decoder = add("decoder", nn::Sequential{nn::Dense(64), nn::GELU(), nn::Dense(kSide* kSide)});

  Tensor forward(const Tensor& pictures) override { return decoder(encoder(pictures)); }
};

void draw_side_by_side(const Tensor& left, const Tensor& right) {
  const Tensor both = cat({left.reshape({kSide, kSide}), right.reshape({kSide, kSide})}, 1);
  for (int row = 0; row < kSide; ++row) {
    for (const int shade : (both[row] * 7 + 0.5).to_vector<int>()) std::cout << std::string(2, " .:-=+#@"[shade]);
    std::cout << '\n';
  }
}

void train_autoencoder(const example::Arguments& arguments) {
  const Tensor train = spots(2048).to(arguments.device);
  const Tensor test = spots(256).to(arguments.device);

  Autoencoder model;
  model.to(arguments.device);
  model.compile(optim::Adam({.lr = 0.005}), nn::BinaryCrossEntropy());
  model.fit(train, train, {.epochs = arguments.epochs, .batch_size = 64});

  const Tensor codes = model.encoder.predict(test);
  const Tensor rebuilt = sigmoid(model.decoder.predict(codes));
  std::cout << "\nA new picture, and what the decoder makes of its code, " << codes[{0, 0}].item<float>() << " and "
            << codes[{0, 1}].item<float>() << ":\n";
  draw_side_by_side(test[0], rebuilt[0]);
  const Tensor explained = 1 - mse_loss(rebuilt, test) / mean(var(test, 0));
  std::cout << "Share of the variance explained: " << explained.item<float>() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv,
                      {.name = "autoencoder", .summary = "Learns to describe a picture by two numbers.", .epochs = 40},
                      train_autoencoder);
}
