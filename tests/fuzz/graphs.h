// What the targets for graph files and for ONNX share.
#pragma once

#include <reel/graph/graph.h>

#include <vector>

namespace reel::test::fuzz {

/// Prints the graph, and then plans and replays it on small inputs, where it must give its declared outputs or refuse.
void exercise(const graph::Graph& graph);

/// Small graphs from the op table: each op of the catalogue by itself, and whole functions with a symbolic size.
std::vector<graph::Graph> sample_graphs();

}  // namespace reel::test::fuzz
