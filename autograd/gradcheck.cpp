#include <reel/autograd/gradcheck.h>

#include <reel/autograd/grad.h>
#include <reel/core/core.h>
#include <reel/core/internal/fail.h>

#include <cmath>

namespace reel::autograd {
namespace {

using Function = std::function<Tensor(const std::vector<Tensor>&)>;

// New leaves with the same values, so that a function which writes to its inputs cannot disturb the check.
std::vector<Tensor> copies_of(const std::vector<Tensor>& inputs) {
  std::vector<Tensor> copies;
  copies.reserve(inputs.size());
  for (const Tensor& input : inputs)
    copies.push_back(input.defined() ? input.detach().clone().requires_grad_(input.requires_grad()) : input);
  return copies;
}

bool is_variable(const Tensor& input) { return input.defined() && input.requires_grad(); }

// The gradients for all variables, flattened and joined. They are zeros where the output does not depend on one.
Tensor joined_gradients(const Tensor& output, const std::vector<Tensor>& inputs, GradOptions options) {
  std::vector<Tensor> variables;
  for (const Tensor& input : inputs) {
    if (is_variable(input)) variables.push_back(input);
  }
  options.allow_unused = true;
  std::vector<Tensor> gradients =
      output.requires_grad() ? grad(output, variables, options) : std::vector<Tensor>(variables.size());
  for (std::size_t i = 0; i < gradients.size(); ++i)
    gradients[i] = (gradients[i].defined() ? gradients[i] : zeros_like(variables[i])).flatten();
  return cat(gradients);
}

// A tensor like `model`, with `value` at one position in row-major order and zeros elsewhere.
Tensor spike(const Tensor& model, std::int64_t position, double value) {
  const Tensor flat = zeros({model.numel()}, {.dtype = float64, .device = model.device()});
  flat[position] = value;
  return flat.reshape(model.shape());
}

std::vector<double> nudged(const Function& function, const std::vector<Tensor>& inputs, std::size_t input,
                           std::int64_t element, double by) {
  const std::vector<Tensor> copies = copies_of(inputs);
  copies[input].detach() += spike(inputs[input], element, by);
  return function(copies).to_vector<double>();
}

void check_jacobian(const Function& function, const std::vector<Tensor>& inputs, const GradcheckOptions& options,
                    int order) {
  const std::vector<Tensor> leaves = copies_of(inputs);
  const Tensor output = function(leaves);
  std::vector<std::vector<double>> rows;
  rows.reserve(output.numel());
  for (std::int64_t row = 0; row < output.numel(); ++row) {
    rows.push_back(joined_gradients(output, leaves, {.upstream = spike(output, row, 1), .retain_graph = true})
                       .to_vector<double>());
  }
  std::size_t column = 0;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    for (std::int64_t element = 0; is_variable(inputs[input]) && element < inputs[input].numel(); ++element, ++column) {
      const std::vector<double> above = nudged(function, inputs, input, element, options.eps);
      const std::vector<double> below = nudged(function, inputs, input, element, -options.eps);
      for (std::size_t row = 0; row < rows.size(); ++row) {
        const double numeric = (above.at(row) - below.at(row)) / (2 * options.eps);
        if (std::abs(rows[row][column] - numeric) <= options.atol + options.rtol * std::abs(numeric)) continue;
        fail<GradientError>("gradcheck: a derivative of order ", order, " is wrong\n  for element ", row,
                            " of the output and element ", element, " of input ", input, ", backward gives ",
                            rows[row][column], " and finite differences give ", numeric);
      }
    }
  }
}

}  // namespace

bool gradcheck(const Function& function, const std::vector<Tensor>& inputs, const GradcheckOptions& options) {
  if (options.order < 1 || std::isnan(options.eps) || options.eps <= 0)
    fail<ValueError>("gradcheck: order must be at least 1, and eps positive");
  bool has_variable = false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!is_variable(inputs[i])) continue;
    if (inputs[i].dtype() != float64)
      fail<DTypeError>("gradcheck: input ", i, " is ", inputs[i].dtype(), "; finite differences need float64");
    has_variable = true;
  }
  if (!has_variable) fail<ValueError>("gradcheck: no input requires a gradient, so there is nothing to check");

  const GradMode recording(true);
  Function checked = function;
  std::vector<Tensor> arguments = inputs;
  for (int order = 1;; ++order) {
    const Tensor output = checked(copies_of(arguments));
    if (output.dtype() != float64)
      fail<DTypeError>("gradcheck: the output is ", output.dtype(), "; finite differences need float64");
    check_jacobian(checked, arguments, options, order);
    if (order == options.order) return true;
    // The next order is the first of the backward pass, as a function of the inputs and of an upstream gradient.
    const Tensor irregular = sin(arange(output.numel(), {.dtype = float64, .device = output.device()}) * 2.4 + order);
    arguments.push_back(irregular.reshape(output.shape()).requires_grad_());
    checked = [inner = checked](const std::vector<Tensor>& all) {
      const std::vector<Tensor> own(all.begin(), all.end() - 1);
      return joined_gradients(inner(own), own, {.upstream = all.back(), .create_graph = true});
    };
  }
}

}  // namespace reel::autograd
