#include <reel/graph/internal/passes/key.h>

namespace reel::graph::detail {

Key::Key(const Program& program, const Node& node) {
  add(node.op).add(node.device).add(node.inputs.size());
  for (const Attr& attr : node.attrs.list()) {
    switch (attr.kind()) {
      case Attr::Kind::integer: add(attr.dim()); break;
      case Attr::Kind::real: add(attr.real()); break;
      case Attr::Kind::dtype: add(attr.dtype()); break;
      case Attr::Kind::device: add(attr.device()); break;
      case Attr::Kind::ints: add_list(attr.ints()); break;
      case Attr::Kind::shape: add_list(attr.shape());
    }
  }
  for (const int output : node.outputs) add_geometry(program.values[output]);
}

Key& Key::add(const Program& program, int value) {
  constexpr std::size_t kSmall = 256;
  if (value == kAbsent) return add('-');
  add_geometry(program.values[value]);
  const Buffer& buffer = program.buffer_of(value);
  if (buffer.role != Role::constant) return add('b').add(program.values[value].buffer);
  if (buffer.origin != 0) return add('o').add(buffer.origin);
  const Storage* storage = buffer.memory.impl().storage;
  if (!buffer.device.is_cpu() || storage->bytes > kSmall) return add('s').add(storage);
  add('c').add(storage->bytes);
  bytes_.append(static_cast<const char*>(storage->handle), storage->bytes);
  return *this;
}

template <class T>
void Key::add_list(const PerAxis<T>& list) {
  add(list.size());
  for (const T item : list) add(item);
}

void Key::add_geometry(const Value& value) {
  add(value.dtype).add(value.is_number).add(value.offset);
  add_list(value.shape);
  add_list(value.strides);
}

}  // namespace reel::graph::detail
