// A graph as JSON, with its constants beside it.
#pragma once

#include <reel/graph/graph.h>

#include <string>

namespace reel::io::detail {

struct GraphText {
  std::string json;
  TensorDict constants;
};

GraphText write_graph_text(const graph::Graph& graph);
graph::Graph read_graph_text(const GraphText& text);

}  // namespace reel::io::detail
