#pragma once

#include <reel/graph/graph.h>

#include <map>
#include <string>
#include <vector>

namespace reel::graph::detail {

/// What each symbol stands for, given the shapes of a graph's inputs.
class Sizes {
 public:
  /// Checks the shapes against the ports. A mismatch is a ShapeError that starts with `who`.
  Sizes(const char* who, const std::vector<Port>& ports, const std::vector<Shape>& shapes);

  /// A symbol that no input gives is a ShapeError.
  Dim operator()(Dim size) const;
  Shape operator()(const Shape& shape) const;

 private:
  struct Binding {
    Dim size;
    std::string input;
  };

  const char* who_;
  std::map<std::string, Binding> bindings_;
};

}  // namespace reel::graph::detail
