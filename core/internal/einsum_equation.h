#pragma once

#include <reel/core/ops/einsum.h>

#include <string>
#include <vector>

namespace reel::detail {

/// One for each axis. An equation's labels are numbered from 0.
using Labels = std::vector<int>;

/// What an einsum asks for, checked against the operands' shapes.
struct Equation {
  std::vector<Labels> operands;
  Labels output;
  std::vector<Dim> sizes;  ///< Of each label. An operand's axis has this size, or 1.
};

Equation parse_equation(const std::string& text, const std::vector<Shape>& shapes);
Equation equation_of(const std::vector<LabelledTensor>& operands, const Ints& output);

}  // namespace reel::detail
