#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>
#include <reel/core/tensor_dict.h>

#include <iosfwd>
#include <string>
#include <vector>

namespace reel::graph {

namespace detail {
class Builder;
}

/// An input or an output of a graph.
struct Port {
  std::string name;
  Shape shape = {};
  DType dtype = float32;
  bool is_known = true;  ///< False for a deferred output, whose shape and dtype are found when a plan is made.
};

/// "x: float32 [batch, 6]"
std::string to_string(const Port& port);
std::ostream& operator<<(std::ostream& out, const Port& port);

/// A computation as data, built with the same functions as eager code:
///
///     graph::Graph g;
///     Tensor x = g.input("x", {Dim("batch"), 6});
///     g.output("y", relu(matmul(x, weights)));
///
/// Its tensors are on the meta device. Each op checks shapes and dtypes at once, and computes nothing.
class Graph {
 public:
  /// Computes deferred outputs: see `defer`.
  using Deferred = std::function<TensorDict(const TensorDict& inputs)>;

  Graph();
  Graph(const Graph& other);
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph other) noexcept;
  ~Graph();

  /// Dims of one name have one size, in all inputs.
  Tensor input(const std::string& name, const Shape& shape, DType dtype = float32);
  /// The values that a tensor has now. One that goes straight into an op becomes a constant too, at `output`.
  Tensor constant(Tensor values);

  /// Names a result, as it is at this point.
  void output(const std::string& name, const Tensor& value);
  /// The same, after checking that it has this type.
  void output(const std::string& name, const Tensor& value, const Shape& shape, DType dtype);

  /// Adds outputs whose shapes or axes depend on values. A session calls `compute` each time it makes a plan, on real
  /// inputs, of which it may read those with at most 64 elements. The tensors that it holds must never change.
  void defer(const std::vector<std::string>& outputs, Deferred compute);

  /// In the order in which they were added.
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;

  /// For the library's own use.
  detail::Builder& builder() const;

 private:
  std::unique_ptr<detail::Builder> builder_;
};

/// One line for each input, constant, op and output.
std::string to_string(const Graph& graph);
std::ostream& operator<<(std::ostream& out, const Graph& graph);
/// The same for Graphviz: `dot -Tsvg`.
std::string to_dot(const Graph& graph);

}  // namespace reel::graph
