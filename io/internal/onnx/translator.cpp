// ONNX has no views and no writes. So each value of a program has a current operand: a write gives the view a new one,
// and then each tensor that it is a view of. Other views of those are taken anew when they are next read.
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/trace.h>
#include <reel/graph/internal/builder.h>
#include <reel/io/internal/onnx/lowering.h>

#include <algorithm>

namespace reel::io::onnx {
namespace {

using graph::detail::kAbsent;
using graph::detail::Program;
using graph::detail::Role;
using reel::detail::refs;
using Step = graph::detail::Node;

// NOLINTBEGIN(misc-no-recursion): decompositions nest at most kDeepest deep
constexpr int kDeepest = 16;

Operands types_of(const Op& op, const Operands& inputs, Attrs attrs) {
  Tensors tensors;
  for (const Operand& input : inputs) tensors.push_back(stand_in(input));
  Operands types;
  for (const Tensor& output : apply_all(op, refs(tensors), attrs))
    types.push_back({"", output.shape(), output.dtype()});
  return types;
}

Names names_for(const Site& site) {
  for (const Lowering lowering : {pointwise_lowering(site.op.name), tensor_lowering(site.op.name)}) {
    if (lowering == nullptr) continue;
    if (Names names = lowering(site); !names.empty()) return names;
  }
  const Rewrite own = rewrite_for(site.op.name);
  const Rewrite rewrite = own != nullptr ? own : site.op.decompose;
  if (rewrite == nullptr || site.out.depth >= kDeepest) fail<ValueError>("ONNX has no such op");
  const Operands parts = traced(site.out, site.inputs,
                                [&](const Tensors& inputs) { return rewrite({site.op, refs(inputs), site.attrs}); });
  Names names;
  for (const Operand& part : parts) names.push_back(site.out.cast(part, site.results.at(names.size()).dtype));
  return names;
}

std::string refusal_of(const Op& op, const std::string& reason) {
  return message("the op '", op.name, "' cannot be exported: ", reason);
}

Operands lowered(Emitter& out, const Op& op, const Operands& inputs, Attrs attrs, Operands results,
                 std::uint32_t used = ~0U) {
  Names names;
  const int depth = out.depth;
  try {
    names = names_for({out, op, inputs, attrs, results, used});
  } catch (const Error& error) {
    out.depth = depth;
    names.assign(results.size(), out.refused(refusal_of(op, error.what())));
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    Operand& result = results[i];
    // Runtimes refuse or mishandle many ops that give nothing.
    const bool is_empty = std::ranges::count(result.shape, Dim(0)) > 0;
    result.name =
        is_empty ? out.reshape(out.constant(empty({0}, {.dtype = result.dtype})).name, result.shape) : names.at(i);
  }
  return results;
}

// `whole` with new values for the part that a view shows.
Tensor with_part(const Step& view, const Tensor& whole, const Tensor& part) {
  const Attrs attrs = view.attrs.list();
  if (view.is("reshape") || view.is("detach") || view.is("copy")) return part.reshape(whole.shape());
  if (view.is("permute")) {
    Ints back = attrs[0].ints();
    for (int axis = 0; axis < back.size(); ++axis) back[attrs[0].ints()[axis]] = axis;
    return part.permute(back);
  }
  if (view.is("slice") && attrs[3].integer() == 1) {
    const std::int64_t axis = attrs[0].integer();
    const Dim end = attrs[1].dim() + attrs[2].dim();
    Tensors pieces = {part};
    if (attrs[1].dim() != 0) pieces.insert(pieces.begin(), whole.narrow(axis, 0, attrs[1].dim()));
    if (end != whole.shape()[axis]) pieces.push_back(whole.narrow(axis, end, whole.shape()[axis] - end));
    return cat(pieces, axis);
  }
  const Tensor places = arange(numel(whole.shape()), {.device = whole.device()}).reshape(whole.shape());
  return index_put(whole.flatten(), {reel::apply(*view.op, {places}, attrs).flatten()}, part.flatten())
      .reshape(whole.shape());
}

// What can be told of strides, which decide whether `reshape` and `contiguous` copy.
enum class Order : std::uint8_t { row_major, other, unknown };

Shape without_ones(const Shape& shape) {
  Shape kept;
  for (const Dim size : shape) {
    if (size != 1) kept.push_back(size);
  }
  return kept;
}

bool only_splits_axes(const Shape& from, const Shape& to) {
  const Dim* next = to.begin();
  for (const Dim size : without_ones(from)) {
    Dim product = 1;
    while (product != size && next != to.end()) product = product * *next++;
    if (product != size) return false;
  }
  return true;
}

Order order_of_view(const Step& view, const Shape& from, const Shape& to, Order order) {
  if (view.is("detach") || (view.is("reshape") && without_ones(from) == without_ones(to))) return order;
  if (view.is("copy") && view.attrs[1].integer() == static_cast<int>(Layout::contiguous)) return Order::row_major;
  if (order != Order::row_major || view.is("copy")) return Order::unknown;
  if (view.is("reshape") || from == to) {
    if (!view.is("permute") && (!view.is("slice") || view.attrs[3].integer() == 1)) return Order::row_major;
  }
  if (view.is("permute")) {
    std::int64_t last = -1;
    for (const std::int64_t given : view.attrs[0].ints()) {
      const std::int64_t axis = given < 0 ? given + from.size() : given;
      if (from[axis] != 1 && std::exchange(last, axis) > axis) return Order::other;
    }
    return Order::row_major;
  }
  if (!view.is("slice") || view.attrs[3].integer() != 1) return Order::unknown;
  const Dim* axis = to.begin() + (view.attrs[0].integer() + to.size()) % to.size();
  return std::all_of(to.begin(), axis, [](Dim size) { return size == 1; }) ? Order::row_major : Order::other;
}

class Translator {
 public:
  Translator(Emitter& out, const Program& program)
      : out_(out), program_(program), slots_(program.values.size()), is_used_(program.values.size()) {
    for (const int value : program.results) is_used_[value] = true;
    for (const Step& step : program.nodes) {
      for (const int value : step.inputs) {
        if (value != kAbsent) is_used_[value] = true;
      }
    }
  }

  Operands run(Operands& arguments) {
    for (std::size_t i = 0; i < arguments.size(); ++i) slots_[program_.arguments[i]].operand = arguments[i];
    for (const Step& step : program_.nodes) run(step);
    for (std::size_t i = 0; i < arguments.size(); ++i) arguments[i] = read(program_.arguments[i]);
    Operands results;
    for (const int value : program_.results) results.push_back(read(value));
    return results;
  }

 private:
  struct Slot {
    Operand operand;
    Order order = Order::row_major;
    const Step* view = nullptr;
    bool may_be_copy = false;
    std::string taken_from = {};  // the operand that the view is of
    std::int64_t checked_at = 0;  // the count of writes when it was last known to be current
  };

  Operand type_of(int value) const { return {"", program_.values[value].shape, program_.values[value].dtype}; }

  Operand source(int value) {
    const graph::detail::Buffer& buffer = program_.buffer_of(value);
    if (buffer.role == Role::constant) return out_.constant(buffer.memory, buffer.name);
    Operand operand = type_of(value);
    operand.is_number = buffer.role == Role::size;
    operand.name = operand.is_number ? out_.cast({.name = out_.size(buffer.size), .dtype = int64}, operand.dtype)
                                     : out_.refused("random draws cannot be exported; trace in evaluation mode");
    return operand;
  }

  Operand undecided(int value, const Step& view) {
    Operand operand = type_of(value);
    operand.name = out_.refused(refusal_of(
        *view.op,
        "its result may be a view or a copy, as the strides decide, and a write to one side is read from the "
        "other\n  clone the result, or write before reshaping"));
    return operand;
  }

  Operand read(int value) {
    if (value == kAbsent) return {};
    if (!slots_[value].operand.defined()) slots_[value].operand = source(value);
    std::vector<int> views;
    for (int each = value; slots_[each].view != nullptr && slots_[each].checked_at != writes_;
         each = slots_[each].view->inputs[0])
      views.push_back(each);
    for (auto each = views.rbegin(); each != views.rend(); ++each) {
      Slot& slot = slots_[*each];
      const Step& view = *slot.view;
      const Operand& whole = slots_[view.inputs[0]].operand;
      slot.checked_at = writes_;
      if (std::exchange(slot.taken_from, whole.name) == whole.name) continue;
      slot.operand = slot.may_be_copy ? undecided(*each, view)
                                      : lowered(out_, *view.op, {whole}, view.attrs.list(), {type_of(*each)})[0];
    }
    return slots_[value].operand;
  }

  void write(int value, const std::string& name) {
    read(value);
    ++writes_;
    Operand part = type_of(value);
    part.name = name;
    while (true) {
      Slot& slot = slots_[value];
      slot.operand = part;
      if (slot.view == nullptr) return;
      value = slot.view->inputs[0];
      const auto put_back = [&](const Tensors& both) { return with_part(*slot.view, both[0], both[1]); };
      part = slot.may_be_copy ? undecided(value, *slot.view) : traced(out_, {slots_[value].operand, part}, put_back)[0];
      slot.taken_from = part.name;
    }
  }

  void note_view(const Step& step) {
    const Slot& whole = slots_[step.inputs[0]];
    Slot& slot = slots_[step.outputs[0]];
    slot.order = order_of_view(step, whole.operand.shape, slot.operand.shape, whole.order);
    if (step.is("copy")) {
      const bool wants_rows = slot.order == Order::row_major;
      if (slot.operand.dtype != whole.operand.dtype || (wants_rows && whole.order == Order::other)) return;
      slot.may_be_copy = !wants_rows || whole.order != Order::row_major;
    } else if (step.is("reshape")) {
      slot.may_be_copy = whole.order != Order::row_major && !only_splits_axes(whole.operand.shape, slot.operand.shape);
    }
    slot.view = &step;
    slot.taken_from = whole.operand.name;
    slot.checked_at = writes_;
  }

  Order order_of_result(const Step& step, const Shape& shape) const {
    const auto is_row_major = [&](int input) {
      if (input == kAbsent) return true;
      const Tensor& constant = slots_[input].operand.constant;
      return constant.defined() ? constant.is_contiguous() : slots_[input].order == Order::row_major;
    };
    const bool follows_inputs = step.op->pointwise || step.op->updates_first;
    const bool is_always = step.is("cat") || step.is("matmul") || step.is("empty") || step.is("take");
    const bool is_known = is_always || (follows_inputs && std::ranges::all_of(step.inputs, is_row_major));
    return is_known || without_ones(shape).size() <= 1 ? Order::row_major : Order::unknown;
  }

  void run(const Step& step) {
    const Op& op = *step.op;
    Operands inputs;
    for (const int value : step.inputs) inputs.push_back(read(value));
    if (step.into) {
      const Operand result = lowered(out_, op, inputs, step.attrs.list(), types_of(op, inputs, step.attrs.list()))[0];
      const Operand target = type_of(step.outputs[0]);
      const std::string stored = out_.cast(result, target.dtype);
      write(step.outputs[0], result.shape == target.shape ? stored : out_.expand(stored, target.shape));
      return;
    }
    Operands types;
    std::uint32_t used = 0;
    for (const int value : step.outputs) {
      if (is_used_[value]) used |= bit(static_cast<int>(types.size()));
      types.push_back(type_of(value));
    }
    const Operands results = lowered(out_, op, inputs, step.attrs.list(), types, used);
    for (std::size_t i = 0; i < results.size(); ++i)
      slots_[step.outputs[i]] = {results[i], order_of_result(step, results[i].shape)};
    if (op.view != nullptr || reel::detail::keeps_if_laid_out(op, step.attrs.list())) note_view(step);
    for (int i = 0; op.mutates != nullptr && i < std::ssize(inputs); ++i) {
      if (op.mutates(i) && inputs[i].defined())
        write(step.inputs[i], out_.refused(refusal_of(op, "it overwrites its inputs")));
    }
  }

  Emitter& out_;
  const Program& program_;
  std::vector<Slot> slots_;
  std::vector<bool> is_used_;
  std::int64_t writes_ = 0;
};

}  // namespace

Tensor stand_in(const Operand& operand) {
  if (!operand.defined()) return {};
  Tensor tensor = reel::detail::traced_input(operand.name, operand.shape, operand.dtype);
  tensor.impl().is_number = operand.is_number;
  return tensor;
}

Operands traced(Emitter& out, const Operands& operands, const std::function<Outputs(const Tensors&)>& function) {
  graph::Graph graph;
  Operands arguments;
  const auto add_input = [&](const Operand& operand) {
    arguments.push_back(operand);
    Tensor input = graph.input(message(arguments.size()), operand.shape, operand.dtype);
    input.impl().is_number = operand.is_number;
    return input;
  };
  for (const graph::Port& port : out.inputs()) add_input({port.name, port.shape, port.dtype});  // for their symbols
  Tensors inputs;
  for (const Operand& operand : operands) inputs.push_back(operand.defined() ? add_input(operand) : Tensor());
  for (const Tensor& output : function(inputs)) graph.output(message(graph.outputs().size()), output);
  ++out.depth;
  Operands results = translate(out, graph.builder().definition().program, arguments);
  --out.depth;
  return results;
}

Operands translate(Emitter& out, const Program& program, Operands& arguments) {
  return Translator(out, program).run(arguments);
}
// NOLINTEND(misc-no-recursion)

}  // namespace reel::io::onnx
