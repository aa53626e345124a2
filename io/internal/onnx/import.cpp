#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <reel/io/internal/onnx/evaluator.h>
#include <reel/io/onnx.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <memory>
#include <set>

namespace reel::io {
namespace onnx {
namespace {

// Gives each size of the inputs that is not a number a symbol. ONNX's names may be any text, or missing.
class Symbols {
 public:
  Shape shape_of(const Declaration& input) {
    Shape shape;
    for (const auto& [number, name] : input.shape) {
      if (number >= 0) {
        shape.push_back(number);
      } else if (name.empty() || name == "?" || name == "None" || name == "-1") {  // exporters' words for "any"
        shape.push_back(fresh(message(input.name, "_", shape.size())));
      } else {
        if (!named_.contains(name)) named_[name] = fresh(name);
        shape.push_back(named_[name]);
      }
    }
    return shape;
  }

 private:
  Dim fresh(std::string name) {
    constexpr std::size_t kLongest = 60;
    name.resize(std::min(name.size(), kLongest));
    std::ranges::replace_if(name, [](unsigned char c) { return c >= 0x80 || std::isalnum(c) == 0; }, '_');
    if (std::isdigit(static_cast<unsigned char>(name[0])) != 0) name.insert(0, 1, '_');
    while (!taken_.insert(name).second) name += message("_", taken_.size());
    return Dim(name);
  }

  std::map<std::string, Dim> named_;
  std::set<std::string> taken_;
};

graph::Graph graph_of(Model model) {
  graph::Graph graph;
  Symbols symbols;
  TensorDict inputs;
  for (const Declaration& input : model.inputs)
    inputs.set(input.name, graph.input(input.name, symbols.shape_of(input), *input.dtype));

  TensorDict outputs;
  try {
    outputs = evaluate(model, inputs, Device(DeviceType::meta));
  } catch (const NoDataError& reason) {
    logging::info(message("load_onnx: the graph is deferred: ", reason.what()));
    Names names;
    for (const Declaration& output : model.outputs) names.push_back(output.name);
    graph.defer(names, [kept = std::make_shared<const Model>(std::move(model))](const TensorDict& given) {
      return evaluate(*kept, given, given.empty() ? Device() : given.begin()->second.device());
    });
    return graph;
  }
  model = {};  // the graph copies the weights that anything else still holds
  for (const auto& [name, tensor] : outputs) graph.output(name, tensor);
  return graph;
}

}  // namespace
}  // namespace onnx

graph::Graph load_onnx(const std::string& path) {
  const NoGrad no_grad;
  try {
    onnx::Model model = onnx::read_model(path, onnx::check_nodes);
    onnx::check_names(model);
    return onnx::graph_of(std::move(model));
  } catch (const IOError&) {
    throw;
  } catch (const MemoryError&) {
    throw;
  } catch (const Error& error) {
    fail<IOError>("cannot read '", path, "': ", error.what());
  }
}

}  // namespace reel::io
