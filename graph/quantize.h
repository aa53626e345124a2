#pragma once

#include <reel/core/ops/quantization.h>
#include <reel/core/std_handles.h>
#include <reel/graph/graph.h>

#include <cstdint>
#include <optional>
#include <string>

namespace reel::graph {

/// Options of `quantize`.
struct QuantizeOptions {
  /// A weight with fewer elements stays as it is.
  std::int64_t min_elements = 1024;
  /// Gives some weights another encoding, or none. The name is the model's, or empty; the shape is [rows, columns].
  std::function<std::optional<Quantization>(const std::string& name, const Shape& shape)> choose = nullptr;
};

/// The graph with the constant weights of its products, embeddings and convolutions packed:
///
///     const graph::Session session(graph::quantize(nn::trace(model), Quantization::q4_0));
///
/// Rows are padded to whole blocks. A weight that a more precise encoding would then hold in fewer bytes gets that one.
Graph quantize(const Graph& graph, Quantization encoding, const QuantizeOptions& options = {});

/// The size of all of a graph's constants.
std::int64_t constant_bytes(const Graph& graph);

}  // namespace reel::graph
