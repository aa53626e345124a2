#include <reel/nn/layers/graph_convolution.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/graph_convolution.h>
#include <reel/nn/init.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/blueprint.h>
#include <reel/nn/internal/weights.h>
#include <reel/nn/layers/dense.h>

namespace reel::nn {

GraphConv::GraphConv(std::int64_t units, const GraphConvLayerOptions& options) : units_(units), options_(options) {
  declare_static();
  detail::keep_arguments(
      *this,
      {{"units", units}, {"self_loops", options.self_loops}, {"normalize", options.normalize}, {"bias", options.bias}});
  detail::expect_at_least("GraphConv", "units", units, 1);
}

const Tensor& GraphConv::weight() const { return once_built(weight_); }
const Tensor& GraphConv::bias() const { return once_built(bias_); }

void GraphConv::initialize(const Shape& input) {
  if (input.size() != 2) fail<ShapeError>("GraphConv: the input must be [nodes, features], but is ", input);
  if (options_.bias) bias_ = add_parameter("bias", zeros({units_}));
  weight_ = init::xavier_uniform_(empty({units_, input[1]}, {.requires_grad = true}));
  add("lin", Dense::tied_to(weight_, {.bias = false}));
}

Shape GraphConv::input_shape_for(const TensorDict& stored) const {
  const Dim features = detail::stored_shape(stored, "lin.weight", 2)[1];
  detail::expect_stored_as(stored, "lin.weight", {units_, features});
  return {1, features};
}

Tensor GraphConv::forward(const std::vector<Tensor>& inputs) {
  if (inputs.size() != 2 && inputs.size() != 3)
    fail<ValueError>("GraphConv: takes {x, edges} or {x, edges, edge_weights}, but the inputs number ", inputs.size());
  return graph_conv(inputs[0], inputs[1], weight_, bias_,
                    {inputs.size() == 3 ? inputs[2] : Tensor(), options_.self_loops, options_.normalize});
}

}  // namespace reel::nn
