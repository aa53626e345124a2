// The ranks compare the tensors' norms, and not their bits, since different processors round differently.
#include <reel/distributed/internal/agreement.h>

#include <reel/core/dispatch.h>
#include <reel/core/error.h>
#include <reel/core/grad_mode.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/joining.h>
#include <reel/distributed/internal/exchange.h>
#include <reel/distributed/internal/world.h>

#include <cmath>
#include <cstdint>
#include <limits>

namespace reel::distributed::detail {
namespace {

constexpr double kTolerance = 1e-4;

// The squared norm of each tensor, on the CPU.
Tensor squared_norms(const std::vector<Tensor>& tensors) {
  static const Op& sum_of_squares = find_op("sum_of_squares");
  std::vector<Tensor> norms;
  norms.reserve(tensors.size());
  for (const Tensor& each : tensors) {
    const Tensor values = each.dtype() == float64 ? each : each.to(float32);
    const std::int64_t all_axes = (std::int64_t{1} << each.ndim()) - 1;
    norms.push_back(apply(sum_of_squares, {values}, {all_axes, false}).to(float32).to(tensors[0].device()));
  }
  return norms.empty() ? zeros({0}) : stack(norms).to(Device());
}

// In a sum of logarithms a small tensor counts as much as a large one. Each has a factor of its own, so that two
// which change in opposite ways do not cancel.
double fingerprint(const Tensor& norms) {
  double total = 0;
  for (std::int64_t i = 0; i < norms.numel(); ++i) {
    const double norm = norms.data<float>()[i];
    const double logarithm = std::isfinite(norm) ? std::log(norm + std::numeric_limits<float>::min()) : 1000;
    total += logarithm * (1 + static_cast<double>(i % 8) / 8);
  }
  return total;
}

void run_compare(const KernelCall& call) {
  World& world = World::get();
  const World::Figures totals =
      world.meet({"steps an optimizer of " + std::to_string(call.attrs[0].integer()) + " parameters"},
                 {fingerprint(call.input(1)), fingerprint(call.input(2)), fingerprint(call.input(3)),
                  call.input(3).numel() == 0 ? 1.0 : 0.0});
  const auto differs = [&](std::size_t figure) {
    for (int rank = 1; rank < world.size(); ++rank) {
      if (std::abs(world.figures_of(rank)[figure] - world.figures_of(0)[figure]) > kTolerance) return true;
    }
    return false;
  };
  if (differs(0)) {
    throw GradientError(
        "step: the ranks have different weights\n  load, change and step them alike on all ranks, or use "
        "distributed::broadcast; if a parameter is in no distributed model, give it to distribute, in {.parameters = "
        "...}");
  }
  if (differs(1)) {
    throw GradientError(
        "step: the ranks have different gradients\n  if a parameter is in no distributed model, give it to distribute, "
        "in {.parameters = ...}; a gradient that did not come from backward, as from autograd::grad, needs all_reduce");
  }
  if (totals[3] == 0 && differs(2)) {
    throw GradientError(
        "step: the ranks' optimizers have different state\n  make a new optimizer after distribute, or call "
        "load_checkpoint on all ranks");
  }
}

}  // namespace

void expect_agreement(const std::vector<Tensor>& parameters, const std::vector<Tensor>& state) {
  static const Op& compare = declare_op({.name = "distributed_compare",
                                         .inputs = 4,
                                         .attrs = {{"parameters", Attr::Kind::integer}},
                                         .infer = [](const Call& /*call*/, Outputs& /*out*/) {},
                                         .mutates = [](int input) { return input == 0; },
                                         .transfers = true,
                                         .kernels = {{.run = run_compare}}});
  const NoGrad no_grad;
  std::vector<Tensor> weights;
  std::vector<Tensor> gradients;
  for (const Tensor& parameter : parameters) {
    if (!parameter.grad().defined()) continue;
    weights.push_back(parameter.detach());
    gradients.push_back(parameter.grad());
  }
  apply_all(compare, {turn(), squared_norms(weights), squared_norms(gradients), squared_norms(state)},
            {std::ssize(parameters)});
}

}  // namespace reel::distributed::detail
