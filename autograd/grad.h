#pragma once

#include <reel/core/grad_mode.h>
#include <reel/core/tensor.h>

#include <vector>

namespace reel::autograd {

/// Options of `grad`.
struct GradOptions {
  /// The gradient that reaches the output. Needed unless that has one element.
  Tensor upstream = {};
  /// Keep the saved values, so that the same ops can be differentiated again.
  bool retain_graph = false;
  /// Record the computation of the gradients, so that they can be differentiated in turn. Implies `retain_graph`.
  bool create_graph = false;
  /// Give an undefined tensor, instead of an error, for an input that the output does not depend on.
  bool allow_unused = false;
};

/// The gradients of `output` with respect to `inputs`, which need not be leaves. No tensor's `grad()` changes.
std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs, const GradOptions& options = {});

}  // namespace reel::autograd
