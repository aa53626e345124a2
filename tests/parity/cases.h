// reel's side of scripts/check-parity. Each case here has one of the same name in the Python file beside its source,
// and so has each row of the op table. A case's name starts with the name of the function or class that it checks.
#pragma once

#include <reel/core/tensor_dict.h>
#include <reel/optim/optimizer.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tests/ops/table.h"

namespace reel::nn {
class Layer;
}

namespace reel::test {

/// What one run of a case started from, and what it gave.
struct Record {
  TensorDict given;
  TensorDict results;
};

struct Run {
  std::string label;
  Params params;
  std::function<void(Record&)> fill;
};

struct Case {
  std::string name;
  std::vector<Run> runs;
};

/// The loss of a small regression, as a function of the parameters that a case is given: two matrices and a vector.
using Objective = std::function<Tensor()>;

class Cases {
 public:
  /// The small samples of a row, in several dtypes.
  void row(const Row& row);

  /// Compares the results and the inputs' gradients, in float64 and float32. Adding a name again adds a sample.
  void function(const std::string& name, const std::vector<Arg>& inputs, const std::function<Tensors(X)>& function);

  /// Gives PyTorch the state dict of the layer that `make` returns. Compares the results, gradients and buffers of a
  /// call in training, then the results of one in evaluation. `call(layer, x)` returns the results as Tensors.
  template <class Make, class Call>
  void layer(const std::string& name, Make make, const std::vector<Arg>& inputs, Call call) {
    using Made = decltype(make());
    add_layer(
        name, [=] { return std::shared_ptr<nn::Layer>(new Made(make())); }, inputs,
        [=](nn::Layer& made, X x) -> Tensors { return call(static_cast<Made&>(made), x); });
  }
  template <class Make>
  void layer(const std::string& name, Make make, const std::vector<Arg>& inputs) {
    layer(name, make, inputs, call_plainly);
  }

  /// Compares the parameters after eight steps, in float64.
  void optimizer(const std::string& name, const std::function<optim::Optimizer(const Tensors& parameters)>& make);
  /// The same after a loop of the case's own.
  void training(const std::string& name, const std::function<void(const Tensors& parameters, const Objective&)>& train);

  const std::vector<Case>& all() const { return cases_; }

 private:
  static Tensors call_plainly(nn::Layer& layer, X x);
  void add_layer(const std::string& name, const std::function<std::shared_ptr<nn::Layer>()>& make,
                 const std::vector<Arg>& inputs, const std::function<Tensors(nn::Layer&, X)>& call);
  void add(const std::string& name, Run run);

  std::vector<Case> cases_;
};

/// Seeds the inputs of the runs that follow, and reel's generator.
void seed_runs(std::uint64_t seed);

void add_op_cases(Cases& cases);
void add_layer_cases(Cases& cases);
void add_optim_cases(Cases& cases);
void add_algebra_cases(Cases& cases);

}  // namespace reel::test
