#include <reel/core/autocast.h>
#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/graph/internal/builder.h>
#include <reel/io/internal/onnx/lowering.h>
#include <reel/io/onnx.h>

namespace reel::io {
namespace onnx {
namespace {

Model model_of(const graph::detail::Definition& graph) {
  if (graph.outputs.empty()) fail<ValueError>("the graph has no outputs; name some with Graph::output");
  if (!graph.deferred.empty())
    fail<ValueError>("the output '", graph.deferred[0].outputs[0], "' is deferred to a C++ function");
  Emitter out(graph.inputs, graph.outputs);
  Operands arguments;
  for (const graph::Port& port : graph.inputs) arguments.push_back({port.name, port.shape, port.dtype});
  const Operands results = translate(out, graph.program, arguments);
  for (std::size_t i = 0; i < results.size(); ++i) out.add_output(graph.outputs[i].name, results[i]);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = graph.inputs[i].name;
    if (arguments[i].name != name) out.add_output(out.fresh(name + ".updated"), arguments[i]);
  }
  return out.finish();
}

}  // namespace
}  // namespace onnx

void save_onnx(const std::string& path, const graph::Graph& graph, const SaveOnnxOptions& options) {
  const NoGrad no_grad;
  const Autocast as_traced(std::nullopt);
  try {
    onnx::write_model(path, onnx::model_of(graph.builder().definition()), options.external_data);
  } catch (const ValueError& error) {
    fail<ValueError>("cannot write '", path, "': ", error.what());
  }
}

}  // namespace reel::io
