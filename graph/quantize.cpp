#include <reel/graph/quantize.h>

#include <reel/core/internal/blocks.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/recording.h>
#include <reel/core/internal/selection.h>
#include <reel/graph/internal/builder.h>

#include <algorithm>

namespace reel::graph {
namespace detail {
namespace {

using reel::detail::BlockFormat;

// The encoding for rows of this length, or none if it would not make them smaller.
std::optional<Quantization> fitted(Quantization wanted, std::int64_t columns, DType dtype) {
  const BlockFormat* const asked = &reel::detail::block_format("quantize", static_cast<int>(wanted));
  const BlockFormat* best = asked;
  for (const BlockFormat* finer = reel::detail::kBlockFormats.data(); finer != asked && best == asked; ++finer) {
    if (finer->row_bytes(columns) < asked->row_bytes(columns)) best = finer;
  }
  if (best->row_bytes(columns) >= columns * static_cast<std::int64_t>(size_of(dtype))) return std::nullopt;
  return best->encoding;
}

// Builds the graph anew. Constants and their views are added only when an op needs them, so that a weight which is
// replaced is never copied.
class Quantizer {
 public:
  Quantizer(const Definition& source, Quantization encoding, const QuantizeOptions& options)
      : source_(source),
        program_(source.program),
        encoding_(encoding),
        options_(options),
        values_(program_.values.size()) {}

  Graph run() {
    for (std::size_t i = 0; i < source_.inputs.size(); ++i)
      values_[program_.arguments[i]].traced = graph_.builder().input(source_.inputs[i]);
    const std::vector<bool> is_overwritten = overwritten_buffers();
    for (const Node& node : program_.nodes) {
      if (rearranges_constant(node) && !is_overwritten[program_.values[node.outputs[0]].buffer]) {
        values_[node.outputs[0]].arranged_by = &node;
      } else if (const Tensor result = with_packed_weight(node); result.defined()) {
        values_[node.outputs[0]].traced = result;
      } else {
        repeat(node);
      }
    }
    for (std::size_t i = 0; i < source_.outputs.size(); ++i)
      graph_.output(source_.outputs[i].name, traced(program_.results[i]));
    return std::move(graph_);
  }

 private:
  struct Known {
    Tensor traced = {};
    bool is_computed = false;
    const Node* arranged_by = nullptr;  // of a view or a copy of a constant
    Tensor real = {};                   // the values of such a one
  };
  struct Weight {
    Tensor original;
    std::optional<QuantizedTensor> packed;
  };

  std::vector<bool> overwritten_buffers() const {
    std::vector<bool> is_overwritten(program_.buffers.size());
    for (const Node& node : program_.nodes) {
      if (node.is_pure()) continue;
      for (const int buffer : program_.writes(node)) is_overwritten[buffer] = true;
    }
    return is_overwritten;
  }

  // Views with a symbolic size also lie on a constant's buffer, but no stored tensor has their values.
  bool is_constant(int value) const {
    const bool is_stored = program_.buffer_of(value).role == Role::constant && !values_[value].is_computed;
    return is_stored || values_[value].arranged_by != nullptr;
  }

  bool rearranges_constant(const Node& node) const {
    return node.is_pure() && (node.op->view != nullptr || node.is("copy")) && is_constant(node.inputs[0]) &&
           std::ranges::none_of(node.attrs.list(), reel::detail::is_symbolic);
  }

  Tensor real(int value) {
    Known& known = values_[value];
    if (known.arranged_by == nullptr) return program_.buffer_of(value).memory;
    if (known.real.defined()) return known.real;
    const Node& node = *known.arranged_by;
    const Tensor from = real(node.inputs[0]);
    if (node.is("copy")) return known.real = from.to(node.attrs[0].dtype());
    if (node.is("reshape")) return known.real = from.reshape(node.attrs[0].shape());
    return known.real = apply(*node.op, {from}, node.attrs.list());
  }

  const std::string& name_of(int value) const {
    while (values_[value].arranged_by != nullptr) value = values_[value].arranged_by->inputs[0];
    return program_.buffer_of(value).name;
  }

  Tensor traced(int value) {
    if (value == kAbsent) return {};
    Known& known = values_[value];
    if (known.traced.defined()) return known.traced;
    const Buffer& buffer = program_.buffer_of(value);
    if (known.arranged_by != nullptr) {
      const Node& node = *known.arranged_by;
      known.traced = apply(*node.op, {traced(node.inputs[0]).to(Device(DeviceType::meta))}, node.attrs.list());
    } else if (buffer.role == Role::size) {
      known.traced = reel::detail::traced_size(buffer.size, program_.values[value].dtype);
    } else if (buffer.role == Role::generator) {
      known.traced = reel::detail::traced_generator();
    } else {
      known.traced =
          buffer.memory.impl().is_number ? buffer.memory : graph_.builder().constant(buffer.memory, buffer.name);
    }
    return known.traced;
  }

  void repeat(const Node& node) {
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const int value : node.inputs) inputs.push_back(traced(value));
    if (node.into) {
      apply_into(traced(node.outputs[0]), *node.op, reel::detail::refs(inputs), node.attrs.list());
      return;
    }
    const Outputs outputs = apply_all(*node.op, reel::detail::refs(inputs), node.attrs.list());
    for (int i = 0; i < outputs.size(); ++i) values_[node.outputs[i]] = {.traced = outputs[i], .is_computed = true};
  }

  // An input of the node, packed with a row for each position along its first axis, if it is a weight of this rank.
  // Tied weights are packed once.
  std::optional<QuantizedTensor> packed(const Node& node, int input, int rank, bool transposed = false) {
    const int value = node.inputs[input];
    const Value& type = program_.values[value];
    if (!is_constant(value) || !is_floating(type.dtype) || type.shape.size() != rank ||
        std::int64_t{numel(type.shape)} < std::max<std::int64_t>(options_.min_elements, 1)) {
      return std::nullopt;
    }
    const Tensor weight = transposed ? real(value).transpose() : real(value);
    const auto twin = std::ranges::find_if(weights_, [&](const Weight& other) {
      return other.original.impl().storage == weight.impl().storage &&
             value_of(other.original, 0) == value_of(weight, 0);
    });
    if (twin != weights_.end()) return twin->packed;
    return weights_.emplace_back(Weight{weight, pack(weight, name_of(value))}).packed;
  }

  std::optional<QuantizedTensor> pack(const Tensor& weight, const std::string& name) {
    const Shape rows = {weight.size(0), weight.numel() / weight.size(0)};
    std::optional<Quantization> encoding = options_.choose ? options_.choose(name, rows) : encoding_;
    if (encoding) encoding = fitted(*encoding, rows[1], weight.dtype());
    if (!encoding) return std::nullopt;
    try {
      QuantizedTensor result = reel::quantize(weight.reshape(rows), *encoding);
      result.blocks = graph_.builder().constant(std::move(result.blocks), name);
      return result;
    } catch (ValueError& error) {
      error.add_context(message("in the weight ", name, name.empty() ? "" : " ", weight.shape()));
      throw;
    }
  }

  // The node's result, or nothing if it has no weight to pack.
  Tensor with_packed_weight(const Node& node) {
    if (!node.is_pure()) return {};
    const auto input = [&](int i) { return traced(node.inputs[i]); };
    const DType dtype = program_.values[node.outputs[0]].dtype;
    if (node.is("linear")) {
      const auto activation = static_cast<Activation>(node.attrs[0].integer());
      if (const auto weight = packed(node, 1, 2)) return qmatmul(input(0), *weight, input(2), activation);
    } else if (node.is("matmul")) {
      if (const auto weight = packed(node, 1, 2, true)) return qmatmul(input(0), *weight);
      if (const auto weight = packed(node, 0, 2)) return qmatmul(input(1).transpose(), *weight).transpose();
    } else if (node.is("take") && node.inputs.size() == 2) {
      // A table with infinities is a mask, and no embedding.
      if (is_constant(node.inputs[0]) && !all(isfinite(real(node.inputs[0]))).item<bool>()) return {};
      if (auto table = packed(node, 0, 2)) {
        table->blocks = reel::detail::take(table->blocks, {input(1)});
        return dequantize(*table).to(dtype);
      }
    } else if (node.is("conv2d") || node.is("conv2d_input_gradient")) {
      if (const auto weight = packed(node, 1, 4)) {
        std::vector<Tensor> inputs = {input(0),
                                      dequantize(*weight).to(dtype).reshape(program_.values[node.inputs[1]].shape)};
        if (node.is("conv2d")) inputs.push_back(input(2));
        return apply(*node.op, reel::detail::refs(inputs), node.attrs.list());
      }
    }
    return {};
  }

  const Definition& source_;
  const Program& program_;
  Quantization encoding_;
  const QuantizeOptions& options_;
  Graph graph_;
  std::vector<Known> values_;
  std::vector<Weight> weights_;
};

}  // namespace
}  // namespace detail

Graph quantize(const Graph& graph, Quantization encoding, const QuantizeOptions& options) {
  const NoGrad no_grad;
  const reel::detail::Unobserved unobserved;
  const detail::Definition source = graph.builder().definition();
  if (!source.deferred.empty()) {
    fail<ValueError>("quantize: the output '", source.deferred[0].outputs[0],
                     "' is deferred to a C++ function, whose weights cannot be reached");
  }
  return detail::Quantizer(source, encoding, options).run();
}

std::int64_t constant_bytes(const Graph& graph) {
  const detail::Definition definition = graph.builder().definition();
  std::int64_t bytes = 0;
  for (const detail::Buffer& buffer : definition.program.buffers) {
    if (buffer.role == detail::Role::constant)
      bytes += buffer.memory.numel() * static_cast<std::int64_t>(size_of(buffer.memory.dtype()));
  }
  return bytes;
}

}  // namespace reel::graph
