// Derivatives of a function at a point. The inputs need not require gradients, and no tensor's `grad()` changes. Each
// has a second form for a function of several tensors. An input that the output does not depend on gets zeros.
#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>

#include <vector>

namespace reel::autograd {

/// The functions whose derivatives can be taken.
using FunctionOfOne = std::function<Tensor(const Tensor&)>;
using FunctionOfSeveral = std::function<Tensor(const std::vector<Tensor>&)>;

/// Options of `vjp`, `jvp`, `jacobian` and `hessian`.
struct DerivativeOptions {
  /// Gives results with a history, so that they can be differentiated in turn.
  bool create_graph = false;
};

/// What `vjp` and `jvp` give.
struct OutputAndProduct {
  Tensor output;
  Tensor product;
};

/// What `vjp` gives for several inputs.
struct OutputAndProducts {
  Tensor output;
  std::vector<Tensor> products;
};

/// `function(x)`, and `v`, which has that shape, times the Jacobian. The product has `x`'s shape.
OutputAndProduct vjp(const FunctionOfOne& function, const Tensor& x, const Tensor& v,
                     const DerivativeOptions& options = {});
OutputAndProducts vjp(const FunctionOfSeveral& function, const std::vector<Tensor>& inputs, const Tensor& v,
                      const DerivativeOptions& options = {});

/// `function(x)`, and how fast it changes as `x` moves along `v`. It costs two backward passes.
OutputAndProduct jvp(const FunctionOfOne& function, const Tensor& x, const Tensor& v,
                     const DerivativeOptions& options = {});
OutputAndProduct jvp(const FunctionOfSeveral& function, const std::vector<Tensor>& inputs, const std::vector<Tensor>& v,
                     const DerivativeOptions& options = {});

/// Its shape is the output's followed by `x`'s. It costs a backward pass for each element of the output.
Tensor jacobian(const FunctionOfOne& function, const Tensor& x, const DerivativeOptions& options = {});
std::vector<Tensor> jacobian(const FunctionOfSeveral& function, const std::vector<Tensor>& inputs,
                             const DerivativeOptions& options = {});

/// Of a function that gives one number. Its shape is `x`'s twice; block [i][j] has those of inputs i and j.
Tensor hessian(const FunctionOfOne& function, const Tensor& x, const DerivativeOptions& options = {});
std::vector<std::vector<Tensor>> hessian(const FunctionOfSeveral& function, const std::vector<Tensor>& inputs,
                                         const DerivativeOptions& options = {});

}  // namespace reel::autograd
