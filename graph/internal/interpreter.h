#pragma once

#include <reel/graph/internal/builder.h>

#include <vector>

namespace reel::graph::detail {

/// Checks inputs against the graph's ports, and runs it op by op through the dispatcher. Gives its outputs in order.
/// The constants must be on `device`, unless that is meta.
std::vector<Tensor> interpret(const Definition& graph, const std::vector<Tensor>& inputs, Device device);

}  // namespace reel::graph::detail
