#include <reel/core/ops/creation.h>
#include <reel/io/internal/onnx/use.h>
#include <reel/io/onnx.h>

#include "tests/fuzz/graphs.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/trees.h"
#include "tests/onnx/wire.h"

namespace reel::test::fuzz {
namespace {

using io::onnx::Attribute;
using io::onnx::Integers;
using io::onnx::Names;
using io::onnx::Node;
using namespace std::string_literals;

bool run(const Bytes& input) {
  graph::Graph graph;
  if (!succeeds([&] { graph = io::load_onnx(file_of(input)); })) return false;
  exercise(graph);
  return true;
}

// Floats are named by their sizes, and integers by their values.
TensorDict operands() {
  TensorDict all;
  for (const std::string name : {"2", "12", "23", "32", "232", "122", "132", "162", "182", "16", "1244", "2222"}) {
    Shape shape;
    for (const char size : name) shape.push_back(size - '0');
    all.set("f" + name, sample_tensor(shape, float32));
  }
  all.set("f", sample_tensor({}, float32));
  for (const std::int64_t value : {0, 1, 4}) all.set(message("i", value), tensor(value));
  for (const Integers& list : {Integers{0}, {1}, {-1}, {1, 2}, {2, 3}, {1, 2, 2}, {0, 1, -1, 2}})
    all.set(to_string(Ints(list)), tensor(list));
  all.set("places", sample_tensor({2, 3}, int64));
  return all;
}

Attribute number(const char* name, std::int64_t value) { return {name, value}; }
Attribute list(const char* name, const Integers& values) { return {name, values}; }

// What the exporter never writes. The last node's outputs are the model's.
std::vector<std::vector<Node>> forms() {
  const Attribute window = list("kernel_shape", {2, 3});
  const Attribute strides = list("strides", {2, 1});
  const Attribute pads = list("pads", {0, 1, 1, 0});
  const Attribute same = {"auto_pad", "SAME_LOWER"s};
  const Names y = {"y"};
  return {
      {{"Conv", {"f1244", "f2222", "f2"}, y, {strides, pads, list("dilations", {1, 2}), number("group", 1)}}},
      {{"ConvTranspose", {"f1244", "f2222"}, y, {strides, same, list("output_padding", {1, 0})}}},
      {{"ConvTranspose", {"f122", "f232"}, y, {list("output_shape", {3})}}},
      {{"MaxPool", {"f1244"}, {"y", "z"}, {window, strides, pads, number("ceil_mode", 1), number("storage_order", 1)}}},
      {{"AveragePool", {"f1244"}, y, {window, same, number("count_include_pad", 1)}}},
      {{"RNN",
        {"f232", "f122", "f122", "", "[1, 2, 2]"},
        {"y", "z"},
        {{"clip", 1.0F}, {"activations", Names{"Relu"}}}}},
      {{"GRU", {"f232", "f162", "f162"}, y, {number("layout", 1), number("linear_before_reset", 1)}}},
      {{"LSTM", {"f232", "f182", "f182", "", "", "f132", "f132", "f16"}, {"y", "z", "c"}, {{"direction", "reverse"s}}}},
      {{"BatchNormalization", {"f1244", "f2", "f2", "f2", "f2"}, {"y", "z", "c"}, {number("training_mode", 1)}}},
      {{"GroupNormalization", {"f1244", "f2", "f2"}, y, {number("num_groups", 2)}}},
      {{"InstanceNormalization", {"f1244", "f2", "f2"}, y, {{"epsilon", 0.1F}}}},
      {{"LayerNormalization", {"f32", "f12", "f2"}, {"y", "z", "c"}, {number("axis", 1)}}},
      {{"RMSNormalization", {"f32", "f2"}, y}},
      {{"GatherElements", {"f23", "places"}, y, {number("axis", 1)}}},
      {{"ReduceMean", {"f23", "[-1]"}, y, {number("keepdims", 0)}}},
      {{"Gemm", {"f23", "f23", "f2"}, y, {number("transB", 1), {"alpha", 2.0F}, {"beta", 0.5F}}}},
      {{"Einsum", {"f23", "f32"}, y, {{"equation", "...j,jk->...k"s}}}},
      {{"Pad", {"f23", "[0, 1, -1, 2]"}, y, {{"mode", "reflect"s}}}},
      {{"Pad", {"f23", "[1, 2]", "f", "[-1]"}, y}},
      {{"Slice", {"f23", "[-1]", "[0]", "[0]", "[-1]"}, y}},
      {{"Split", {"f23", "[1, 2]"}, {"y", "z"}, {number("axis", 1)}}},
      {{"Split", {"f32"}, {"y", "z"}, {number("num_outputs", 2)}}},
      {{"Tile", {"f23", "[1, 2]"}, y}},
      {{"Trilu", {"f23", "i1"}, y, {number("upper", 0)}}},
      {{"TopK", {"f23", "[1]"}, {"y", "z"}, {number("largest", 0)}}},
      {{"CumSum", {"f23", "i0"}, y, {number("exclusive", 1), number("reverse", 1)}}},
      {{"ArgMin", {"f23"}, y, {number("select_last_index", 1), number("keepdims", 0)}}},
      {{"ScatterElements", {"f23", "places", "f23"}, y, {{"reduction", "max"s}}}},
      {{"Dropout", {"f23", "f", "i0"}, {"y", "z"}}},
      {{"Range", {"f", "f", "f"}, y}},
      {{"Size", {"f23"}, {"n"}}, {"Range", {"i0", "n", "i4"}, y}},
      {{"Constant", {}, {"s"}, {list("value_ints", {2, 3})}}, {"ConstantOfShape", {"s"}, y}},
      {{"Shape", {"f23"}, {"s"}, {number("end", 1)}},
       {"Mul", {"s", "[1]"}, {"t"}},
       {"Concat", {"[-1]", "t"}, {"u"}, {number("axis", 0)}},
       {"Reshape", {"f23", "u"}, y}},
  };
}

// The first node's first operand is an input, with a symbolic size or without, or else a constant like the others.
void add_seeds(const std::vector<Node>& nodes, std::vector<Bytes>& seeds, int variants) {
  static const TensorDict kKnown = operands();
  for (int variant = 0; variant < variants; ++variant) {
    io::onnx::Model model{.opset = 23, .nodes = nodes, .inputs = {}, .outputs = {}, .initializers = {}};
    for (const Node& node : nodes) {
      for (const std::string& name : node.inputs) {
        if (!kKnown.contains(name) || (!model.inputs.empty() && model.inputs[0].name == name)) continue;
        const Tensor& operand = kKnown.at(name);
        if (variant == 1 || &name != nodes[0].inputs.data()) {
          model.initializers.set(name, operand);
          continue;
        }
        auto& sizes = model.inputs.emplace_back(io::onnx::Declaration{name, operand.dtype(), {}}).shape;
        for (const std::int64_t size : operand.shape())
          sizes.push_back(variant == 2 && sizes.empty() ? io::onnx::Size{.name = "n"} : io::onnx::Size{size});
      }
    }
    // A second graph is merged into the first, which lets the outputs go without types.
    Bytes outputs;
    for (const std::string& name : nodes.back().outputs) outputs += field(12, field(1, name));
    const Bytes bytes = saved_by([&](const std::string& path) { write_model(path, model, false); }) + field(7, outputs);
    if (succeeds([&] { io::load_onnx(file_of(bytes)); })) seeds.push_back(bytes);
  }
}

std::vector<Bytes> seeds() {
  const Bytes floats = field(1, 2) + field(2, 1);
  const auto entry = [](const Bytes& key, const Bytes& value) { return field(13, field(1, key) + field(2, value)); };
  std::vector<Bytes> all = {model_of_tensor(floats + field(4, "12345678")),
                            model_of_tensor(field(1, 2) + field(2, 10) + field(5, "12")),
                            model_of_tensor(floats + field(14, 1) + entry("location", "input") + entry("offset", "4") +
                                            entry("length", "8"))};
  for (const std::vector<Node>& nodes : forms()) add_seeds(nodes, all, 3);
  for (const auto family : {io::onnx::arithmetic_rules, io::onnx::shaping_rules, io::onnx::window_rules}) {
    for (const io::onnx::Rule& rule : family())
      add_seeds({{std::string(rule.op), Names(rule.least_inputs, "f122"), {"y"}}}, all, 1);
  }
  const std::vector<graph::Graph> graphs = sample_graphs();
  for (std::size_t i = 0; i < graphs.size(); i += 3) {
    Bytes bytes;
    succeeds([&] { bytes = saved_by([&](const std::string& path) { io::save_onnx(path, graphs[i]); }); });
    if (!bytes.empty() && bytes.size() < 1000) all.push_back(bytes);
  }
  return all;
}

}  // namespace

Target onnx_target() {
  return {"onnx",
          run,
          seeds,
          {"edge", "wrap", "constant", "add", "mul", "VALID", "SAME_UPPER", "bidirectional", "Sigmoid", "...", "../"},
          mutate_onnx};
}

}  // namespace reel::test::fuzz
