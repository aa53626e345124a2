// The one IR: ops in order, on values that lie in buffers.
//
// A Graph is a program that is traced on meta. Its sizes may be symbolic, it has no strides, and a view is a node whose
// output shares a buffer. Running any code under the Recorder gives a placed program: each node is a kernel, and a view
// is only another value's strides and offset. The passes and the memory plan work on those.
#pragma once

#include <reel/core/internal/kept_attrs.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace reel::graph::detail {

using reel::detail::KeptAttrs;
using reel::detail::TensorImpl;

/// Stands for an undefined tensor among the numbers of values.
inline constexpr int kAbsent = -1;

enum class Role : std::uint8_t {
  temporary,
  argument,   ///< Given anew for each run. Offsets count from the given tensor's first element.
  result,     ///< Likewise, and filled by the program.
  constant,   ///< Never changes.
  external,   ///< Lives outside and may change, as a parameter does.
  size,       ///< Only when traced: a symbolic dim as a number.
  generator,  ///< Only when traced: the state of the device's generator.
};

struct Buffer {
  Role role = Role::temporary;
  Device device = {};
  std::size_t bytes = 0;
  Tensor memory = {};  ///< Of a constant or an external.
  std::string name = {};
  Dim size = {};
  std::uint64_t origin = 0;  ///< Of a constant that a pass has computed: the same in every plan.
};

Buffer constant_buffer(const Tensor& tensor);

struct Value {
  int buffer = 0;
  DType dtype = float32;
  bool is_number = false;
  Shape shape = {};
  Strides strides = {};
  std::int64_t offset = 0;

  bool operator==(const Value&) const = default;
};

struct Node {
  const Op* op = nullptr;
  KeptAttrs attrs = {};
  std::vector<int> inputs = {};
  std::vector<int> outputs = {};
  bool into = false;  ///< The one output is written to memory that was there before.
  Device device = {};

  const Kernel& kernel() const { return op->kernels[static_cast<int>(device.type())]; }
  bool is(const char* name) const { return op->name == name; }
  /// Whether it does nothing but fill new outputs.
  bool is_pure() const { return !into && op->mutates == nullptr && !outputs.empty(); }
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<int> arguments;
  std::vector<int> results;
  /// Whether the passes may rewrite constant weights, which changes the rounding. A step's replays must have the bits
  /// of its recording.
  bool may_round_anew = false;

  int add(Buffer buffer);
  int add(Value value);
  /// A value on a new constant buffer.
  int add_constant(const Tensor& tensor) { return add_constant(constant_buffer(tensor)); }
  int add_constant(const Buffer& buffer);

  Buffer& buffer_of(int value) { return buffers[values[value].buffer]; }
  const Buffer& buffer_of(int value) const { return buffers[values[value].buffer]; }

  /// The buffers that a node reads, and that it writes, with repeats.
  std::vector<int> reads(const Node& node) const;
  std::vector<int> writes(const Node& node) const;

  /// A placed value as a tensor. Unless it is a constant or an external it has no memory, and serves for its strides.
  Tensor tensor_of(int value) const;
};

/// Which nodes read and write each buffer, in rising order and each once.
struct Usage {
  explicit Usage(const Program& program);

  bool is_written_between(int buffer, int after, int before) const;
  /// The last node that touches the buffer, or -1.
  int last(int buffer) const;

  std::vector<std::vector<int>> readers;
  std::vector<std::vector<int>> writers;
};

Value value_of(const Tensor& tensor, int buffer);
/// A tensor with the value's type and strides on `storage`, which may be null.
Tensor tensor_on(const Value& value, Device device, Storage* storage);
/// A tensor with the value's type and strides on new memory, which the value must fill.
Tensor new_tensor(const Value& value, Device device);

/// Removes the nodes whose op has been set to null.
void sweep(Program& program);

}  // namespace reel::graph::detail
