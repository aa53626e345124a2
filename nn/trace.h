#pragma once

#include <reel/graph/graph.h>
#include <reel/nn/layer.h>

#include <vector>

namespace reel::nn {

/// The model in evaluation mode as a graph, with a copy of its present weights. A single output is named "output".
///
///     graph::Session session(nn::trace(model, {{"image", {Dim("batch"), 1, 28, 28}}}));
graph::Graph trace(Layer& model, const std::vector<graph::Port>& inputs);

/// The same for inputs like those of `build` or the first call, with `Dim("batch")` for axis 0. One is named "input",
/// and several "input0", "input1" and so on.
graph::Graph trace(Layer& model);

}  // namespace reel::nn
