// Learns fizz buzz from the binary digits of 101 to 1023, then plays it from 1 to 100. Also shows a callback.
#include <reel/reel.h>

#include <array>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

#include "arguments.h"

using namespace reel;

namespace {

constexpr int kDigits = 10;

// The classes are 0 for the number itself, 1 for fizz, 2 for buzz and 3 for both.
data::Samples numbers(int first, int last) {
  std::vector<float> digits;
  std::vector<std::int64_t> classes;
  for (int number = first; number <= last; ++number) {
    for (int place = 0; place < kDigits; ++place) digits.push_back((number >> place) % 2 == 1 ? 1 : -1);
    classes.push_back((number % 3 == 0 ? 1 : 0) + (number % 5 == 0 ? 2 : 0));
  }
  return {.x = tensor(digits).reshape({-1, kDigits}), .y = tensor(classes)};
}

// A line for each of so many epochs would flood the screen.
struct ReportTenTimes : nn::Callback {
  void on_epoch_end(nn::Training& training, const nn::Logs& logs) override {
    const std::int64_t done = training.epoch + 1;
    if (done % (1 + (training.epochs - 1) / 10) != 0) return;
    std::cout << "Epoch " << done << '/' << training.epochs << "  " << logs << '\n';
  }
};

void train_fizzbuzz(const example::Arguments& arguments) {
  const data::Samples train = numbers(101, (1 << kDigits) - 1);
  const data::Samples test = numbers(1, 100);

  nn::Sequential model{nn::Dense(256), nn::ReLU(), nn::Dense(4)};
  model.to(arguments.device);
  model.compile(optim::AdamW({.lr = 0.01, .weight_decay = 0.1}), nn::CrossEntropy(), {nn::Accuracy()});
  model.fit(train.x, train.y,
            {.epochs = arguments.epochs, .batch_size = 128, .callbacks = {ReportTenTimes()}, .verbose = false});

  const std::vector<std::int64_t> said = argmax(model.predict(test.x), 1).to_vector<std::int64_t>();
  const std::vector<std::int64_t> truth = test.y.to_vector<std::int64_t>();
  int right = 0;
  std::cout << '\n';
  for (std::size_t i = 0; i < said.size(); ++i) {
    const std::array<std::string, 4> words{std::to_string(i + 1), "fizz", "buzz", "fizzbuzz"};
    right += said[i] == truth[i] ? 1 : 0;
    std::cout << std::setw(10) << (said[i] == truth[i] ? "" : "*") + words[said[i]] << (i % 5 == 4 ? "\n" : "");
  }
  std::cout << '\n' << right << " of 100 right, none of them seen in training";
  std::cout << (right < 100 ? "; * marks a mistake\n" : "\n");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(
      argc, argv,
      {.name = "fizzbuzz", .summary = "Learns fizz buzz from 101 to 1023, then plays it from 1 to 100.", .epochs = 500},
      train_fizzbuzz);
}
