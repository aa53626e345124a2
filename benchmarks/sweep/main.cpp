// The sweeps of scripts/bench. One source serves both libraries, so that they are given the same work.
#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include "../serve.h"
#include "ops.h"
#include "training.h"

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool serves = arguments.size() == 2 && arguments[0] == "--serve";
  if (!serves && (arguments.size() != 3 || arguments[0] != "--mnist")) {
    std::fprintf(stderr, "Usage: %s --serve THREADS | --mnist THREADS FOLDER\n", argv[0]);
    return 2;
  }
  sweep::set_up(std::stoi(arguments[1]));
  if (!serves) return sweep::train_on_mnist(arguments[2]) ? 0 : 1;

  std::vector<std::string> names;
  names.reserve(sweep::kSingleOps.size());
  for (const sweep::SingleOp& op : sweep::kSingleOps) names.emplace_back(op.name);
  return harness::serve(sweep::describe_side(), names, [](const std::string& name) {
    return sweep::fields(name, ':').size() == 2 ? sweep::single_op_case(name) : sweep::training_case(name);
  });
} catch (const std::exception& error) {
  std::fprintf(stderr, "sweep: %s\n", error.what());
  return 1;
}
