#include <reel/graph/internal/program.h>

#include <reel/core/internal/allocator.h>
#include <reel/core/internal/geometry.h>

#include <algorithm>

namespace reel::graph::detail {

int Program::add(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<int>(buffers.size()) - 1;
}

int Program::add(Value value) {
  values.push_back(std::move(value));
  return static_cast<int>(values.size()) - 1;
}

Buffer constant_buffer(const Tensor& tensor) {
  return {.role = Role::constant, .device = tensor.device(), .bytes = tensor.impl().storage->bytes, .memory = tensor};
}

int Program::add_constant(const Buffer& buffer) { return add(value_of(buffer.memory, add(buffer))); }

std::vector<int> Program::reads(const Node& node) const {
  std::vector<int> found;
  for (const int input : node.inputs) {
    if (input != kAbsent) found.push_back(values[input].buffer);
  }
  return found;
}

std::vector<int> Program::writes(const Node& node) const {
  std::vector<int> found;
  found.reserve(node.outputs.size());
  for (const int output : node.outputs) found.push_back(values[output].buffer);
  for (int i = 0; node.op->mutates != nullptr && i < std::ssize(node.inputs); ++i) {
    if (node.op->mutates(i) && node.inputs[i] != kAbsent) found.push_back(values[node.inputs[i]].buffer);
  }
  return found;
}

Tensor Program::tensor_of(int value) const {
  if (value == kAbsent) return {};
  const Buffer& buffer = buffer_of(value);
  return tensor_on(values[value], buffer.device, buffer.memory.defined() ? buffer.memory.impl().storage : nullptr);
}

Usage::Usage(const Program& program) : readers(program.buffers.size()), writers(program.buffers.size()) {
  for (int i = 0; i < std::ssize(program.nodes); ++i) {
    const auto note = [i](std::vector<int>& nodes) {
      if (nodes.empty() || nodes.back() != i) nodes.push_back(i);
    };
    for (const int buffer : program.reads(program.nodes[i])) note(readers[buffer]);
    for (const int buffer : program.writes(program.nodes[i])) note(writers[buffer]);
  }
}

bool Usage::is_written_between(int buffer, int after, int before) const {
  if (buffer >= std::ssize(writers)) return false;  // a constant that a pass has added since
  const auto next = std::ranges::upper_bound(writers[buffer], after);
  return next != writers[buffer].end() && *next < before;
}

int Usage::last(int buffer) const {
  return std::max(readers[buffer].empty() ? -1 : readers[buffer].back(),
                  writers[buffer].empty() ? -1 : writers[buffer].back());
}

Value value_of(const Tensor& tensor, int buffer) {
  const TensorImpl& self = tensor.impl();
  return {buffer, self.dtype, self.is_number, self.shape, self.strides, self.offset};
}

Tensor tensor_on(const Value& value, Device device, Storage* storage) {
  Outputs out;
  out.add(value.shape, value.dtype);
  TensorImpl& self = out[0].impl();
  self.device = device;
  self.is_number = value.is_number;
  self.strides = value.strides;
  self.offset = value.offset;
  reel::detail::classify(self);
  self.storage = storage;
  if (storage != nullptr) reel::detail::add_reference(storage->references);
  return std::move(out[0]);
}

Tensor new_tensor(const Value& value, Device device) {
  Tensor made = tensor_on(value, device, nullptr);
  made.impl().storage = reel::detail::allocate_storage(made.numel() * size_of(value.dtype), device);
  return made;
}

void sweep(Program& program) {
  std::erase_if(program.nodes, [](const Node& node) { return node.op == nullptr; });
}

}  // namespace reel::graph::detail
