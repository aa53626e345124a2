#include <reel/graph/internal/interpreter.h>

#include <reel/core/autocast.h>
#include <reel/core/internal/builtin.h>
#include <reel/graph/internal/listing.h>
#include <reel/graph/internal/sizes.h>

#include <deque>

namespace reel::graph::detail {
namespace {

constexpr const char* kWho = "Session::run";

Sizes checked_sizes(const std::vector<Port>& ports, const std::vector<Tensor>& inputs) {
  std::vector<Shape> shapes;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (inputs[i].dtype() != ports[i].dtype) {
      fail<DTypeError>(kWho, ": the input '", ports[i].name, "' must be ", ports[i].dtype, ", but is ",
                       inputs[i].dtype(), "; convert it with to()");
    }
    shapes.push_back(inputs[i].shape());
  }
  return {kWho, ports, shapes};
}

class Interpreter {
 public:
  Interpreter(const Program& program, Sizes sizes, Device device)
      : program_(program), sizes_(std::move(sizes)), device_(device), tensors_(program.values.size()) {}

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) tensors_[program_.arguments[i]] = inputs[i];
    const std::vector<std::size_t> last_uses = find_last_uses();
    for (std::size_t i = 0; i < program_.nodes.size(); ++i) {
      const Node& node = program_.nodes[i];
      try {
        run(node);
      } catch (Error& error) {
        error.add_context(message("in the graph, at ", Listing(program_, false).line(node)));
        throw;
      }
      for (const auto* values : {&node.inputs, &node.outputs}) {
        for (const int value : *values) {
          if (value != kAbsent && last_uses[value] == i) tensors_[value] = Tensor();
        }
      }
    }
    std::vector<Tensor> results;
    results.reserve(program_.results.size());
    for (const int value : program_.results) results.push_back(tensor_for(value).to(device_));
    return results;
  }

 private:
  std::vector<std::size_t> find_last_uses() const {
    std::vector<std::size_t> last(program_.values.size());
    for (std::size_t i = 0; i < program_.nodes.size(); ++i) {
      for (const auto* values : {&program_.nodes[i].inputs, &program_.nodes[i].outputs}) {
        for (const int value : *values) {
          if (value != kAbsent) last[value] = i;
        }
      }
    }
    for (const int value : program_.results) last[value] = SIZE_MAX;
    return last;
  }

  Tensor tensor_for(int value) {
    if (value == kAbsent) return {};
    Tensor& tensor = tensors_[value];
    if (tensor.defined()) return tensor;
    const Buffer& buffer = program_.buffer_of(value);
    if (buffer.role == Role::size) {
      tensor = reel::detail::number(sizes_(buffer.size), program_.values[value].dtype);
    } else if (buffer.role == Role::generator) {
      tensor = generator_state(device_);
    } else {
      tensor = buffer.memory.impl().is_number ? buffer.memory : buffer.memory.to(device_);
    }
    return tensor;
  }

  void run(const Node& node) {
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const int value : node.inputs) inputs.push_back(tensor_for(value));
    std::deque<Shape> shapes;
    std::vector<Attr> attrs(node.attrs.list().begin(), node.attrs.list().end());
    for (Attr& attr : attrs) {
      if (attr.kind() == Attr::Kind::integer) attr = sizes_(attr.dim());
      if (attr.kind() == Attr::Kind::shape) attr = shapes.emplace_back(sizes_(attr.shape()));
      if (attr.kind() == Attr::Kind::device) attr = device_;
    }

    // These two copy or not as the strides demand, which the trace did not know.
    if (node.is("reshape")) {
      tensors_[node.outputs[0]] = inputs[0].reshape(attrs[0].shape());
    } else if (!node.into && reel::detail::keeps_if_laid_out(*node.op, attrs)) {
      tensors_[node.outputs[0]] = with_layout(inputs[0], static_cast<Layout>(attrs[1].integer())).to(attrs[0].dtype());
    } else if (node.into) {
      apply_into(tensor_for(node.outputs[0]), *node.op, reel::detail::refs(inputs), attrs);
    } else {
      const Outputs outputs = apply_all(*node.op, reel::detail::refs(inputs), attrs);
      for (int i = 0; i < outputs.size(); ++i) tensors_[node.outputs[i]] = outputs[i];
    }
  }

  const Program& program_;
  Sizes sizes_;
  Device device_;
  std::vector<Tensor> tensors_;
};

}  // namespace

std::vector<Tensor> interpret(const Definition& graph, const std::vector<Tensor>& inputs, Device device) {
  const NoGrad no_grad;
  const Autocast exact(std::nullopt);  // a plan must not depend on the mode of the caller that made it
  Sizes sizes = checked_sizes(graph.inputs, inputs);
  std::vector<Tensor> moved;
  std::vector<std::uint64_t> versions;
  TensorDict named;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    moved.push_back(inputs[i].to(device));
    versions.push_back(device.is_meta() ? 0 : moved[i].impl().storage->version);
    named.set(graph.inputs[i].name, moved[i]);
  }
  const std::vector<Tensor> known = Interpreter(graph.program, std::move(sizes), device).run(moved);

  TensorDict deferred;
  for (const DeferredPart& part : graph.deferred) {
    const TensorDict computed = part.compute(named);
    for (const std::string& name : part.outputs) {
      if (!computed.contains(name) || !computed.at(name).defined())
        fail<ValueError>(kWho, ": the graph's deferred function gave no output '", name, "'");
      deferred.set(name, computed.at(name).to(device));
    }
  }
  for (std::size_t i = 0; i < inputs.size() && !device.is_meta(); ++i) {
    if (!moved[i].is_same(inputs[i]) && moved[i].impl().storage->version != versions[i]) inputs[i].copy_(moved[i]);
  }

  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  auto next = known.begin();
  for (const Port& port : graph.outputs) outputs.push_back(port.is_known ? *next++ : deferred.at(port.name));
  return outputs;
}

}  // namespace reel::graph::detail
