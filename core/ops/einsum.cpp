// einsum is made of views, sums and matrix products, which bring their gradients and their kernels on every device.
#include <reel/core/ops/einsum.h>

#include <reel/core/autocast.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/contraction_order.h>

#include <algorithm>

namespace reel {
namespace {

using detail::Equation;
using detail::Labels;

// What the search takes a symbolic size to be.
constexpr std::int64_t kLikelySize = 64;

bool has(const Labels& labels, int label) { return std::ranges::find(labels, label) != labels.end(); }
int axis_with(const Labels& labels, int label) {
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

Labels joined(std::initializer_list<Labels> parts) {
  Labels all;
  for (const Labels& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

// The labels that take part in products. That leaves out axes of size 1, repeats, and labels that only one operand has.
detail::Network network_of(const Equation& equation, const std::vector<Shape>& shapes) {
  detail::Network network{.operands = {}, .output = equation.output, .sizes = {}};
  for (const Dim size : equation.sizes) network.sizes.push_back(size.is_symbolic() ? kLikelySize : size.code());
  std::erase_if(network.output, [&](int label) { return equation.sizes[label] == 1; });
  std::vector<int> uses(equation.sizes.size());
  for (const int label : network.output) ++uses[label];
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    Labels& own = network.operands.emplace_back();
    for (int axis = 0; axis < shapes[i].size(); ++axis) {
      const int label = equation.operands[i][axis];
      if (shapes[i][axis] != 1 && !has(own, label)) ++uses[own.emplace_back(label)];
    }
  }
  for (Labels& own : network.operands) std::erase_if(own, [&](int label) { return uses[label] == 1; });
  return network;
}

struct Term {
  Tensor x;
  Labels labels;

  Shape sizes(const Labels& some) const {
    Shape shape;
    for (const int label : some) shape.push_back(x.shape()[axis_with(labels, label)]);
    return shape;
  }

  Tensor arranged(const Labels& order, const Shape& shape) const {
    Ints axes;
    for (const int label : order) axes.push_back(axis_with(labels, label));
    const Tensor permuted = order == labels ? x : x.permute(axes);
    return permuted.shape() == shape ? permuted : permuted.reshape(shape);
  }
};

// Brings an operand down to the labels that the network gives it.
Term reduced(const Tensor& operand, const Labels& labels, const Labels& wanted) {
  Term term{operand, {}};
  for (int axis = 0; axis < operand.ndim(); ++axis) {
    if (operand.shape()[axis] != 1) term.labels.push_back(labels[axis]);
  }
  if (term.labels != labels) term.x = operand.squeeze();
  for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
    const int label = term.labels[axis];
    const int first = axis_with(term.labels, label);
    if (first == axis) continue;
    term.x = diagonal(term.x, 0, first, axis);
    for (const int gone : {axis, first}) term.labels.erase(term.labels.begin() + gone);
    term.labels.push_back(label);
    axis = 0;
  }
  Ints lone;
  for (const int label : term.labels) {
    if (!has(wanted, label)) lone.push_back(axis_with(term.labels, label));
  }
  if (!lone.empty()) term.x = sum(term.x, lone).to(operand.dtype());
  std::erase_if(term.labels, [&](int label) { return !has(wanted, label); });
  return term;
}

// `uses` counts the terms that are still to be joined, and the output, for each label.
Term contracted(const Term& a, const Term& b, std::vector<int>& uses) {
  Labels batch, rows, inner, columns;
  for (const int label : a.labels) {
    (!has(b.labels, label) ? rows : --uses[label] == 1 ? inner : batch).push_back(label);
  }
  for (const int label : b.labels) {
    if (!has(a.labels, label)) columns.push_back(label);
  }
  // The batch keeps its axes, which a product takes at any strides.
  const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    Shape shape = term.sizes(batch);
    for (const Labels* side : {&down, &across}) shape.push_back(numel(term.sizes(*side)));
    return term.arranged(joined({batch, down, across}), shape);
  };
  const Tensor left = matrices(a, rows, inner);
  const Tensor right = matrices(b, inner, columns);
  const Tensor product = inner.empty() ? left * right : matmul(left, right);
  Shape shape = a.sizes(joined({batch, rows}));
  for (const Dim size : b.sizes(columns)) shape.push_back(size);
  return {product.shape() == shape ? product : product.reshape(shape), joined({batch, rows, columns})};
}

// Whether `a` has the first of the output's axes that the two do not share, so that a b lies as the output does.
bool comes_first(const Term& a, const Term& b, const Labels& output) {
  const auto own =
      std::ranges::find_if(output, [&](int label) { return has(a.labels, label) != has(b.labels, label); });
  return own == output.end() || has(a.labels, *own);
}

std::vector<Shape> shapes_of(const std::vector<Tensor>& operands) {
  std::vector<Shape> shapes;
  shapes.reserve(operands.size());
  for (const Tensor& x : operands) shapes.push_back(x.shape());
  return shapes;
}

DType common_dtype(const std::vector<Tensor>& operands) {
  DType dtype = operands[0].dtype();
  for (const Tensor& x : operands) dtype = promote_types(dtype, x.dtype());
  if (dtype == bool_) fail<DTypeError>("einsum: does not take only bool tensors; convert them with to()");
  const bool is_cast = operands.size() > 1 && is_floating(dtype) && dtype != float64;
  return is_cast ? autocast_dtype().value_or(dtype) : dtype;
}

Tensor evaluate(const Equation& equation, const std::vector<Tensor>& operands) {
  const detail::Network network = network_of(equation, shapes_of(operands));
  const DType dtype = common_dtype(operands);
  const Autocast decided(std::nullopt);
  // 16-bit floats are rounded once, at the end.
  const bool is_one_step = operands.size() == 1 || (operands.size() == 2 && network.operands == equation.operands);
  const DType working = is_one_step ? dtype : detail::widened(dtype);

  std::vector<Term> terms;
  std::vector<int> uses(equation.sizes.size());
  for (const int label : network.output) ++uses[label];
  for (std::size_t i = 0; i < operands.size(); ++i) {
    terms.push_back(reduced(operands[i].to(working), equation.operands[i], network.operands[i]));
    for (const int label : terms.back().labels) ++uses[label];
  }
  const auto join = [&](int first, int second) {
    const Term a = std::move(terms[first]);  // which frees each result once it is used
    const Term b = std::move(terms[second]);
    terms.push_back(comes_first(a, b, network.output) ? contracted(a, b, uses) : contracted(b, a, uses));
  };
  if (operands.size() == 2) join(0, 1);
  if (operands.size() > 2) {
    const auto path = detail::contraction_order(network);
    for (const auto& [first, second] : path->pairs) join(first, second);
  }
  Shape shape;
  for (const int label : equation.output) shape.push_back(equation.sizes[label]);
  return terms.back().arranged(network.output, shape).to(dtype);
}

}  // namespace

Tensor einsum(const std::string& equation, const std::vector<Tensor>& operands) {
  return evaluate(detail::parse_equation(equation, shapes_of(operands)), operands);
}

Tensor einsum(const std::vector<LabelledTensor>& operands, const Ints& output) {
  std::vector<Tensor> tensors;
  tensors.reserve(operands.size());
  for (const LabelledTensor& each : operands) tensors.push_back(each.tensor);
  return evaluate(detail::equation_of(operands, output), tensors);
}

EinsumPath einsum_path(const std::string& equation, const std::vector<Shape>& shapes) {
  return *detail::contraction_order(network_of(detail::parse_equation(equation, shapes), shapes));
}

}  // namespace reel
