// What can be moved into a matrix product or a convolution.
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>
#include <reel/graph/internal/passes/passes.h>

#include <algorithm>
#include <iterator>
#include <optional>

namespace reel::graph::detail {
namespace {

constexpr int kWeight = 1;
constexpr int kBias = 2;

bool is_constant(const Program& program, int value) { return program.buffer_of(value).role == Role::constant; }

// Whether a kernel takes the node's inputs as they lie.
bool can_run(const Program& program, const Node& node) {
  const Kernel& kernel = node.kernel();
  for (std::size_t i = 0; i < std::min(node.inputs.size(), std::size(kernel.layouts)); ++i) {
    if (node.inputs[i] != kAbsent && !has_layout(program.tensor_of(node.inputs[i]), kernel.layouts[i])) return false;
  }
  return kernel.run != nullptr;
}

// The node as `linear` or `conv2d`, which take a weight, a bias and, as their last attribute, an activation. Both put
// the output's channels innermost.
std::optional<Node> as_layer(Program& program, const Node& node) {
  if (!node.is_pure() || program.values[node.outputs[0]].dtype < float32) return std::nullopt;
  if (node.is("linear") || node.is("conv2d")) return node;
  if (!node.is("matmul") || program.values[node.outputs[0]].shape.size() != 2) return std::nullopt;
  Value weight = program.values[node.inputs[1]];
  std::swap(weight.shape[0], weight.shape[1]);
  std::swap(weight.strides[0], weight.strides[1]);
  return Node{.op = &reel::detail::op<"linear">(),
              .attrs = {0},
              .inputs = {node.inputs[0], program.add(weight), kAbsent},
              .outputs = node.outputs,
              .device = node.device};
}

class ProductFuser {
 public:
  ProductFuser(Program& program, ConstantPool& pool) : program_(program), pool_(pool), usage_(program) {}

  // A fused node takes its consumer's place, where it is met again.
  void run() {
    for (int i = 0; i < std::ssize(program_.nodes); ++i) {
      std::optional<Node> layer = as_layer(program_, program_.nodes[i]);
      const int next = layer ? sole_consumer(*layer, i) : -1;
      if (next < 0 || !absorb(*layer, program_.nodes[next]) || !can_run(program_, *layer)) continue;
      Value output = program_.values[layer->outputs[0]];
      output.buffer = program_.values[program_.nodes[next].outputs[0]].buffer;
      layer->outputs = {program_.add(output)};
      program_.nodes[next] = std::move(*layer);
      program_.nodes[i].op = nullptr;
    }
    sweep(program_);
  }

 private:
  // The one node that reads the layer's output, if the layer could run in its place.
  int sole_consumer(const Node& layer, int position) const {
    const int buffer = program_.values[layer.outputs[0]].buffer;
    if (layer.attrs.list().end()[-1].flag() || program_.buffers[buffer].role != Role::temporary ||
        usage_.writers[buffer].size() != 1 || usage_.readers[buffer].size() != 1) {
      return -1;
    }
    const int next = usage_.readers[buffer][0];
    const Node& consumer = program_.nodes[next];
    const auto changes = [&](int read) { return usage_.is_written_between(read, position, next); };
    // Another layer may have taken the place of an op that read both.
    const bool fits = consumer.is_pure() && consumer.op->pointwise && consumer.device == layer.device &&
                      std::ranges::count(program_.reads(consumer), buffer) == 1;
    return fits && std::ranges::none_of(program_.reads(layer), changes) ? next : -1;
  }

  bool absorb(Node& layer, const Node& consumer) {
    const bool is_arithmetic = consumer.is("add") || consumer.is("sub") || consumer.is("mul") || consumer.is("div");
    if (!is_arithmetic && !consumer.is("relu")) return false;
    const Value product = program_.values[layer.outputs[0]];
    const int side = program_.values[consumer.inputs[0]].buffer == product.buffer ? 0 : 1;
    const Tensor seen = program_.tensor_of(consumer.inputs[side]);
    const Tensor result = program_.tensor_of(consumer.outputs[0]);
    const bool in_step = seen.impl().dense && seen.numel() == numel(product.shape) && result.dtype() == product.dtype &&
                         result.shape() == seen.shape() && reel::detail::same_strides(result.impl(), seen.impl());
    if (!in_step) return false;
    if (!is_arithmetic) {
      std::vector<Attr> attrs(layer.attrs.list().begin(), layer.attrs.list().end());
      attrs.at(attrs.size() - 1) = static_cast<int>(Activation::relu);
      layer.attrs = Attrs(attrs);
      return true;
    }
    if (side == 1 && (consumer.is("sub") || consumer.is("div"))) return false;
    const int term = per_channel(consumer.inputs[1 - side], seen, product);
    if (term == kAbsent) return false;
    if (consumer.is("add") && layer.inputs[kBias] == kAbsent && program_.values[term].strides[0] == 1 &&
        program_.buffer_of(term).device == layer.device) {
      layer.inputs[kBias] = term;
      return true;
    }
    return program_.may_round_anew && fold(layer, *consumer.op, term);
  }

  // An operand as a vector with one element for each channel, if it varies along nothing else.
  int per_channel(int operand, const Tensor& seen, const Value& product) {
    const Value whole = program_.values[operand];
    Value vector = whole;
    vector.is_number = false;
    vector.shape = {product.shape[1]};
    vector.strides = {product.shape[1] == 1 ? 1 : 0};
    if (whole.dtype != product.dtype) return kAbsent;
    for (int axis = -1; axis >= -whole.shape.size(); --axis) {
      if (whole.shape[axis] == 1 || whole.strides[axis] == 0) continue;
      if (seen.strides()[axis] != 1 || seen.shape()[axis] != product.shape[1]) return kAbsent;
      vector.strides = {whole.strides[axis]};
    }
    return program_.add(vector);
  }

  // (x W + b) op c, as new constants for W and b.
  bool fold(Node& layer, const Op& op, int term) {
    const int weight = layer.inputs[kWeight];
    const int bias = layer.inputs[kBias];
    if (!is_constant(program_, term) || !is_constant(program_, weight) ||
        (bias != kAbsent && !is_constant(program_, bias)))
      return false;
    const std::vector<Buffer> folded = pool_.get(Key().add('f').add(&op), program_, {weight, bias, term}, [&] {
      const Tensor c = program_.tensor_of(term).to(layer.device);
      Tensor w = program_.tensor_of(weight);
      if (op.name == "mul" || op.name == "div") {
        Shape column = w.shape();
        std::fill(column.begin() + 1, column.end(), 1);
        w = with_layout(apply(op, {w, c.reshape(column)}), layer.kernel().layouts[kWeight]);
      }
      const Tensor b = apply(op, {bias != kAbsent ? program_.tensor_of(bias) : zeros_like(c), c}).contiguous();
      // An infinite scale would make NaN of the zeros among the weights.
      const bool is_finite = (all(isfinite(w)) & all(isfinite(b))).item<bool>();
      return is_finite ? std::vector{w, b} : std::vector<Tensor>{};
    });
    if (folded.empty()) return false;
    layer.inputs[kWeight] = program_.add_constant(folded[0]);
    layer.inputs[kBias] = program_.add_constant(folded[1]);
    return true;
  }

  Program& program_;
  ConstantPool& pool_;
  Usage usage_;
};

}  // namespace

void fuse_into_products(Program& program, ConstantPool& pool) { ProductFuser(program, pool).run(); }

// A convolution's kernel asks for its layout, so that copy has been folded already.
void pack_weights(Program& program, ConstantPool& pool) {
  if (!program.may_round_anew) return;
  for (Node& node : program.nodes) {
    std::optional<Node> layer = as_layer(program, node);
    if (!layer || !layer->is("linear") || !node.device.is_cpu() || !is_constant(program, layer->inputs[kWeight]))
      continue;
    // Outputs side by side fill the vectors; with only a few of them, dot products along the inputs do.
    const Tensor weight = program.tensor_of(layer->inputs[kWeight]);
    const Layout layout =
        weight.size(0) >= 16 || weight.size(0) >= weight.size(1) ? Layout::filters_last : Layout::contiguous;
    if (has_layout(weight, layout)) continue;
    const std::vector<Buffer> packed = pool.get(Key().add('p'), program, {layer->inputs[kWeight]},
                                                [&] { return std::vector{with_layout(weight, layout)}; });
    layer->inputs[kWeight] = program.add_constant(packed[0]);
    node = std::move(*layer);
  }
}

}  // namespace reel::graph::detail
