#include <reel/nn/trace.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/graph/internal/builder.h>
#include <reel/nn/internal/run.h>

namespace reel::nn {

graph::Graph trace(Layer& model, const std::vector<graph::Port>& inputs) {
  const NoGrad no_grad;
  graph::Graph traced;
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  for (const graph::Port& port : inputs) tensors.push_back(traced.input(port.name, port.shape, port.dtype));
  detail::Run run(model, detail::Run::Purpose::inference);
  run.set_default_device(model.device());
  TensorDict outputs;
  try {
    outputs = run.forward_all(tensors);
  } catch (NoDataError& error) {
    error.add_context(
        "in nn::trace, where tensors have no values; if a size must be a number, give inputs of fixed shape");
    throw;
  }
  traced.builder().name_constants(detail::tensors_of(model));
  for (const auto& [name, output] : outputs) traced.output(name, output);
  run.commit();
  return traced;
}

graph::Graph trace(Layer& model) {
  const detail::LayerState& state = model.layer_state();
  if (!state.has_example) fail<ValueError>("trace: the model has had no input yet; call build, or list the inputs");
  std::vector<graph::Port> inputs;
  for (const detail::InputSpec& spec : state.example) {
    graph::Port port{state.example.size() == 1 ? "input" : message("input", inputs.size()), spec.shape, spec.dtype};
    if (!port.shape.empty()) port.shape[0] = Dim("batch");
    if (is_floating(port.dtype)) port.dtype = state.placement.dtype.value_or(port.dtype);  // `to` may have come since
    inputs.push_back(port);
  }
  return trace(model, inputs);
}

}  // namespace reel::nn
