// Trains a convolutional network to read handwritten digits.
#include <reel/reel.h>

#include <cstdint>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

#include "arguments.h"

using namespace reel;

namespace {

struct Pictures {
  data::Split split;
  bool is_stand_in = false;
};

// A folder that the user named must serve as it is. Otherwise Fashion-MNIST stands in for digits that cannot be had.
Pictures load_pictures(const std::string& folder) {
  try {
    return {data::mnist(folder)};
  } catch (const IOError& error) {
    if (!folder.empty()) throw;
    std::cerr << "mnist: " << error.what() << '\n';
  }
  Pictures clothes{data::fashion_mnist(), true};
  std::cout << "MNIST cannot be had, so this run uses Fashion-MNIST: pictures of clothing, which are harder.\n\n";
  return clothes;
}

nn::Sequential convnet() {
  return {nn::Conv2D(20, 5), nn::ReLU(),     nn::MaxPool2D(2),  // filters, kernel size; the input's size is inferred
          nn::Conv2D(50, 5), nn::ReLU(),     nn::MaxPool2D(2),  //
          nn::Flatten(),     nn::Dense(500), nn::ReLU(),       nn::Dense(10)};
}

// The first few pictures that the model gets wrong.
plot::Figure mistakes(nn::Sequential& model, const data::Samples& test) {
  const Tensor guesses = argmax(model.predict(test.x), 1).to(test.y.device());
  const Tensor wrong = nonzero(guesses != test.y).flatten();
  const Tensor shown = wrong[indexing::slice(0, 10)];
  std::vector<std::string> labels;
  for (const std::int64_t i : shown.to_vector<std::int64_t>()) {
    labels.push_back(std::to_string(test.y[i].item<int>()) + " read as " + std::to_string(guesses[i].item<int>()));
  }
  return plot::images(test.x[shown], {.title = "Mistakes: " + std::to_string(wrong.numel()) + " of " +
                                               std::to_string(test.y.numel()) + " test pictures",
                                      .labels = labels});
}

void train_mnist(const example::Arguments& arguments) {
  const auto [split, is_stand_in] = load_pictures(arguments.data);
  const auto& [train, test] = split;
  const std::string usual_path = is_stand_in ? "fashion-mnist.safetensors" : "mnist.safetensors";
  const std::string path = arguments.output.empty() ? usual_path : arguments.output;

  nn::Sequential model = convnet();
  model.to(arguments.device);
  model.build({1, 1, 28, 28});
  std::cout << model.summary() << "\nTraining on " << arguments.device << '\n';

  model.compile(optim::Adam({.lr = 1e-3}), nn::CrossEntropy(), {nn::Accuracy()});
  const nn::History history = model.fit(train.x, train.y,
                                        {.epochs = arguments.epochs,
                                         .batch_size = 32,
                                         .validation_split = 0.05,
                                         .callbacks = {nn::Checkpoint(path, {.save_weights_only = true})}});

  const double accuracy = model.evaluate(test.x, test.y)["accuracy"];
  std::cout << "\nTest accuracy: " << std::fixed << std::setprecision(2) << 100 * accuracy << "% on "
            << (is_stand_in ? "Fashion-MNIST, which stood in for MNIST" : "MNIST") << '\n';
  model.save_weights(path);
  std::cout << "Saved the weights to " << path << "\n\n";

  std::cout << plot::curves(history) << '\n' << mistakes(model, test);
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(
      argc, argv,
      {.name = "mnist",
       .summary = "Trains a convolutional network on MNIST's handwritten digits, and saves its weights.\n"
                  "If MNIST can be neither found nor downloaded, it trains on Fashion-MNIST.",
       .epochs = 2,
       .data_help = "where MNIST's files are (default: REEL_DATA_DIR, or the cache)",
       .output_help = "where to save the weights (default: mnist.safetensors)"},
      train_mnist);
}
