#include <reel/graph/graph.h>

#include <reel/core/internal/fail.h>
#include <reel/graph/internal/builder.h>

#include <memory>

namespace reel::graph {

Graph::Graph() : builder_(std::make_unique<detail::Builder>()) {}
Graph::Graph(const Graph& other) : builder_(std::make_unique<detail::Builder>(other.builder())) {}
Graph::Graph(Graph&& other) noexcept = default;
Graph::~Graph() = default;

Graph& Graph::operator=(Graph other) noexcept {
  builder_.swap(other.builder_);
  return *this;
}

detail::Builder& Graph::builder() const {
  if (!builder_) fail<ValueError>("a graph was used after it had been moved");
  return *builder_;
}

Tensor Graph::input(const std::string& name, const Shape& shape, DType dtype) {
  return builder().input({name, shape, dtype});
}

Tensor Graph::constant(Tensor values) { return builder().constant(std::move(values), ""); }

void Graph::output(const std::string& name, const Tensor& value) { builder().output(name, value); }

void Graph::output(const std::string& name, const Tensor& value, const Shape& shape, DType dtype) {
  if (value.defined() && (value.shape() != shape || value.dtype() != dtype)) {
    const std::string text = message("Graph::output: '", name, "' is declared as ", dtype, " ", shape, ", but is ",
                                     value.dtype(), " ", value.shape());
    if (value.shape() != shape) throw ShapeError(text);
    throw DTypeError(text);
  }
  output(name, value);
}

void Graph::defer(const std::vector<std::string>& outputs, Deferred compute) {
  builder().defer({outputs, std::move(compute)});
}

const std::vector<Port>& Graph::inputs() const { return builder().inputs(); }
const std::vector<Port>& Graph::outputs() const { return builder().outputs(); }

}  // namespace reel::graph
