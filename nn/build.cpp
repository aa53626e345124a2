// Running a model without data: to build it, and to describe it.
#include <reel/core/internal/fail.h>
#include <reel/core/ops/creation.h>
#include <reel/nn/internal/compiled.h>
#include <reel/nn/internal/run.h>
#include <reel/nn/internal/summary.h>
#include <reel/nn/layer.h>

namespace reel::nn {
namespace {

using detail::InputSpec;
using detail::LayerState;
using detail::Run;

std::vector<Run::Output> rehearse_on(Layer& model, const std::vector<Tensor>& inputs, Device device) {
  Run run(model, Run::Purpose::rehearsal);
  run.set_default_device(device);
  detail::ActivationWatch watch;
  const TensorDict outputs = run.forward_all(inputs);
  run.commit();
  model.layer_state().final_activation = outputs.size() == 1 ? watch.source_of(outputs.begin()->second) : "";
  return run.outputs();
}

// Runs the model on shapes alone; if it reads a value, then on `examples`, or on zeros where there are none.
std::vector<Run::Output> rehearse(Layer& model, const std::vector<InputSpec>& specs,
                                  const std::vector<Tensor>& examples = {}) {
  const Device given = specs.front().device;
  const Device device = detail::placement_of(model).device.value_or(given.is_meta() ? Device() : given);
  std::vector<Tensor> inputs(specs.size());
  try {
    for (std::size_t i = 0; i < specs.size(); ++i) {
      inputs[i] = empty(specs[i].shape, {.dtype = specs[i].dtype, .device = Device(DeviceType::meta)});
    }
    return rehearse_on(model, inputs, device);
  } catch (const NoDataError&) {
    const reel::detail::Probed on_zeros(reel::detail::Region::lenient);
    for (std::size_t i = 0; i < specs.size(); ++i) {
      // The copy keeps the caller's example safe from a forward that writes to its input.
      inputs[i] = examples.empty() || examples[i].device().is_meta()
                      ? zeros(specs[i].shape, {.dtype = specs[i].dtype, .device = device})
                      : examples[i].detach().to(device).clone();
    }
    return rehearse_on(model, inputs, device);
  }
}

void build_for(Layer& model, const std::vector<InputSpec>& specs, const std::vector<Tensor>& examples) {
  rehearse(model, specs, examples);
  model.layer_state().example = specs;
  detail::update_optimizer(model);
}

}  // namespace

void Layer::build(const Shape& input) {
  build_for(*this, {{input, detail::placement_of(*this).dtype.value_or(float32), device()}}, {});
}

void Layer::build(const Tensors& examples) {
  if (examples.list().empty()) fail<ValueError>("build: there is no example input");
  std::vector<InputSpec> specs;
  for (const Tensor& example : examples.list()) specs.push_back({example.shape(), example.dtype(), example.device()});
  build_for(*this, specs, examples.list());
}

std::string Layer::summary() {
  const LayerState& state = layer_state();
  if (!state.has_example) return detail::format_summary(*this, {});
  std::vector<InputSpec> specs = state.example;
  for (InputSpec& spec : specs) {
    if (is_floating(spec.dtype)) spec.dtype = state.placement.dtype.value_or(spec.dtype);  // `to` may have come since
  }
  return detail::format_summary(*this, rehearse(*this, specs));
}

}  // namespace reel::nn
