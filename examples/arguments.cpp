#include "arguments.h"

#include <reel/core/error.h>
#include <reel/core/ops/random.h>

#include <charconv>
#include <iomanip>
#include <iostream>
#include <limits>
#include <optional>
#include <vector>

namespace example {
namespace {

// Every example that trains takes the same options, even if it makes its own data.
bool takes_data(const Description& about) { return about.data_help != nullptr || about.epochs != 0; }

void print_help(const Description& about) {
  std::cout << "Usage: " << about.name << " [OPTION...]\n\n" << about.summary << "\n\n";
  if (about.epochs != 0)
    std::cout << "  --epochs N     passes over the training data (default: " << about.epochs << ")\n";
  std::cout << "  --device NAME  where to run, such as cpu (default: auto, the best one present)\n";
  const auto line = [](const std::string& name, const char* value, const char* help) {
    std::cout << "  " << std::left << std::setw(14) << name + " " + value << ' ' << help << '\n';
  };
  if (takes_data(about))
    line("--data", about.data_value, about.data_help != nullptr ? about.data_help : "unused: the data is made here");
  for (const Option& option : about.own) line(option.name, option.value, option.help);
  std::cout << "  --seed N       for the initial weights and the order of samples (default: 0)\n";
  if (about.output_help != nullptr) std::cout << "  --output FILE  " << about.output_help << '\n';
  std::cout << "  --help         show this text\n";
}

template <class Integer>
Integer whole_number(const std::string& option, const std::string& text) {
  Integer number = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number);
  if (error == std::errc() && end == last && !text.starts_with('-')) return number;
  const bool too_large = error == std::errc::result_out_of_range;
  throw reel::ValueError(option + " takes a whole number from 0 " +
                         (too_large ? "to " + std::to_string(std::numeric_limits<Integer>::max()) : "up") + ", not '" +
                         text + "'");
}

// Nothing, if help was asked for.
std::optional<Arguments> parse(const std::vector<std::string>& words, const Description& about) {
  Arguments arguments{.epochs = about.epochs};
  for (const Option& option : about.own) arguments.own[option.name] = {};
  std::string device = "auto";
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::size_t equals = words[i].find('=');
    const std::string option = words[i].substr(0, equals);
    const auto value = [&] {
      std::string text;
      if (equals != std::string::npos) {
        text = words[i].substr(equals + 1);
      } else if (i + 1 < words.size() && !words[i + 1].starts_with("--")) {
        text = words[++i];
      }
      if (text.empty()) throw reel::ValueError(option + " needs a value");
      return text;
    };
    if (option == "--help" || option == "-h") return std::nullopt;
    if (option == "--epochs" && about.epochs != 0) {
      arguments.epochs = whole_number<std::int64_t>(option, value());
    } else if (option == "--seed") {
      reel::manual_seed(whole_number<std::uint64_t>(option, value()));
    } else if (option == "--device") {
      device = value();
    } else if (option == "--data" && takes_data(about)) {
      arguments.data = value();
    } else if (option == "--output" && about.output_help != nullptr) {
      arguments.output = value();
    } else if (arguments.own.contains(option)) {
      arguments.own[option].push_back(value());
    } else {
      throw reel::ValueError("unknown option '" + words[i] + "'");
    }
  }
  arguments.device = reel::Device(device);
  return arguments;
}

}  // namespace

int run(int argc, char** argv, const Description& description, void (*body)(const Arguments&)) {
  std::optional<Arguments> arguments;
  try {
    arguments = parse({argv + 1, argv + argc}, description);
    if (!arguments) {
      print_help(description);
      return 0;
    }
    if (!arguments->data.empty() && description.data_help == nullptr) {
      std::cerr << description.name << ": --data is unused, since this example makes its own data\n";
    }
    body(*arguments);
    return 0;
  } catch (const reel::Error& error) {
    std::cerr << description.name << ": " << error.what() << (arguments ? "\n" : "\nTry --help.\n");
    return arguments ? 1 : 2;
  }
}

}  // namespace example
