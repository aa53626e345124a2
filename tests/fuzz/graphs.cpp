#include "tests/fuzz/graphs.h"

#include <reel/autograd/grad.h>
#include <reel/core/internal/builtin.h>
#include <reel/graph/session.h>
#include <reel/io/graph_file.h>
#include <reel/io/inspect.h>

#include <algorithm>
#include <set>

#include "tests/fuzz/harness.h"
#include "tests/fuzz/recipe.h"
#include "tests/fuzz/trees.h"
#include "tests/ops/trial.h"

namespace reel::test::fuzz {
namespace {

// Every symbol stands for 3.
Shape sized(Shape shape) {
  const auto three = [](void* /*context*/, const std::string& /*name*/) { return Dim(3); };
  for (Dim& size : shape) size = reel::detail::parse_dim(to_string(size), three, nullptr);
  return shape;
}

void run_once(const graph::Session& session, bool wild) {
  TensorDict inputs;
  for (const graph::Port& port : session.inputs()) {
    const Shape shape = sized(port.shape);
    SmallWorkOnly::check(empty(shape, {.device = Device(DeviceType::meta)}).shape());
    inputs.set(port.name, sample_tensor(shape, port.dtype, wild));
  }
  const SmallWorkOnly bound;
  const TensorDict outputs = session.run(inputs);
  for (const graph::Port& port : session.outputs()) {
    const Tensor& output = outputs.at(port.name);
    expect(!port.is_known || (output.dtype() == port.dtype && output.shape() == sized(port.shape)),
           "the output '" + port.name + "' is as declared");
    contents_of(output);
  }
}

Tensors inputs_like(const Tensors& given, graph::Graph& graph, Dim symbolic = -1) {
  Tensors inputs;
  for (const Tensor& x : given) {
    Shape shape = x.defined() ? x.shape() : Shape();
    std::ranges::replace(shape, symbolic, Dim("n"));
    const bool stays = !x.defined() || x.impl().is_number;
    inputs.push_back(stays ? x : graph.input(message("x", inputs.size()), shape, x.dtype()));
  }
  return inputs;
}

// Makes a graph of the first call that it sees of each op, with or without each optional input.
class Collector : public Observer {
 public:
  void observe(const Call& call, const Outputs& /*outputs*/) override {
    Tensors given;
    std::string form = call.op.name;
    for (const TensorRef input : call.inputs) form += given.emplace_back(*input).defined() ? "" : message(given.size());
    if (!forms_.insert(form).second) return;
    const NoGrad no_grad;
    graph::Graph graph;
    const Tensors inputs = inputs_like(given, graph);
    std::vector<Attr> attrs(call.attrs.begin(), call.attrs.end());
    std::ranges::replace_if(
        attrs, [](const Attr& attr) { return attr.kind() == Attr::Kind::device; }, Attr(Device(DeviceType::meta)));
    const bool traces = succeeds([&] {
      // A file declares its outputs' shapes, which would refuse most changes to an op. A sum's stays the same.
      for (const Tensor& y : apply_all(call.op, reel::detail::refs(inputs), attrs))
        graph.output(message("y", graph.outputs().size()), sum(y));
      if (graph.outputs().empty()) graph.output("y", inputs.at(0));
    });
    if (traces) graphs.push_back(graph);
  }

  std::vector<graph::Graph> graphs;

 private:
  std::set<std::string> forms_;
};

bool run(const Bytes& recipe) {
  const std::optional<std::string> path = file_from(recipe);
  if (!path) return false;
  succeeds([&] { to_string(io::inspect(*path)); });
  graph::Graph graph;
  if (!succeeds([&] { graph = io::load_graph(*path); })) return false;
  exercise(graph);
  if (succeeds([&] { io::save_graph(scratch("saved"), graph); }))
    expect(io::load_graph(scratch("saved")).outputs().size() == graph.outputs().size(), "the outputs come back");
  return true;
}

std::vector<Bytes> seeds() {
  std::vector<Bytes> recipes;
  for (const graph::Graph& graph : sample_graphs()) {
    if (succeeds([&] { io::save_graph(scratch("saved"), graph); })) recipes.push_back(recipe_of(scratch("saved")));
  }
  return recipes;
}

}  // namespace

void exercise(const graph::Graph& graph) {
  succeeds([&] {
    to_string(graph);
    to_dot(graph);
    const graph::Session session(graph);
    run_once(session, false);
    run_once(session, true);
  });
}

std::vector<graph::Graph> sample_graphs() {
  const auto is_handy = [](const Sample& sample) {
    const std::int64_t weight = weight_of(sample);
    return sample.args.empty() || (weight > 3 && weight < 1000 && !has_empty_input(sample));
  };
  std::vector<graph::Graph> graphs;
  Collector collector;
  for (const Row& row : op_table().rows) {
    const auto sample = std::ranges::find_if(row.samples, is_handy);
    const DType dtype = row.takes(float32) ? float32 : (row.takes(int64) ? int64 : bool_);
    if (sample == row.samples.end() || !row.takes(dtype)) continue;
    const Trial trial(*sample, draw(*sample, dtype), dtype);
    const Tensors& given = trial.inputs();
    // One row for each op is enough where it is one call. Not every function takes a symbol.
    succeeds([&] {
      graph::Graph graph;
      const bool has_axis = !given.empty() && given[0].defined() && given[0].ndim() > 0;
      graph.output("y", row.function(inputs_like(given, graph, has_axis ? given[0].size(0) : -1), sample->params));
      const auto lines = std::ranges::count(to_string(graph), '\n') - std::ssize(given);
      if (lines > 2 && lines < 16) graphs.push_back(graph);
    });
    const Tensors variables = row.is_differentiable ? trial.require_gradients() : Tensors();
    const Tensor y = row.function(given, sample->params);
    if (y.requires_grad()) autograd::grad(y, variables, {.upstream = ones_like(y)});
  }
  graphs.insert(graphs.end(), collector.graphs.begin(), collector.graphs.end());
  return graphs;
}

Target graph_target() {
  return {"graph",
          run,
          seeds,
          {"n", " + ", " - ", "*", "n*n", "((n) / (2))", "4611686018427387904*", "nan", "-inf"},
          mutate_json};
}

}  // namespace reel::test::fuzz
