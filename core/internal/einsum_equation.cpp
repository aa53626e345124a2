#include <reel/core/internal/einsum_equation.h>

#include <reel/core/internal/fail.h>

#include <algorithm>
#include <map>

namespace reel::detail {
namespace {

// Axes as the user named them: by a letter's code, by a number, or below 0 for those of an ellipsis.
using Names = std::vector<std::int64_t>;
using Spell = std::string (*)(std::int64_t name);

Equation checked(const std::vector<Names>& operands, const Names& output, const std::vector<Shape>& shapes,
                 Spell spell) {
  if (shapes.empty()) fail<ValueError>("einsum: needs at least one operand");
  Equation equation;
  std::map<std::int64_t, int> labels;
  std::vector<std::size_t> sized_by;  // the operand that gave each label its size
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Labels& own = equation.operands.emplace_back();
    for (int axis = 0; axis < shapes[i].size(); ++axis) {
      const Dim size = shapes[i][axis];
      const auto [entry, is_new] = labels.try_emplace(operands[i][axis], labels.size());
      const int label = entry->second;
      if (is_new) {
        equation.sizes.push_back(size);
        sized_by.push_back(i);
      }
      const auto twin = std::ranges::find(own, label);
      if (twin != own.end() && shapes[i][twin - own.begin()] != size) {
        fail<ShapeError>("einsum: ", spell(entry->first), " repeats in operand ", i, " of shape ", shapes[i],
                         ", on axes of different sizes");
      }
      if (equation.sizes[label] == 1) {
        equation.sizes[label] = size;
        sized_by[label] = i;
      } else if (size != 1 && size != equation.sizes[label]) {
        fail<ShapeError>("einsum: ", spell(entry->first), " has size ", equation.sizes[label], " in operand ",
                         sized_by[label], " of shape ", shapes[sized_by[label]], ", but size ", size, " in operand ", i,
                         " of shape ", shapes[i]);
      }
      own.push_back(label);
    }
  }
  for (const std::int64_t name : output) {
    if (!labels.contains(name)) fail<ValueError>("einsum: ", spell(name), " is in the output, but in no operand");
    if (std::ranges::count(output, name) > 1) fail<ValueError>("einsum: ", spell(name), " is in the output twice");
    equation.output.push_back(labels.at(name));
  }
  return equation;
}

struct Term {
  std::string letters = {};
  int ellipsis = -1;  // how many letters come before it

  // The axes of an ellipsis are matched from the right.
  Names names(int unnamed) const {
    Names all(letters.begin(), letters.end());
    for (int i = 1; i <= unnamed && ellipsis >= 0; ++i) all.insert(all.begin() + ellipsis, -i);
    return all;
  }
};

struct Terms {
  std::vector<Term> operands = {Term()};
  Term output;
  bool has_output = false;
};

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

Terms split(const std::string& text) {
  Terms terms;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto refuse = [&](const char* why) {
      fail<ValueError>("einsum: '", text, "' has at position ", +at, " ", why);
    };
    Term& term = terms.has_output ? terms.output : terms.operands.back();
    if (is_letter(text[at])) {
      term.letters += text[at];
    } else if (text.compare(at, 3, "...") == 0) {
      if (term.ellipsis >= 0) refuse("a second ellipsis for one tensor");
      term.ellipsis = static_cast<int>(term.letters.size());
      at += 2;
    } else if (text.compare(at, 2, "->") == 0) {
      if (terms.has_output) refuse("a second '->'");
      terms.has_output = true;
      ++at;
    } else if (text[at] == ',') {
      if (terms.has_output) refuse("a comma in the output");
      terms.operands.emplace_back();
    } else if (text[at] != ' ') {
      refuse("a character that is not a letter from a to z or A to Z, a comma, '...' or '->'");
    }
  }
  return terms;
}

Term implicit_output(const std::vector<Term>& operands) {
  std::map<char, int> counts;
  for (const Term& term : operands) {
    for (const char letter : term.letters) ++counts[letter];
  }
  Term output{.ellipsis = 0};
  for (const auto& [letter, count] : counts) {
    if (count == 1) output.letters += letter;
  }
  return output;
}

}  // namespace

Equation parse_equation(const std::string& text, const std::vector<Shape>& shapes) {
  const Terms terms = split(text);
  if (terms.operands.size() != shapes.size())
    fail<ValueError>("einsum: '", text, "' is for ", terms.operands.size(), " operands, but got ", shapes.size());
  std::vector<Names> operands;
  int most_unnamed = 0;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Term& term = terms.operands[i];
    const int unnamed = shapes[i].size() - static_cast<int>(term.letters.size());
    if (unnamed < 0 || (unnamed > 0 && term.ellipsis < 0)) {
      fail<ShapeError>("einsum: '", text, "' names ", term.letters.size(), " axes of operand ", i, ", which has shape ",
                       shapes[i]);
    }
    most_unnamed = std::max(most_unnamed, unnamed);
    operands.push_back(term.names(unnamed));
  }
  const Names output = (terms.has_output ? terms.output : implicit_output(terms.operands)).names(most_unnamed);
  return checked(operands, output, shapes, [](std::int64_t name) {
    return name < 0 ? message("axis ", name, " of the ellipsis") : std::string{'\'', static_cast<char>(name), '\''};
  });
}

Equation equation_of(const std::vector<LabelledTensor>& operands, const Ints& output) {
  std::vector<Names> names;
  std::vector<Shape> shapes;
  for (const auto& [x, labels] : operands) {
    if (labels.size() != x.ndim())
      fail<ShapeError>("einsum: operand ", shapes.size(), " has the labels ", labels, ", but shape ", x.shape());
    names.emplace_back(labels.begin(), labels.end());
    shapes.push_back(x.shape());
  }
  return checked(names, {output.begin(), output.end()}, shapes,
                 [](std::int64_t name) { return message("label ", name); });
}

}  // namespace reel::detail
