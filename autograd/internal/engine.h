#pragma once

#include <reel/autograd/grad.h>

#include <vector>

namespace reel::detail {

/// Runs the tape back from `root`, and adds to the gradient of every leaf that it reaches.
void backward_to_leaves(const Tensor& root, const Tensor& upstream, bool retain_graph);

/// Runs only the part of the tape that leads to `targets`. One that is not reached gets an undefined tensor.
std::vector<Tensor> backward_to(const Tensor& root, const std::vector<Tensor>& targets,
                                const autograd::GradOptions& options);

}  // namespace reel::detail
