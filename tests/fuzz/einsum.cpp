// An input is an equation, and then a line of bytes that choose the operands' sizes. What einsum makes of it is
// compared with plain loops.
#include <reel/core/ops/creation.h>
#include <reel/core/ops/einsum.h>

#include <algorithm>
#include <map>
#include <optional>

#include "tests/fuzz/harness.h"

namespace reel::test::fuzz {
namespace {

using Integers = std::vector<std::int64_t>;
using Text = std::string;

// Letters name axes here too: a digit or a sign below 'A' stands for each axis of an ellipsis, counted from the right.
struct Problem {
  std::vector<Text> operands;
  std::optional<Text> output;
  std::vector<Shape> shapes;
};

Text with_ellipsis(Text term, int axes) {
  const std::size_t dots = term.find("...");
  if (dots != Text::npos) term.replace(dots, 3, Text("3210").substr(4 - axes));
  return term;
}

Problem problem_of(Text equation, const Bytes& choices) {
  Problem problem;
  if (const std::size_t arrow = equation.find("->"); arrow != Text::npos) {
    problem.output = equation.substr(arrow + 2);
    equation.erase(arrow);
  }
  std::size_t used = 0;
  const auto choice = [&] { return used < choices.size() ? static_cast<unsigned char>(choices[used++]) : 2; };
  std::map<char, int> sizes;
  int widest = 0;
  for (std::size_t start = 0, end = 0; start <= equation.size(); start = end + 1) {
    end = std::min(equation.find(',', start), equation.size());
    const Text term = equation.substr(start, end - start);
    const int axes = term.find("...") != Text::npos ? choice() % 4 : 0;
    widest = std::max(widest, axes);
    Text& letters = problem.operands.emplace_back(with_ellipsis(term, axes));
    std::erase(letters, ' ');
    Shape& shape = problem.shapes.emplace_back();
    for (const char letter : letters) {
      const int chosen = choice();
      const int usual = sizes.try_emplace(letter, chosen % 4).first->second;
      shape.push_back(chosen < 0xC0 ? usual : chosen % 4);
    }
  }
  if (problem.output) std::erase(*(problem.output = with_ellipsis(*problem.output, widest)), ' ');
  return problem;
}

// For an equation that einsum has taken. None if it is too much work.
std::optional<Tensor> by_loops(const Problem& problem, const std::vector<Tensor>& operands) {
  std::map<char, std::int64_t> sizes;
  std::map<char, int> uses;
  std::vector<Integers> values;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    values.push_back(operands[i].to_vector<std::int64_t>());
    for (int axis = 0; axis < operands[i].ndim(); ++axis) {
      const char letter = problem.operands[i][axis];
      if (uses[letter]++ == 0 || sizes[letter] == 1) sizes[letter] = operands[i].size(axis);
    }
  }
  Text output = problem.output.value_or("");
  for (const auto& [letter, count] : uses) {
    if (!problem.output && (letter < 'A' || count == 1)) output.insert(letter < 'A' ? 0 : output.size(), 1, letter);
  }
  Shape shape;
  for (const char letter : output) shape.push_back(sizes.at(letter));
  double terms = 1;
  for (const auto& [letter, size] : sizes) terms *= static_cast<double>(size);
  if (terms > 256) return std::nullopt;

  Integers sums(numel(shape));
  std::map<char, std::int64_t> index;
  const auto position = [&](const Text& letters, const Shape& within) {
    std::int64_t at = 0;
    for (int axis = 0; axis < within.size(); ++axis)
      at = at * within[axis].code() + index[letters[axis]] % within[axis];
    return at;
  };
  for (int term = 0; term < terms; ++term) {
    std::int64_t rest = term;
    for (const auto& [letter, size] : sizes) index[letter] = std::exchange(rest, rest / size) % size;
    std::int64_t product = 1;
    for (std::size_t i = 0; i < values.size(); ++i)
      product *= values[i][position(problem.operands[i], problem.shapes[i])];
    sums[position(output, shape)] += product;
  }
  return tensor(sums).reshape(shape);
}

bool run(const Bytes& input) {
  const std::size_t line_end = std::min(input.find('\n'), input.size());
  const Text equation = input.substr(0, line_end);
  if (std::ranges::count(equation, ',') >= 8) return false;  // the search for an order grows as 3^n
  Problem problem;
  std::vector<Tensor> operands;
  Tensor got;
  const bool is_taken = succeeds([&] {
    problem = problem_of(equation, input.substr(std::min(line_end + 1, input.size())));
    einsum_path(equation, problem.shapes);
    for (const Shape& shape : problem.shapes) {
      SmallWorkOnly::check(shape);
      Integers values(numel(shape));
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int>((i + operands.size()) % 7) - 2;
      operands.push_back(tensor(values).reshape(shape));
    }
    const SmallWorkOnly bound;
    got = einsum(equation, operands).contiguous();
  });
  if (!is_taken) return false;
  if (const std::optional<Tensor> want = by_loops(problem, operands)) expect_same({{"", got}}, {{"", *want}});
  return true;
}

std::vector<Bytes> seeds() {
  return {"ij,jk->ik\n2332", "ii", "...ij, ...jk\n2", "aB,Bc,cd,da->", "iij,j...->...i\n333", ",i->i", "ij,ij\n23\xC1"};
}

}  // namespace

Target einsum_target() { return {"einsum", run, seeds, {"...", "->", ",", "\n", "abcdefgh", "11111111"}}; }

}  // namespace reel::test::fuzz
