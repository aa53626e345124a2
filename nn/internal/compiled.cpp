#include <reel/nn/internal/compiled.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/comparison.h>
#include <reel/nn/internal/layer_state.h>

#include <unordered_map>
#include <unordered_set>

namespace reel::nn::detail {
namespace {

const void* memory_owner(const Tensor& tensor) {
  return tensor.impl().base != nullptr ? tensor.impl().base : &tensor.impl();
}

OutputKind kind_of(OutputKind expected, const std::string& activation, const Tensor& output, const Tensor& target) {
  if (activation.empty() || (expected != OutputKind::unknown && expected != OutputKind::values)) return expected;
  // Several sigmoids stand for classes if the target has labels, or if a loss for values pulls them to a one-hot row.
  const bool is_wide = output.ndim() > 1 && output.size(1) > 1;
  const bool has_classes = activation == "Softmax" || expected == OutputKind::values || target.ndim() < output.ndim();
  return is_wide && has_classes ? OutputKind::class_probabilities : OutputKind::binary_probabilities;
}

}  // namespace

std::shared_ptr<Compiled> compiled_of(const Layer& model, const char* who) {
  std::shared_ptr<Compiled> compiled = model.layer_state().compiled;
  if (!compiled) fail<ValueError>(who, ": the model has no optimizer or loss yet; call compile first");
  return compiled;
}

void update_optimizer(const Layer& model) {
  Compiled* compiled = model.layer_state().compiled.get();
  if (compiled == nullptr) return;
  const TensorDict own = built_parameters(model);
  std::unordered_map<const void*, std::string> names;
  for (const auto& [name, parameter] : own) names.emplace(&parameter.impl(), name);
  std::unordered_set<const void*> earlier;  // of which those that have left the model leave the optimizer
  for (const Tensor& parameter : compiled->model_parameters) earlier.insert(&parameter.impl());

  TensorDict parameters = compiled->trains_all ? own : TensorDict();
  int others = 0;
  for (const auto& [name, parameter] : compiled->optimizer.named_parameters()) {
    if (const auto found = names.find(&parameter.impl()); found != names.end()) {
      parameters.set(found->second, parameter);
    } else if (!earlier.contains(&parameter.impl())) {
      parameters.set(message("(other).", others++), parameter);
    }
  }
  if (parameters.empty()) return;
  compiled->optimizer.set_parameters(parameters);
  compiled->model_parameters.clear();
  for (const auto& [name, parameter] : own) compiled->model_parameters.push_back(parameter);
}

std::vector<Tensor> scored_outputs(const Compiled& compiled, const TensorDict& outputs) {
  if (!compiled.names_outputs()) {
    if (outputs.size() == 1) return {outputs.begin()->second};
    fail<ValueError>("the model has the outputs ", quoted_names(outputs),
                     ", but one loss; name the outputs to train, as ", "in compile(optimizer, {{\"",
                     outputs.begin()->first, "\", loss}, ...})");
  }
  std::vector<Tensor> ordered;
  for (const Objective& objective : compiled.objectives) {
    if (!outputs.contains(objective.output)) {
      fail<ValueError>("compile was given a loss for the output '", objective.output, "', but the model has ",
                       quoted_names(outputs));
    }
    ordered.push_back(outputs.at(objective.output));
  }
  return ordered;
}

void expect_target_count(const char* who, const Compiled& compiled, const data::Batch& batch) {
  if (batch.y.list().size() == compiled.objectives.size()) return;
  fail<ValueError>(who, ": y must have one tensor for each loss, ", compiled.objectives.size(), " in all, but has ",
                   batch.y.list().size());
}

std::string log_name(const Objective& objective, const std::string& figure) {
  return objective.output.empty() ? figure : objective.output + "_" + figure;
}

std::vector<std::string> log_names(const Compiled& compiled, bool validates) {
  std::vector<std::string> names{"loss"};
  for (const Objective& objective : compiled.objectives) {
    if (compiled.names_outputs()) names.push_back(log_name(objective, "loss"));
    for (const Metric& metric : objective.metrics) names.push_back(log_name(objective, metric.name()));
  }
  const std::size_t count = names.size();
  for (std::size_t i = 0; validates && i < count; ++i) names.push_back("val_" + names[i]);
  return names;
}

std::optional<bool> should_rise(const Compiled& compiled, const std::string& name) {
  for (const Objective& objective : compiled.objectives) {
    for (const Metric& metric : objective.metrics) {
      const std::string logged = log_name(objective, metric.name());
      if (name == logged || name == "val_" + logged) return metric.should_rise();
    }
  }
  return std::nullopt;
}

bool has_classes(const Loss& loss) {
  return loss.expects() == OutputKind::class_logits || loss.expects() == OutputKind::class_probabilities;
}

bool has_answers(const Loss& loss) {
  return loss.expects() == OutputKind::binary_logits || loss.expects() == OutputKind::binary_probabilities;
}

Tensor counted_labels(const Loss& loss, const Tensor& labels) {
  if (!loss.ignore_index()) return labels;
  const Tensor wide = labels.to(int64);
  return where(wide == *loss.ignore_index(), 0, wide);
}

std::string quoted_names(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += message(text.empty() ? "'" : ", '", name, "'");
  return text.empty() ? "none" : text;
}

std::string quoted_names(const TensorDict& tensors) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors) names.push_back(name);
  return quoted_names(names);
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

std::vector<OutputKind> ActivationWatch::kinds_of(const Compiled& compiled, const std::vector<Tensor>& outputs,
                                                  const data::Batch& batch) const {
  std::vector<OutputKind> kinds(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    kinds[i] = kind_of(compiled.objectives[i].loss.expects(), source_of(outputs[i]), outputs[i], batch.y.list()[i]);
  }
  return kinds;
}

void expect_logits(const char* who, const Loss& loss, const std::string& activation) {
  if (activation.empty()) return;
  if (loss.expects() != OutputKind::class_logits && loss.expects() != OutputKind::binary_logits) return;
  fail<ValueError>(who, ": the model ends in ", activation, ", but the loss takes logits; remove the ", activation,
                   ", or give the loss {.from_logits = false}");
}

}  // namespace reel::nn::detail
