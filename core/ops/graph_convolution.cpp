#include <reel/core/ops/graph_convolution.h>

#include <reel/core/internal/builtin.h>
#include <reel/core/internal/ranges.h>

namespace reel {

Tensor graph_conv(const Tensor& x, const Tensor& edges, const Tensor& weight, const Tensor& bias,
                  const GraphConvOptions& options) {
  constexpr const char* kWho = "graph_conv";
  detail::expect_rank(kWho, "the input", x, 2, "[nodes, features]");
  if (edges.ndim() != 2 || edges.shape()[0] != 2)
    fail<ShapeError>("graph_conv: the edges must be [2, E], the sources and then the targets, but are ", edges.shape());
  const Dim nodes = x.shape()[0];
  const Shape per_edge{edges.shape()[1]};
  if (options.edge_weights.defined()) detail::expect_shape(kWho, "the edge weights", options.edge_weights, per_edge);
  const Tensor product = linear(x, weight);
  if (bias.defined()) detail::expect_shape(kWho, "the bias", bias, {weight.shape()[0]});

  const TensorOptions wide{.dtype = detail::widened(product.dtype()), .device = x.device()};
  const Tensor ends = detail::checked_indices(kWho, edges, nodes, x.device());
  const Tensor sources = ends.select(0, 0);
  const Tensor targets = ends.select(0, 1);
  Tensor strength = options.edge_weights.defined() ? options.edge_weights.to(*wide.dtype) : ones(per_edge, wide);
  Tensor own = zeros({nodes}, wide);
  if (options.self_loops) {
    // A loop that is there already takes the new one's place. Other edges write to a spare element.
    const Tensor is_loop = sources == targets;
    own = index_put(ones({nodes + 1}, wide), {where(is_loop, sources, -1)}, strength).narrow(0, 0, nodes);
    strength = where(is_loop, 0, strength);
  }

  Tensor sent = product.to(*wide.dtype);
  Tensor scale;
  if (options.normalize) {
    const Tensor degree = index_put(own, {targets}, strength, true).unsqueeze(1);
    scale = where(degree == 0, 0, rsqrt(where(degree == 0, 1, degree)));
    sent = sent * scale;
  }
  const Tensor kept = options.self_loops ? sent * own.unsqueeze(1) : zeros_like(sent);
  Tensor y = index_put(kept, {targets}, index_select(sent, 0, sources) * strength.unsqueeze(1), true);
  if (options.normalize) y = y * scale;
  return (bias.defined() ? y + bias : y).to(product.dtype());
}

}  // namespace reel
