#pragma once

#include <reel/nn/layer.h>

#include <cstdint>
#include <vector>

namespace reel::nn {

/// Options of GraphConv.
struct GraphConvLayerOptions {
  bool self_loops = true;
  bool normalize = true;
  bool bias = true;
};

/// `graph_conv` as a layer, from `{x, edges}` or `{x, edges, edge_weights}` to [nodes, units]. This is PyTorch
/// Geometric's GCNConv, with its tensors `lin.weight` and `bias`.
class GraphConv : public LazyLayer {
 public:
  explicit GraphConv(std::int64_t units, const GraphConvLayerOptions& options = {});

  /// [units, in].
  const Tensor& weight() const;
  /// [units]; undefined if there is none.
  const Tensor& bias() const;

 protected:
  using Layer::forward;
  Tensor forward(const std::vector<Tensor>& inputs) override;
  void initialize(const Shape& input) override;
  Shape input_shape_for(const TensorDict& stored) const override;

 private:
  std::int64_t units_;
  GraphConvLayerOptions options_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace reel::nn
