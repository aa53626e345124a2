// The ops other than pointwise ones that ONNX has a counterpart of.
#include <reel/core/internal/builtin.h>
#include <reel/io/internal/onnx/gates.h>
#include <reel/io/internal/onnx/lowering.h>

#include <algorithm>
#include <bit>
#include <map>

namespace reel::io::onnx {
namespace {

using reel::detail::Cell;

// The op on all of its inputs, in the dtype of its result or a wider one.
std::string computed(const Site& s, const char* op, Attributes attributes = {}, const Names& more = {}) {
  const DType dtype = arithmetic_type(s.results[0].dtype);
  Names inputs;
  for (int i = 0; i < std::ssize(s.inputs); ++i) inputs.push_back(s.input(i, dtype));
  inputs.insert(inputs.end(), more.begin(), more.end());
  return s.result(s.out.add(op, inputs, std::move(attributes)), dtype);
}

Names reshaped(const Site& s) {
  const Operand& x = s.inputs[0];
  const Shape& shape = s.results[0].shape;
  if (shape == x.shape) return {x.name};
  const std::string name = s.out.reshape(x.name, shape);
  if (s.out.factors.contains(x.name) && !shape.empty() && shape[-1] == x.shape[-1])
    s.out.factors[name] = s.out.factors[x.name];
  return {name};
}

Names permuted(const Site& s) {
  Integers axes;
  for (const std::int64_t axis : s.attrs[0].ints()) axes.push_back(axis < 0 ? axis + s.inputs[0].shape.size() : axis);
  if (std::ranges::is_sorted(axes)) return {s.inputs[0].name};
  return {s.out.add("Transpose", {s.inputs[0].name}, {{"perm", axes}})};
}

Names sliced(const Site& s) {
  Emitter& out = s.out;
  const std::int64_t axis = s.attrs[0].integer();
  const Dim size = s.inputs[0].shape[axis];
  const Dim count = s.attrs[2].dim();
  const Dim start = count == 0 ? Dim(0) : s.attrs[1].dim();
  const std::int64_t step = count == 0 ? 1 : s.attrs[3].integer();
  const Dim end = start + count * step;
  const auto bound = [&](Dim position, bool from_end) {
    const Dim back = position - size;
    if (size.is_symbolic() && back == 0) return out.integers({INT64_MAX});
    return out.sizes({from_end || (size.is_symbolic() && !back.is_symbolic() && back < 0) ? back : position});
  };
  // A backward slice may end before element 0, which only a position from the end can say.
  const bool runs_out = step < 0 && !end.is_symbolic() && end < 0;
  return {out.add("Slice",
                  {s.inputs[0].name, bound(start, false), runs_out ? out.integers({INT64_MIN}) : bound(end, step < 0),
                   out.integers({axis}), step == 1 ? "" : out.integers({step})})};
}

Names joined(const Site& s) {
  Names parts;
  for (int i = 0; i < std::ssize(s.inputs); ++i) parts.push_back(s.input(i, s.results[0].dtype));
  return {parts.size() == 1 ? parts[0] : s.out.add("Concat", parts, {{"axis", s.attrs[0].integer()}})};
}

Names counted(const Site& s) {
  const Dim start = s.attrs[3].dim();
  const Dim step = s.attrs[4].dim();
  const Dim stop = start + s.results[0].shape[0] * step;
  return {s.result(s.out.add("Range", {s.out.size(start), s.out.size(stop), s.out.size(step)}), int64)};
}

Names taken(const Site& s) {
  if (s.inputs.size() != 2) return {};
  return {s.out.add("Gather", {s.inputs[0].name, s.inputs[1].name})};
}

Names put(const Site& s) {
  if (s.inputs.size() != 3 || s.inputs[2].shape.size() != 1) return {};
  const Operand& values = s.inputs[1];
  Shape column = s.inputs[2].shape;
  while (column.size() < values.shape.size()) column.push_back(1);
  std::string places = s.inputs[2].name;
  if (column.size() > 1) places = s.out.expand(s.out.reshape(places, column), values.shape);
  if (!s.attrs[0].flag()) return {s.out.add("ScatterElements", {s.inputs[0].name, places, values.name})};
  const DType dtype = arithmetic_type(values.dtype);
  const Names inputs = {s.input(0, dtype), places, s.input(1, dtype)};
  return {s.result(s.out.add("ScatterElements", inputs, {{"reduction", "add"}}), dtype)};
}

Names reduced(const Site& s, const char* op) {
  Integers axes;
  for (int axis = 0; axis < s.inputs[0].shape.size(); ++axis) {
    if ((s.attrs[0].integer() & bit(axis)) != 0) axes.push_back(axis);
  }
  if (axes.empty()) return {s.input(0, s.results[0].dtype)};
  return {computed(s, op, {{"keepdims", s.attrs[1].integer()}}, {s.out.integers(axes)})};
}

Names found(const Site& s, const char* op) {
  const auto axes = static_cast<std::uint32_t>(s.attrs[0].integer());
  if (!std::has_single_bit(axes)) return {};
  return {s.out.add(op, {s.input(0, arithmetic_type(s.inputs[0].dtype))},
                    {{"axis", std::countr_zero(axes)}, {"keepdims", s.attrs[1].integer()}})};
}

Names ordered(const Site& s) {
  const Names inputs = {s.input(0, arithmetic_type(s.inputs[0].dtype)), s.out.sizes({s.attrs[0].dim()})};
  return {s.out.add_several("TopK", inputs, {{"largest", s.attrs[1].integer()}}, 2)[1]};
}

std::string activated(const Site& s, const std::string& y, const Attr& activation) {
  if (!activation.flag()) return y;
  const Operand linear_part{y, s.results[0].shape, s.results[0].dtype};
  return traced(s.out, {linear_part}, [](const Tensors& x) { return relu(x[0]); })[0].name;
}

Names dense(const Site& s) {
  const std::string y = computed(s, "Gemm", {{"transB", 1}});
  s.out.factors[y] = s.inputs;
  return {activated(s, y, s.attrs[0])};
}

Integers pair(const Attr& attr) { return {attr.ints()[0], attr.ints()[-1]}; }

Attributes window(const Integers& size, const Attr& stride, const Attr& padding) {
  const Integers half = pair(padding);
  return {{"kernel_shape", size}, {"strides", pair(stride)}, {"pads", Integers{half[0], half[1], half[0], half[1]}}};
}

Attributes convolution_window(const Site& s) {
  Attributes attributes = window({s.inputs[1].shape[2], s.inputs[1].shape[3]}, s.attrs[0], s.attrs[1]);
  attributes.push_back({"dilations", pair(s.attrs[2])});
  attributes.push_back({"group", s.attrs[3].integer()});
  return attributes;
}

Names convolved(const Site& s) { return {activated(s, computed(s, "Conv", convolution_window(s)), s.attrs[4])}; }

Names deconvolved(const Site& s) {
  Attributes attributes = convolution_window(s);
  Integers extra;
  for (const int i : {0, 1}) {
    const Dim reach =
        (s.inputs[0].shape[2 + i] - 1) * pair(s.attrs[0])[i] + (s.inputs[1].shape[2 + i] - 1) * pair(s.attrs[2])[i] + 1;
    extra.push_back(s.results[0].shape[2 + i] + 2 * pair(s.attrs[1])[i] - reach);
  }
  attributes.push_back({"output_padding", extra});
  return {computed(s, "ConvTranspose", attributes)};
}

Names mean_pooled(const Site& s) {
  Attributes attributes = window(pair(s.attrs[0]), s.attrs[1], s.attrs[2]);
  attributes.push_back({"count_include_pad", 1});
  return {computed(s, "AveragePool", attributes)};
}

// The cells have a node of their own, which is dropped unless a gradient needs it.
Names max_pooled(const Site& s) {
  const Operand& x = s.inputs[0];
  const Attributes attributes = window(pair(s.attrs[0]), s.attrs[1], s.attrs[2]);
  const std::string in_batch = s.out.add_several("MaxPool", {s.input(0, arithmetic_type(x.dtype))}, attributes, 2)[1];
  const std::string in_image = s.out.add("Mod", {in_batch, s.out.size(x.shape[2] * x.shape[3])});
  return {computed(s, "MaxPool", attributes), s.out.cast({.name = in_image, .dtype = int64}, int32)};
}

// LayerNormalization computes in float32, and needs a weight.
Names row_normalized(const Site& s) {
  if (!s.attrs[0].flag() || s.inputs[0].dtype != float32 || !s.inputs[1].defined()) return {};
  return {computed(s, "LayerNormalization", {{"epsilon", static_cast<float>(s.attrs[1].real())}})};
}

// W, R and B, from the weights and biases of the input and of the hidden state.
Operands recurrent_weights(Emitter& out, Cell cell, DType dtype, const Operands& given) {
  const auto arrange = [&](const Tensors& t) -> Outputs {
    const Dim units = t[1].shape()[1];
    const auto reordered = [&](const Tensor& gates) {
      if (!gates.defined()) return zeros({1, t[1].shape()[0]}, {.dtype = dtype, .device = t[1].device()});
      Tensors blocks(gate_blocks(cell));
      int gate = 0;
      for (const int place : gate_places(cell)) blocks[place] = gates.narrow(0, gate++ * units, units);
      return cat(blocks).to(dtype).unsqueeze(0);
    };
    return {reordered(t[0]), reordered(t[1]), cat({reordered(t[2]), reordered(t[3])}, 1)};
  };
  Tensors constants;
  for (const Operand& each : given) {
    if (each.defined() && !each.constant.defined()) return traced(out, given, arrange);
    constants.push_back(each.defined() ? each.constant.to(Device()) : Tensor());
  }
  Operands weights;
  for (const Tensor& arranged : arrange(constants)) weights.push_back(out.constant(arranged));
  return weights;
}

// reel's op takes an input that has been through its weight already, so this looks for that product.
Names recurrent(const Site& s) {
  if ((s.used & bit(2)) != 0) return {};  // a gradient reads the saved values, which only the decomposition gives
  Emitter& out = s.out;
  const auto cell = static_cast<Cell>(s.attrs[0].integer());
  const Operand& projected = s.inputs[0];
  const Operand& state = s.inputs[3];
  const Operand& lengths = s.inputs[4];
  const Dim samples = projected.shape[0];
  const Dim steps = projected.shape[1];
  const Dim units = s.inputs[1].shape[1];
  const DType dtype = reel::detail::widened(projected.dtype);
  const Operands factors = out.factors.contains(projected.name)
                               ? out.factors[projected.name]
                               : Operands{projected, out.constant(eye(std::int64_t{projected.shape[2]})), {}};
  const Operands weights = recurrent_weights(out, cell, dtype, {factors[1], s.inputs[1], factors[2], s.inputs[2]});
  const Operands starts = traced(out, {factors[0], state}, [&](const Tensors& t) -> Outputs {
    const Tensor first = t[1].to(dtype).unsqueeze(0);
    return {t[0].to(dtype).reshape({samples, steps, t[0].shape()[-1]}).transpose(0, 1),
            cell == Cell::lstm ? first.narrow(2, 0, units) : first, first.narrow(2, 0 - units, units)};
  });

  Attributes attributes = {{"hidden_size", std::int64_t{units}}};
  if (s.attrs[1].flag()) attributes.push_back({"direction", "reverse"});
  if (cell == Cell::gru) attributes.push_back({"linear_before_reset", 1});
  if (cell == Cell::relu) attributes.push_back({"activations", Names{"Relu"}});
  constexpr const char* kOps[] = {"RNN", "RNN", "GRU", "LSTM"};
  const Names y = out.add_several(kOps[static_cast<int>(cell)],
                                  {starts[0].name, weights[0].name, weights[1].name, weights[2].name,
                                   out.cast(lengths, int32), starts[1].name, cell == Cell::lstm ? starts[2].name : ""},
                                  attributes, 1 + state_blocks(cell));

  const Operands given = {{y[0], {steps, 1, samples, units}, dtype},
                          {y[1], {1, samples, units}, dtype},
                          {y.back(), {1, samples, units}, dtype},
                          state,
                          lengths};
  const Operands results = traced(out, given, [&](const Tensors& t) -> Outputs {
    const Tensor last = (cell == Cell::lstm ? cat({t[1], t[2]}, 2) : t[1]).squeeze(0).to(state.dtype);
    return {t[0].squeeze(1).transpose(0, 1).to(state.dtype),
            t[4].defined() ? where(t[4].unsqueeze(1) == 0, t[3], last) : last};
  });
  return {results[0].name, results[1].name, out.refused("what the op 'recurrence' saves cannot be exported")};
}

}  // namespace

Lowering tensor_lowering(std::string_view op) {
  using S = const Site&;
  static const auto* const table = new std::map<std::string_view, Lowering>{
      {"reshape", reshaped},
      {"permute", permuted},
      {"slice", sliced},
      {"expand", [](S s) { return Names{s.out.expand(s.inputs[0].name, s.results[0].shape)}; }},
      {"cat", joined},
      {"empty", [](S s) { return Names{s.out.expand(s.out.scalar(0, s.results[0].dtype), s.results[0].shape)}; }},
      {"arange", counted},
      {"take", taken},
      {"put", put},
      {"sum", [](S s) { return reduced(s, "ReduceSum"); }},
      {"mean", [](S s) { return reduced(s, "ReduceMean"); }},
      {"amax", [](S s) { return reduced(s, "ReduceMax"); }},
      {"amin", [](S s) { return reduced(s, "ReduceMin"); }},
      {"argmax", [](S s) { return found(s, "ArgMax"); }},
      {"argmin", [](S s) { return found(s, "ArgMin"); }},
      {"argsort", ordered},
      {"cumsum", [](S s) { return Names{computed(s, "CumSum", {}, {s.out.size(s.attrs[0].dim())})}; }},
      {"softmax", [](S s) { return Names{computed(s, "Softmax")}; }},
      {"log_softmax", [](S s) { return Names{computed(s, "LogSoftmax")}; }},
      {"matmul", [](S s) { return Names{computed(s, "MatMul")}; }},
      {"linear", dense},
      {"conv2d", convolved},
      {"conv2d_input_gradient", deconvolved},
      {"avg_pool2d", mean_pooled},
      {"max_pool2d", max_pooled},
      {"row_norm", row_normalized},
      {"recurrence", recurrent},
  };
  const auto entry = table->find(op);
  return entry != table->end() ? entry->second : nullptr;
}

}  // namespace reel::io::onnx
