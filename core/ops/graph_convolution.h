#pragma once

#include <reel/core/tensor.h>

namespace reel {

/// Options of `graph_conv`.
struct GraphConvOptions {
  /// One for each edge; ones if not given.
  Tensor edge_weights = {};
  /// Gives each node that has no edge to itself one of weight 1.
  bool self_loops = true;
  /// Divides each edge's weight by the roots of the total weights that reach its two ends.
  bool normalize = true;
};

/// Kipf and Welling's graph convolution. Each node sums `x weight^T` over the edges that reach it, and adds the bias.
/// x is [nodes, in] and the weight [out, in]. `edges` is integers [2, E]: the sources, then the targets.
Tensor graph_conv(const Tensor& x, const Tensor& edges, const Tensor& weight, const Tensor& bias = {},
                  const GraphConvOptions& options = {});

}  // namespace reel
