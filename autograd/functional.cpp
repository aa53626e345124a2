#include <reel/autograd/functional.h>

#include <reel/autograd/grad.h>
#include <reel/core/internal/fail.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/joining.h>
#include <reel/core/ops/reductions.h>

namespace reel::autograd {
namespace {

using Tensors = std::vector<Tensor>;

// A function's value at a point, on the tape whatever the caller's mode.
class Evaluation {
 public:
  Evaluation(const char* who, const FunctionOfSeveral& function, const Tensors& given, const DerivativeOptions& options)
      : keeps_history_(options.create_graph) {
    if (given.empty()) fail<ValueError>(who, ": the list of inputs is empty");
    for (const Tensor& x : given) {
      if (!is_floating(x.dtype())) fail<DTypeError>(who, ": an input must be floating-point, but is ", x.dtype());
      // A tensor of its own, so that other uses of `x`, as by a second input or a closure, count as constants.
      inputs.push_back(keeps_history_ && x.requires_grad() ? x.clone() : x.detach().requires_grad_());
    }
    output = function(inputs);
    if (!output.defined() || !is_floating(output.dtype())) {
      fail<DTypeError>(who, ": the function must return a floating-point tensor");
    }
  }

  Tensor result(const Tensor& x) const { return keeps_history_ ? x : x.detach(); }

  Tensors inputs;
  Tensor output;

 private:
  GradMode recording_{true};
  bool keeps_history_;
};

Tensors gradients_or_zeros(const Tensor& output, const Tensors& inputs, const Tensor& upstream, bool create_graph) {
  Tensors gradients(inputs.size());
  if (output.requires_grad()) {
    gradients = grad(output, inputs,
                     {.upstream = upstream, .retain_graph = true, .create_graph = create_graph, .allow_unused = true});
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = zeros_like(inputs[i]);
  }
  return gradients;
}

Tensors jacobians(const Tensor& output, const Tensors& inputs, bool create_graph) {
  const Tensor elements = arange(output.numel(), {.device = output.device()}).reshape(output.shape());
  std::vector<Tensors> rows(inputs.size());
  for (std::int64_t element = 0; element < output.numel(); ++element) {
    const Tensors gradients = gradients_or_zeros(output, inputs, elements == element, create_graph);
    for (std::size_t i = 0; i < inputs.size(); ++i) rows[i].push_back(gradients[i]);
  }
  Tensors blocks;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Shape shape = output.shape();
    for (const Dim size : inputs[i].shape()) shape.push_back(size);
    blocks.push_back(rows[i].empty() ? zeros(shape, {.dtype = inputs[i].dtype(), .device = inputs[i].device()})
                                     : stack(rows[i]).reshape(shape));
  }
  return blocks;
}

void expect_vector(const char* who, const Tensor& v, const char* what, const Tensor& like) {
  if (v.shape() != like.shape()) fail<ShapeError>(who, ": v is ", v.shape(), ", but ", what, " is ", like.shape());
}

FunctionOfSeveral of_list(const FunctionOfOne& function) {
  return [&function](const Tensors& inputs) { return function(inputs[0]); };
}

}  // namespace

OutputAndProducts vjp(const FunctionOfSeveral& function, const Tensors& inputs, const Tensor& v,
                      const DerivativeOptions& options) {
  const Evaluation at("vjp", function, inputs, options);
  expect_vector("vjp", v, "the output", at.output);
  return {at.result(at.output), gradients_or_zeros(at.output, at.inputs, at.result(v), options.create_graph)};
}

// A vector times the Jacobian is linear in that vector, so its gradient there is the Jacobian times another.
OutputAndProduct jvp(const FunctionOfSeveral& function, const Tensors& inputs, const Tensors& v,
                     const DerivativeOptions& options) {
  if (v.size() != inputs.size()) fail<ValueError>("jvp: there are ", inputs.size(), " inputs and ", v.size(), " of v");
  for (std::size_t i = 0; i < v.size(); ++i) expect_vector("jvp", v[i], "its input", inputs[i]);
  const Evaluation at("jvp", function, inputs, options);
  const Tensor probe = zeros_like(at.output).requires_grad_();
  const Tensors products = gradients_or_zeros(at.output, at.inputs, probe, true);
  Tensor along = sum(products[0] * v[0]);
  for (std::size_t i = 1; i < v.size(); ++i) along = along + sum(products[i] * v[i]).to(along.device());
  return {at.result(at.output), gradients_or_zeros(along, {probe}, {}, options.create_graph)[0]};
}

Tensors jacobian(const FunctionOfSeveral& function, const Tensors& inputs, const DerivativeOptions& options) {
  const Evaluation at("jacobian", function, inputs, options);
  return jacobians(at.output, at.inputs, options.create_graph);
}

std::vector<Tensors> hessian(const FunctionOfSeveral& function, const Tensors& inputs,
                             const DerivativeOptions& options) {
  const Evaluation at("hessian", function, inputs, options);
  if (at.output.numel() != 1)
    fail<ShapeError>("hessian: the function must give one number, but gives ", at.output.shape());
  std::vector<Tensors> blocks;
  for (const Tensor& gradient : gradients_or_zeros(at.output, at.inputs, {}, true)) {
    blocks.push_back(jacobians(gradient, at.inputs, options.create_graph));
  }
  return blocks;
}

OutputAndProduct vjp(const FunctionOfOne& function, const Tensor& x, const Tensor& v,
                     const DerivativeOptions& options) {
  const auto [output, products] = vjp(of_list(function), Tensors{x}, v, options);
  return {output, products[0]};
}

OutputAndProduct jvp(const FunctionOfOne& function, const Tensor& x, const Tensor& v,
                     const DerivativeOptions& options) {
  return jvp(of_list(function), Tensors{x}, Tensors{v}, options);
}

Tensor jacobian(const FunctionOfOne& function, const Tensor& x, const DerivativeOptions& options) {
  return jacobian(of_list(function), Tensors{x}, options)[0];
}

Tensor hessian(const FunctionOfOne& function, const Tensor& x, const DerivativeOptions& options) {
  return hessian(of_list(function), Tensors{x}, options)[0][0];
}

}  // namespace reel::autograd
