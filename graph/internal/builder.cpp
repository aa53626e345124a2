#include <reel/graph/internal/builder.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/allocator.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/recording.h>
#include <reel/graph/internal/sizes.h>

#include <algorithm>
#include <mutex>

namespace reel::graph::detail {
namespace {

using reel::detail::operand_of;
using reel::detail::TraceLink;
using reel::detail::TraceNode;
using reel::detail::TraceOperand;

void expect_new_name(const char* who, const std::vector<Port>& ports, const std::string& name) {
  if (name.empty()) fail<ValueError>(who, ": the name is empty");
  if (std::ranges::find(ports, name, &Port::name) != ports.end())
    fail<ValueError>(who, ": the name '", name, "' is taken");
}

// Whether nobody else can change the values.
bool is_private(const Tensor& tensor) {
  const TensorImpl& self = tensor.impl();
  return self.is_number || (self.references == 1 && self.storage->references == 1 && !self.storage->foreign &&
                            self.dense && !self.requires_grad);
}

Tensor copy_of(const Tensor& tensor) {
  const reel::detail::Unobserved unobserved;
  const NoGrad no_grad;
  return tensor.clone();
}

}  // namespace

Tensor Builder::input(const Port& port) {
  expect_new_name("Graph::input", inputs_, port.name);
  input_tensors_.push_back(reel::detail::traced_input(port.name, port.shape, port.dtype));
  inputs_.push_back(port);
  const TraceLink node = operand_of(input_tensors_.back()).producer;
  nodes_.emplace(node->number, node);
  return input_tensors_.back().detach();  // so that `requires_grad_` or `set_data` on it does not reach the builder
}

Tensor Builder::constant(Tensor values, const std::string& name) {
  if (values.device().is_meta())
    fail<NoDataError>("Graph::constant: the tensor ", values.shape(), " is on meta, and has no values");
  if (!is_private(values)) values = copy_of(values);
  Tensor traced = values.to(Device(DeviceType::meta));
  const TraceLink node = operand_of(traced).producer;
  node->in_graph = true;
  node->name = name;
  return traced;
}

void Builder::output(const std::string& name, const Tensor& value) {
  constexpr const char* kWho = "Graph::output";
  expect_new_name(kWho, outputs_, name);
  if (!value.defined()) fail<ValueError>(kWho, ": the tensor for '", name, "' is undefined");
  Result result{operand_of(value), TraceNode().number};
  collect(kWho, {&result.operand});
  results_.push_back(std::move(result));
  outputs_.push_back({name, value.shape(), value.dtype()});
}

void Builder::defer(DeferredPart part) {
  if (!part.compute || part.outputs.empty()) fail<ValueError>("Graph::defer: needs a function and an output's name");
  std::vector<Port> all = outputs_;
  for (const std::string& name : part.outputs) {
    expect_new_name("Graph::defer", all, name);
    all.push_back({.name = name, .is_known = false});
  }
  outputs_ = std::move(all);
  deferred_.push_back(std::move(part));
}

void Builder::name_constants(const TensorDict& named) {
  for (const TensorDict::Entry& entry : named) names_.try_emplace(&entry.second.impl(), entry);
}

// Writes to the inputs count even if no output needs them, since the caller sees those.
Definition Builder::definition() const {
  static std::mutex mutex;  // collecting changes nodes, which copies of a graph share
  const std::scoped_lock lock(mutex);
  Builder complete = *this;
  std::vector<TraceOperand> written;
  std::vector<TraceOperand*> roots;
  written.reserve(input_tensors_.size());
  roots.reserve(input_tensors_.size());
  for (const Tensor& input : input_tensors_) roots.push_back(&written.emplace_back(operand_of(input)));
  complete.collect("Graph", roots);
  return {inputs_, outputs_, flatten(complete), deferred_};
}

// Takes in all that the operands depend on. If it throws, it has taken nothing.
void Builder::collect(const char* who, std::vector<TraceOperand*> roots) {
  std::vector<Shape> shapes;
  shapes.reserve(inputs_.size());
  for (const Port& port : inputs_) shapes.push_back(port.shape);
  const Sizes sizes(who, inputs_, shapes);

  Nodes found;
  while (!roots.empty()) {
    TraceOperand& operand = *roots.back();
    roots.pop_back();
    if (operand.constant.defined()) freeze(who, operand);
    for (const TraceLink& node : {operand.producer, operand.last_write}) {
      if (node == nullptr || nodes_.contains(node->number) || !found.emplace(node->number, node).second) continue;
      if (node->kind == TraceNode::Kind::input)
        fail<ValueError>(who, ": the value depends on '", node->name, "', which is an input of another graph");
      sizes(node->size);
      for (const Attr& attr : node->attrs.list()) {
        if (attr.kind() == Attr::Kind::integer) sizes(attr.dim());
        if (attr.kind() == Attr::Kind::shape) sizes(attr.shape());
      }
      for (TraceOperand& input : node->inputs) roots.push_back(&input);
    }
  }
  nodes_.merge(found);
}

// Replaces a constant by a copy that will not change.
void Builder::freeze(const char* who, TraceOperand& operand) {
  const TensorImpl& self = operand.constant.impl();
  if (reel::detail::version_of(self.storage) != operand.version) {
    fail<ValueError>(who, ": a tensor ", self.shape, " has been overwritten since an op of the graph took it",
                     "\n  pass it through Graph::constant, which keeps the values that it has then");
  }
  if (is_private(operand.constant)) return;
  const auto [first, last] = snapshots_.equal_range(self.storage);
  auto known = std::find_if(first, last, [&](const auto& entry) {
    return entry.second.version == operand.version &&
           value_of(entry.second.original, 0) == value_of(operand.constant, 0);
  });
  if (known == last) {
    known = snapshots_.emplace(self.storage,
                               Snapshot{operand.constant.detach(), operand.version, copy_of(operand.constant)});
    if (const auto named = names_.find(&self); named != names_.end())
      name_constants({{named->second.first, known->second.copy}});
  }
  operand.constant = known->second.copy;
  operand.version = reel::detail::version_of(operand.constant.impl().storage);
}

}  // namespace reel::graph::detail
