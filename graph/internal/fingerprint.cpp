#include <reel/graph/internal/fingerprint.h>

#include <reel/graph/internal/passes/passes.h>

#include <string_view>
#include <unordered_map>

namespace reel::graph::detail {

std::string fingerprint_of(Program program) {
  drop_dead_work(program);  // a first call may take precautions that later ones do not
  std::unordered_map<int, std::size_t> numbers;
  const auto add = [&](Key& key, int value) {
    key.add(value == kAbsent);
    if (value == kAbsent) return;
    const Buffer& buffer = program.buffer_of(value);
    const auto [number, is_new] = numbers.try_emplace(program.values[value].buffer, numbers.size());
    key.add(number->second).add_geometry(program.values[value]);
    if (!is_new || !buffer.memory.defined()) return;
    const Storage& storage = *buffer.memory.impl().storage;
    if (buffer.role == Role::external) {
      key.add(&storage);
    } else {
      key.add(std::hash<std::string_view>()({static_cast<const char*>(storage.handle), storage.bytes}));
    }
  };
  Key ends;
  for (const int value : program.arguments) add(ends, value);
  for (const int value : program.results) add(ends, value);
  std::string bytes = ends.bytes();
  for (const Node& node : program.nodes) {
    Key key(program, node);
    for (const int value : node.inputs) add(key, value);
    for (const int value : node.outputs) add(key, value);
    bytes += key.bytes();
  }
  return bytes;
}

}  // namespace reel::graph::detail
