#include "tests/parity/cases.h"

#include <reel/autograd/grad.h>
#include <reel/nn/layer.h>

#include <algorithm>
#include <random>

#include "tests/ops/trial.h"

namespace reel::test {
namespace {

// The op table has the larger samples checked against its references.
constexpr std::int64_t kMostElements = 6000;
constexpr int kSteps = 8;

std::mt19937_64 seeds;

Tensor fresh(const Arg& arg, DType dtype) {
  return Placed(draw(arg, arg.dtype(dtype), seeds()), arg.dtype(dtype), Placement::contiguous).tensor();
}

Tensor snapshot(const Tensor& x) { return x.detach().clone(); }
std::string numbered(const std::string& name, std::size_t number) { return name + " " + std::to_string(number); }

// Those that can have a gradient go into `variables`, if there are to be any.
Tensors draw_inputs(const std::vector<Arg>& args, DType dtype, Record& record, TensorDict* variables) {
  Tensors inputs;
  for (const Arg& arg : args) {
    const std::string name = numbered("input", inputs.size());
    const Tensor& x = inputs.emplace_back(arg.present ? fresh(arg, dtype) : Tensor());
    record.given.set(name, arg.present ? snapshot(x) : x);
    if (variables == nullptr || !arg.has_gradient || !is_floating(x.dtype())) continue;
    variables->set(name, x.requires_grad_());
    record.given.set("variable " + name, Tensor());
  }
  return inputs;
}

void record_results(const std::string& name, const Tensors& results, Record& record) {
  for (std::size_t i = 0; i < results.size(); ++i) record.results.set(numbered(name, i), snapshot(results[i]));
}

// Each floating-point result gets a random upstream gradient.
void record_gradients(const Tensors& results, const TensorDict& variables, Record& record) {
  if (variables.empty()) return;
  Tensor total;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!is_floating(results[i].dtype())) continue;
    const Tensor upstream = fresh(in(sizes_of(results[i].shape())).over(-1, 1), results[i].dtype());
    record.given.set(numbered("upstream", i), upstream);
    const Tensor term = sum(results[i] * upstream);
    total = total.defined() ? total + term : term;
  }
  if (total.defined() && total.requires_grad()) total.backward();
  for (const auto& [name, x] : variables) {
    record.results.set("gradient of " + name, x.grad().defined() ? x.grad() : zeros_like(x));
  }
}

Run run_of(const Sample& sample, DType dtype, const std::function<Tensors(X)>& function, bool with_gradients) {
  const auto fill = [=](Record& record) {
    TensorDict variables;
    const Tensors results = function(draw_inputs(sample.args, dtype, record, with_gradients ? &variables : nullptr));
    record_results("result", results, record);
    record_gradients(results, variables, record);
  };
  return {label_of(sample, dtype), sample.params, fill};
}

}  // namespace

void seed_runs(std::uint64_t seed) {
  seeds.seed(seed);
  manual_seed(seeds());
}

void Cases::add(const std::string& name, Run run) {
  const auto known = std::ranges::find(cases_, name, &Case::name);
  (known == cases_.end() ? cases_.emplace_back(Case{name, {}}) : *known).runs.push_back(std::move(run));
}

void Cases::row(const Row& row) {
  for (const bool extreme : {false, true}) {
    for (const Sample& sample : extreme ? row.extreme_samples : row.samples) {
      if (weight_of(sample) > kMostElements) continue;
      const auto function = [&row, &sample](X x) { return Tensors{row.function(x, sample.params)}; };
      for (const DType dtype : {float64, float32, int64, uint8, bool_}) {
        if (!row.takes(dtype) || (extreme && !is_floating(dtype))) continue;
        Run run = run_of(sample, dtype, function, row.is_differentiable && !extreme);
        if (extreme) run.label += ", extreme";
        add(row.name, std::move(run));
      }
    }
  }
}

void Cases::function(const std::string& name, const std::vector<Arg>& inputs,
                     const std::function<Tensors(X)>& function) {
  for (const DType dtype : {float64, float32}) add(name, run_of({inputs, {}}, dtype, function, true));
}

Tensors Cases::call_plainly(nn::Layer& layer, X x) { return {x.size() == 1 ? layer(x[0]) : layer(x)}; }

void Cases::add_layer(const std::string& name, const std::function<std::shared_ptr<nn::Layer>()>& make,
                      const std::vector<Arg>& inputs, const std::function<Tensors(nn::Layer&, X)>& call) {
  for (const DType dtype : {float64, float32}) {
    const auto fill = [=](Record& record) {
      TensorDict variables;
      const Tensors x = draw_inputs(inputs, dtype, record, &variables);
      const std::shared_ptr<nn::Layer> layer = make();
      layer->to(dtype).to(test_device());
      {
        const NoGrad no_grad;
        call(*layer, x);
        // Initial values such as zeros and ones would hide a parameter that is misused.
        for (const Tensor& p : layer->parameters()) p += fresh(in(sizes_of(p.shape())).over(-0.2, 0.2), p.dtype());
      }
      for (const auto& [key, value] : layer->state_dict()) record.given.set("state " + key, snapshot(value));
      for (const auto& [key, value] : layer->named_parameters()) variables.set(key, value);

      const Tensors results = call(layer->train(), x);
      record_results("result", results, record);
      record_gradients(results, variables, record);
      for (const auto& [key, value] : layer->named_buffers()) record.results.set("buffer " + key, snapshot(value));
      record_results("evaluation", call(layer->eval(), x), record);
    };
    add(name, {label_of({inputs, {}}, dtype), {}, fill});
  }
}

void Cases::training(const std::string& name, const std::function<void(const Tensors&, const Objective&)>& train) {
  const auto fill = [=](Record& record) {
    const Tensors x =
        draw_inputs({in({12, 3}), in({12, 2}), in({5, 3}), in({2, 5}), in({5})}, float64, record, nullptr);
    const Tensors parameters = {x[2].requires_grad_(), x[3].requires_grad_(), x[4].requires_grad_()};
    train(parameters, [&] { return mse_loss(linear(tanh(linear(x[0], x[2], x[4])), x[3]), x[1]); });
    record_results("parameter", parameters, record);
  };
  add(name, {"float64", {}, fill});
}

void Cases::optimizer(const std::string& name, const std::function<optim::Optimizer(const Tensors&)>& make) {
  training(name, [=](const Tensors& parameters, const Objective& loss) {
    optim::Optimizer optimizer = make(parameters);
    for (int step = 0; step < kSteps; ++step) {
      optimizer.zero_grad();
      loss().backward();
      optimizer.step();
    }
  });
}

}  // namespace reel::test
