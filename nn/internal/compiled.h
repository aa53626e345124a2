// What `compile` keeps, and what ties it to the model.
#pragma once

#include <reel/core/dispatch.h>
#include <reel/nn/layer.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace reel::nn::detail {

struct Compiled {
  optim::Optimizer optimizer;
  std::vector<Objective> objectives;  // one with no name, for a model that was compiled with a single loss
  bool trains_all = true;             // as opposed to the parameters that the optimizer came with
  bool fitting = false;
  std::vector<Tensor> model_parameters = {};    // as of the latest update_optimizer
  std::vector<OutputKind> training_kinds = {};  // of the outputs, as the latest fit found them

  bool names_outputs() const { return !objectives.front().output.empty(); }
};

/// A ValueError if the model was never compiled.
std::shared_ptr<Compiled> compiled_of(const Layer& model, const char* who);

/// Gives a compiled model's optimizer the parameters that exist by now, under their names in the model. Those from
/// elsewhere stay, as "(other).0" and so on.
void update_optimizer(const Layer& model);

/// The model's outputs in the objectives' order.
std::vector<Tensor> scored_outputs(const Compiled& compiled, const TensorDict& outputs);
void expect_target_count(const char* who, const Compiled& compiled, const data::Batch& batch);

/// "accuracy", or "kind_accuracy" for the output "kind".
std::string log_name(const Objective& objective, const std::string& figure);
std::vector<std::string> log_names(const Compiled& compiled, bool validates);
/// Whether more of a logged figure is better, if its metric says.
std::optional<bool> should_rise(const Compiled& compiled, const std::string& name);

/// Whether the loss takes one class out of several; or yes-or-no answers.
bool has_classes(const Loss& loss);
bool has_answers(const Loss& loss);
/// The labels, with class 0 in place of any that the loss ignores.
Tensor counted_labels(const Loss& loss, const Tensor& labels);

/// "'a', 'b'", or "none".
std::string quoted_names(const std::vector<std::string>& names);
std::string quoted_names(const TensorDict& tensors);

/// Notices the results of sigmoid and softmax, to tell whether a model ends in one.
class ActivationWatch : public Observer {
 public:
  void observe(const Call& call, const Outputs& outputs) override;

  /// "Sigmoid" or "Softmax" if `output` is such a result or a view of one; otherwise empty.
  std::string source_of(const Tensor& output) const;
  /// What each objective's output stands for: as its loss says, or failing that, as its final activation does.
  std::vector<OutputKind> kinds_of(const Compiled& compiled, const std::vector<Tensor>& outputs,
                                   const data::Batch& batch) const;

 private:
  std::vector<TensorDict::Entry> results_;
};

/// A ValueError if the model ends in `activation`, which may be empty, and the loss would apply it again.
void expect_logits(const char* who, const Loss& loss, const std::string& activation);

}  // namespace reel::nn::detail
