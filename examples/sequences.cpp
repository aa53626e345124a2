// Trains a GRU to tell three kinds of wave apart, in noisy recordings of different lengths.
#include <reel/reel.h>

#include <iostream>
#include <numbers>

#include "arguments.h"

using namespace reel;

namespace {

constexpr std::int64_t kLongest = 40;

struct Recordings {
  Tensor signals;  // [count, kLongest, 1], with zeros after each one's end
  Tensor lengths;
  Tensor kinds;  // sine, square or sawtooth
};

Recordings record(std::int64_t count) {
  const Tensor kinds = randint(3, {count, 1});
  const Tensor lengths = randint(kLongest / 2, kLongest + 1, {count, 1});
  const Tensor period = 8 + 8 * rand({count, 1});
  const Tensor turns = rand({count, 1}) + arange(kLongest) / period;
  const Tensor sine = sin(2 * std::numbers::pi * turns);
  const Tensor sawtooth = 2 * (turns - turns.to(int64)) - 1;
  const Tensor wave = where(kinds == 0, sine, where(kinds == 1, sign(sine), sawtooth));
  const Tensor signals = where(arange(kLongest) < lengths, wave + 0.1 * randn(wave.shape()), 0);
  return {signals.unsqueeze(2), lengths.flatten(), kinds.flatten()};
}

void train_classifier(const example::Arguments& arguments) {
  const Recordings train = record(2000);
  const Recordings test = record(500);

  // With the lengths as a second input, the GRU gives its state at each recording's own end.
  nn::Sequential model{nn::GRU(32, {.return_sequences = false}), nn::Dense(3)};
  model.to(arguments.device);
  model.compile(optim::Adam({.lr = 0.01}), nn::CrossEntropy(), {nn::Accuracy()});
  model.fit({train.signals, train.lengths}, train.kinds, {.epochs = arguments.epochs});

  const double accuracy = model.evaluate({test.signals, test.lengths}, test.kinds)["accuracy"];
  std::cout << "\nTest accuracy: " << 100 * accuracy << "%\n";
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(
      argc, argv,
      {.name = "sequences", .summary = "Trains a GRU to classify waves of different lengths.", .epochs = 10},
      train_classifier);
}
