#pragma once

#include <reel/graph/internal/program.h>

#include <string>
#include <type_traits>

namespace reel::graph::detail {

/// Bytes that are equal for equal computations.
class Key {
 public:
  /// Starts with the op, its attributes and the types and strides of its outputs.
  Key(const Program& program, const Node& node);
  Key() = default;

  template <class T>
    requires std::is_trivially_copyable_v<T>
  Key& add(const T& plain) {
    bytes_.append(reinterpret_cast<const char*>(&plain), sizeof plain);  // NOLINT(bugprone-sizeof-expression)
    return *this;
  }

  /// A constant counts by how a pass computed it, or else by its contents if small, or by its storage. Any other value
  /// counts by its buffer.
  Key& add(const Program& program, int value);

  void add_geometry(const Value& value);

  const std::string& bytes() const { return bytes_; }

 private:
  template <class T>
  void add_list(const PerAxis<T>& list);

  std::string bytes_;
};

}  // namespace reel::graph::detail
