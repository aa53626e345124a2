// Trains one network on all the ranks that mpirun has started: `mpirun -n 2 distributed`.
#include <reel/distributed/distributed.h>
#include <reel/reel.h>

#include <iostream>

#include "arguments.h"

using namespace reel;

namespace {

// Points on three noisy spiral arms, each with its arm's number. Every rank draws the same ones.
data::Samples spirals(std::int64_t count) {
  const Tensor arms = randint(3, {count});
  const Tensor radius = rand({count});
  const Tensor angle = 2.1 * arms + 6 * radius + 0.2 * randn({count});
  return {stack({radius * cos(angle), radius * sin(angle)}, 1), arms};
}

void train_together(const example::Arguments& arguments) {
  const data::Samples train = spirals(6000);
  const data::Samples test = spirals(1000);

  nn::Sequential model{nn::Dense(64), nn::ReLU(), nn::Dense(64), nn::ReLU(), nn::Dense(3)};
  model.to(distributed::local_device(arguments.device));
  distributed::distribute(model);  // from here on, only rank 0 prints
  std::cout << "Ranks: " << distributed::world_size() << '\n';

  model.compile(optim::Adam({.lr = 0.01}), nn::CrossEntropy(), {nn::Accuracy()});
  nn::FitOptions options{.epochs = arguments.epochs, .batch_size = 128, .validation_split = 0.1};  // 128 in all
  if (!arguments.output.empty()) {
    options.callbacks = {nn::Checkpoint(arguments.output)};
    options.resume = arguments.output;
  }
  model.fit(train.x, train.y, options);
  std::cout << "Test: " << model.evaluate(test.x, test.y) << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv,
                      {.name = "distributed",
                       .summary = "Tells three spirals apart, on one rank or on all that mpirun has started.",
                       .epochs = 10,
                       .output_help = "a checkpoint to keep, and to resume from if it is there"},
                      train_together);
}
