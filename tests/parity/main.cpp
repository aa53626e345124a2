// Runs cases for compare.py, which reads what this writes.
//
//   parity                the names of the cases; then, after an empty line, the ops that no row covers
//   parity SEED CASE...   a record of each run of these cases
#include <algorithm>
#include <iostream>
#include <set>

#include "tests/ops/placement.h"
#include "tests/parity/cases.h"

namespace reel::test {
namespace {

// A line with the count. Then for each tensor a line with its name, dtype and shape, and its bytes.
void write(const TensorDict& tensors) {
  std::cout << tensors.size() << '\n';
  for (const auto& [name, tensor] : tensors) {
    std::cout << name << '\t';
    if (!tensor.defined()) {
      std::cout << "none\t[]\n";
      continue;
    }
    const Tensor packed = tensor.contiguous();
    std::cout << to_string(packed.dtype()) << '\t' << packed.shape() << '\n';
    if (packed.numel() == 0) continue;
    std::cout.write(static_cast<const char*>(packed.raw_data()), packed.numel() * size_of(packed.dtype()));
  }
}

void move_to_host(TensorDict& tensors) {
  for (const auto& [name, tensor] : TensorDict(tensors)) {
    if (tensor.defined()) tensors.set(name, tensor.to(Device()));
  }
}

void write(const std::string& name, const Run& run) {
  Record record;
  std::string error;
  try {
    run.fill(record);
    move_to_host(record.given);
    move_to_host(record.results);
  } catch (const Error& failure) {
    record = {};
    error = failure.what();
    std::ranges::replace(error, '\n', ' ');
  }
  std::cout << name << '\t' << run.label << '\t';
  for (const std::int64_t param : run.params) std::cout << param << ' ';
  std::cout << '\t' << error << '\n';
  write(record.given);
  write(record.results);
}

void list(const Cases& cases) {
  for (const Case& each : cases.all()) std::cout << each.name << '\n';
  std::cout << '\n';
  std::set<std::string> covered;
  for (const Row& row : op_table().rows) covered.insert(row.ops.begin(), row.ops.end());
  for (const Op* op : all_ops()) {
    if (!covered.contains(op->name)) std::cout << op->name << '\n';
  }
}

void run(const Words& arguments) {
  Cases cases;
  for (const Row& row : op_table().rows) cases.row(row);
  add_op_cases(cases);
  add_layer_cases(cases);
  add_optim_cases(cases);
  add_algebra_cases(cases);
  if (arguments.empty()) return list(cases);

  for (const Case& each : cases.all()) {
    if (std::find(arguments.begin() + 1, arguments.end(), each.name) == arguments.end()) continue;
    // A case's inputs do not depend on which other cases run.
    seed_runs(std::stoull(arguments[0]) ^ std::hash<std::string>()(each.name));
    for (const Run& one : each.runs) write(each.name, one);
  }
}

}  // namespace
}  // namespace reel::test

int main(int argc, char** argv) { reel::test::run({argv + 1, argv + argc}); }
