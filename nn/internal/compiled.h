// What `compile` keeps, and what ties it to the model.
#pragma once

#include <reel/core/dispatch.h>
#include <reel/nn/layer.h>

#include <memory>
#include <string>
#include <vector>

namespace reel::nn::detail {

struct Compiled {
  optim::Optimizer optimizer;
  Loss loss;
  std::vector<Metric> metrics;
  bool trains_all = true;  // as opposed to the parameters that the optimizer came with
  bool fitting = false;
};

/// A ValueError if the model was never compiled.
std::shared_ptr<Compiled> compiled_of(const Layer& model, const char* who);

/// Gives a compiled model's optimizer the parameters that exist by now.
void update_optimizer(const Layer& model);

/// Notices the results of sigmoid and softmax, to tell whether a model ends in one.
class ActivationWatch : public Observer {
 public:
  void observe(const Call& call, const Outputs& outputs) override;

  /// "Sigmoid" or "Softmax" if `output` is such a result or a view of one; otherwise empty.
  std::string source_of(const Tensor& output) const;

 private:
  std::vector<TensorDict::Entry> results_;
};

/// A ValueError if the model ends in `activation`, which may be empty, and the loss would apply it again.
void expect_logits(const char* who, const Loss& loss, const std::string& activation);

}  // namespace reel::nn::detail
