// A graph with its weights, in one file. docs/formats.md gives the format.
#pragma once

#include <reel/graph/graph.h>

#include <string>

namespace reel::io {

/// `path` never holds half a file. A graph with deferred outputs is refused, since those are C++.
void save_graph(const std::string& path, const graph::Graph& graph);

/// Needs none of the model's code, except that custom ops must have been declared. Each op is checked as it would be
/// when a graph is built. The weights are on the CPU.
graph::Graph load_graph(const std::string& path);

}  // namespace reel::io
