#include <reel/core/internal/fail.h>
#include <reel/nn/internal/compiled.h>
#include <reel/nn/internal/layer_state.h>
#include <reel/nn/internal/metric_state.h>
#include <reel/nn/layers/activations.h>
#include <reel/nn/layers/dropout.h>
#include <reel/nn/layers/flatten.h>
#include <reel/nn/layers/sequential.h>

#include <set>
#include <unordered_map>

namespace reel::nn {
namespace detail {
namespace {

const void* memory_owner(const Tensor& tensor) {
  return tensor.impl().base != nullptr ? tensor.impl().base : &tensor.impl();
}

}  // namespace

std::shared_ptr<Compiled> compiled_of(const Layer& model, const char* who) {
  std::shared_ptr<Compiled> compiled = model.layer_state().compiled;
  if (!compiled) fail<ValueError>(who, ": the model has no optimizer or loss yet; call compile first");
  return compiled;
}

void update_optimizer(const Layer& model) {
  Compiled* compiled = model.layer_state().compiled.get();
  if (compiled == nullptr || !compiled->trains_all) return;
  if (const TensorDict parameters = built_parameters(model); !parameters.empty()) {
    compiled->optimizer.set_parameters(parameters);
  }
}

void ActivationWatch::observe(const Call& call, const Outputs& outputs) {
  if (call.op.name == "sigmoid") results_.emplace_back("Sigmoid", outputs[0]);
  if (call.op.name == "softmax") results_.emplace_back("Softmax", outputs[0]);
}

std::string ActivationWatch::source_of(const Tensor& output) const {
  for (const auto& [activation, result] : results_) {
    if (memory_owner(result) == memory_owner(output)) return activation;
  }
  return "";
}

void expect_logits(const char* who, const Loss& loss, const std::string& activation) {
  if (activation.empty()) return;
  if (loss.expects() != OutputKind::class_logits && loss.expects() != OutputKind::binary_logits) return;
  fail<ValueError>(who, ": the model ends in ", activation, ", but the loss takes logits; remove the ", activation,
                   ", or give the loss {.from_logits = false}");
}

}  // namespace detail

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
      if (!is<Flatten>(sequence[i]) && !is<Dropout>(sequence[i])) return final_activation(sequence[i]);
    }
  }
  return layer.layer_state().final_activation;
}

void expect_distinct_names(const std::vector<Metric>& metrics) {
  std::set<std::string> names{"loss", "val_loss"};
  for (const Metric& metric : metrics) {
    if (!names.insert(metric.name()).second || !names.insert("val_" + metric.name()).second) {
      fail<ValueError>("compile: the metric name '", metric.name(), "' would be logged twice");
    }
  }
}

// Gives the parameters that an optimizer came with their names in the model. Returns whether they are exactly the
// model's.
bool name_parameters(optim::Optimizer& optimizer, const Layer& model) {
  std::unordered_map<const void*, std::string> names;
  for (const auto& [name, parameter] : detail::built_parameters(model)) names.emplace(&parameter.impl(), name);
  TensorDict renamed;
  std::size_t others = 0;
  for (const auto& [name, parameter] : optimizer.named_parameters()) {
    const auto found = names.find(&parameter.impl());
    renamed.set(found != names.end() ? found->second : message("(other).", others++), parameter);
  }
  if (others == renamed.size()) {
    fail<ValueError>("compile: the optimizer holds none of this model's parameters; give each model a new optimizer");
  }
  optimizer.set_parameters(renamed);
  return others == 0 && renamed.size() == names.size() && model.built();
}

}  // namespace

void Layer::compile(const optim::Optimizer& optimizer, const Loss& loss, const std::vector<Metric>& metrics) {
  detail::expect_logits("compile", loss, final_activation(*this));
  expect_distinct_names(metrics);
  auto compiled = std::make_shared<detail::Compiled>(detail::Compiled{optimizer, loss, metrics});
  compiled->trains_all = optimizer.named_parameters().empty() || name_parameters(compiled->optimizer, *this);
  for (const Metric& metric : metrics) metric.adapt_to(loss);
  layer_state().compiled = std::move(compiled);
  detail::update_optimizer(*this);
}

optim::Optimizer Layer::optimizer() const {
  const std::shared_ptr<detail::Compiled> compiled = detail::compiled_of(*this, "optimizer");
  detail::update_optimizer(*this);
  return compiled->optimizer;
}

}  // namespace reel::nn
