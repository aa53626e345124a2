#include <reel/core/internal/fail.h>
#include <reel/nn/internal/compiled.h>
#include <reel/nn/internal/layer_state.h>
#include <reel/nn/layers/activations.h>
#include <reel/nn/layers/dropout.h>
#include <reel/nn/layers/flatten.h>
#include <reel/nn/layers/sequential.h>
#include <reel/nn/layers/transpose.h>

#include <cmath>
#include <set>
#include <unordered_set>

namespace reel::nn {
namespace {

template <class L>
bool is(const Layer& layer) {
  return typeid(layer) == typeid(L);
}

// What can be told without running the model; `fit` finds the other cases.
std::string final_activation(const Layer& layer) {
  if (is<Sigmoid>(layer)) return "Sigmoid";
  if (is<Softmax>(layer)) return "Softmax";
  if (is<Sequential>(layer)) {
    const auto& sequence = static_cast<const Sequential&>(layer);
    for (std::int64_t i = sequence.size() - 1; i >= 0; --i) {
      if (!is<Flatten>(sequence[i]) && !is<Transpose>(sequence[i]) && !is<Dropout>(sequence[i]))
        return final_activation(sequence[i]);
    }
  }
  return layer.layer_state().final_activation;
}

void expect_distinct_figures(const detail::Compiled& compiled) {
  std::set<std::string> names;
  for (const std::string& name : detail::log_names(compiled, true)) {
    if (!names.insert(name).second) fail<ValueError>("compile: the name '", name, "' would be logged twice");
  }
  std::set<const std::string*> handles;  // copies of a metric share its name's address
  for (const Objective& objective : compiled.objectives) {
    for (const Metric& metric : objective.metrics) {
      if (handles.insert(&metric.name()).second) continue;
      fail<ValueError>("compile: one '", metric.name(), "' metric is given to two outputs; make one for each");
    }
  }
}

// Whether the parameters that an optimizer came with include all of the model's.
bool holds_all_parameters(const optim::Optimizer& optimizer, const Layer& model) {
  std::unordered_set<const void*> own;
  for (const auto& [name, parameter] : detail::built_parameters(model)) own.insert(&parameter.impl());
  std::size_t held = 0;
  for (const auto& [name, parameter] : optimizer.named_parameters()) held += own.count(&parameter.impl());
  if (held == 0) {
    fail<ValueError>("compile: the optimizer holds none of this model's parameters; give each model a new optimizer");
  }
  return held == own.size() && model.built();
}

void compile_with(Layer& model, const optim::Optimizer& optimizer, const std::vector<Objective>& objectives) {
  auto compiled = std::make_shared<detail::Compiled>(detail::Compiled{optimizer, objectives});
  expect_distinct_figures(*compiled);
  compiled->trains_all = optimizer.named_parameters().empty() || holds_all_parameters(optimizer, model);
  for (const Objective& objective : objectives) {
    for (const Metric& metric : objective.metrics) metric.adapt_to(objective.loss);
  }
  model.layer_state().compiled = std::move(compiled);
  detail::update_optimizer(model);
}

}  // namespace

void Layer::compile(const optim::Optimizer& optimizer, const Loss& loss, const std::vector<Metric>& metrics) {
  detail::expect_logits("compile", loss, final_activation(*this));
  compile_with(*this, optimizer, {{"", loss, 1, metrics}});
}

void Layer::compile(const optim::Optimizer& optimizer, const std::vector<Objective>& objectives) {
  if (objectives.empty()) fail<ValueError>("compile: there is no loss");
  for (const Objective& objective : objectives) {
    if (objective.output.empty()) fail<ValueError>("compile: each loss needs the name of its output");
    if (!std::isfinite(objective.weight))
      fail<ValueError>("compile: the weight of '", objective.output, "' is not finite");
  }
  compile_with(*this, optimizer, objectives);
}

optim::Optimizer Layer::optimizer() const {
  const std::shared_ptr<detail::Compiled> compiled = detail::compiled_of(*this, "optimizer");
  detail::update_optimizer(*this);
  return compiled->optimizer;
}

}  // namespace reel::nn
