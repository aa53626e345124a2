// Sums of products over named axes.
#pragma once

#include <reel/core/tensor.h>

#include <string>
#include <utility>
#include <vector>

namespace reel {

/// `einsum("bij,jk->bik", {a, b})`. A letter names an axis, and `...` any others, which broadcast. Letters that the
/// output lacks are summed over, and one that repeats within an operand takes the diagonal. Without `->`, the output
/// has the letters that occur once, in alphabetical order. The result may be a view of a single operand.
Tensor einsum(const std::string& equation, const std::vector<Tensor>& operands);

/// An operand of the `einsum` that takes integers.
struct LabelledTensor {
  Tensor tensor;
  Ints labels;  ///< Any integer for each axis.
};

/// The same with integers for letters, of which a large network has too few: `einsum({{a, {0, 1}}, {b, {1}}}, {0})`.
Tensor einsum(const std::vector<LabelledTensor>& operands, const Ints& output);

/// What `einsum_path` gives.
struct EinsumPath {
  /// The pairs that are contracted, in order. The operands are numbered first, and then each pair's result.
  std::vector<std::pair<int, int>> pairs;
  double multiplications = 0;
};

/// The order that `einsum` takes for operands of these shapes.
EinsumPath einsum_path(const std::string& equation, const std::vector<Shape>& shapes);

}  // namespace reel
