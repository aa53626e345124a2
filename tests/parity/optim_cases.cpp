// Optimizers, schedules, losses, metrics, and derivatives of functions.
#include <reel/autograd/functional.h>
#include <reel/autograd/recompute.h>
#include <reel/nn/losses.h>
#include <reel/nn/metrics.h>
#include <reel/optim/optim.h>

#include "tests/parity/cases.h"

namespace reel::test {
namespace {

using namespace optim;
using T = const Tensor&;

constexpr int kSteps = 8;

// SGD, where `step(optimizer, loss, number)` does each step's work once the gradients are cleared.
void add_loop(Cases& cases, const std::string& name,
              const std::function<void(Optimizer&, const Objective&, int number)>& step) {
  cases.training(name, [=](X p, const Objective& loss) {
    SGD optimizer(p, {.lr = 0.1, .momentum = 0.5});
    for (int number = 0; number < kSteps; ++number) {
      optimizer.zero_grad();
      step(optimizer, loss, number);
    }
  });
}

void add_lbfgs(Cases& cases, const std::string& name, const LBFGSOptions& options) {
  cases.training(name, [=](X p, const Objective& loss) {
    LBFGS optimizer(p, options);
    for (int step = 0; step < 2; ++step) {
      optimizer.step([&] {
        optimizer.zero_grad();
        Tensor value = loss();
        value.backward();
        return value;
      });
    }
  });
}

void add_optimizers(Cases& cases) {
  cases.optimizer("SGD", [](X p) { return SGD(p, {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01}); });
  cases.optimizer("SGD with nesterov", [](X p) { return SGD(p, {.momentum = 0.8, .nesterov = true}); });
  cases.optimizer("Adam", [](X p) { return Adam(p); });
  cases.optimizer("Adam with options", [](X p) { return Adam(p, {0.05, 0.7, 0.9, 0.01, 0.1}); });
  cases.optimizer("AdamW", [](X p) { return AdamW(p); });
  cases.optimizer("AdamW in groups", [](X p) {
    AdamW optimizer(p, {.lr = 0.05, .weight_decay = 0.3});
    optimizer.add_group({p[1]}, {{"lr", 0.01}, {"beta1", 0.5}});
    optimizer.add_group({p[2]}, {{"weight_decay", 0}});
    return optimizer;
  });
  cases.optimizer("RMSprop", [](X p) { return RMSprop(p); });
  cases.optimizer("RMSprop with options", [](X p) { return RMSprop(p, {0.02, 0.9, 0.01, 0.1, 0.6, true}); });
  cases.optimizer("Adagrad", [](X p) { return Adagrad(p); });
  cases.optimizer("Adagrad with options", [](X p) { return Adagrad(p, {0.1, 0.2, 0.1, 0.5, 0.01}); });
  cases.optimizer("Muon", [](X p) { return Muon(p); });
  cases.optimizer("Muon with options", [](X p) {
    return Muon(p, {.lr = 0.05, .momentum = 0.8, .nesterov = false, .ns_steps = 3, .match_rms_adamw = true});
  });
  add_lbfgs(cases, "LBFGS", {.lr = 0.2, .max_iter = 4, .history_size = 3});
  add_lbfgs(cases, "LBFGS with strong_wolfe", {.max_iter = 6, .strong_wolfe = true});
  add_lbfgs(cases, "LBFGS with long trials", {.lr = 30, .max_iter = 3, .max_eval = 20, .strong_wolfe = true});
  add_lbfgs(cases, "LBFGS with short trials", {.lr = 0.001, .max_iter = 3, .max_eval = 20, .strong_wolfe = true});

  const auto add_clipping = [&](const std::string& name, void (*clip)(const Parameters&)) {
    add_loop(cases, name, [=](Optimizer& optimizer, const Objective& loss, int /*number*/) {
      loss().backward();
      clip(optimizer.named_parameters());
      optimizer.step();
    });
  };
  add_clipping("clip_grad_norm_", [](const Parameters& p) { clip_grad_norm_(p, 0.5); });
  add_clipping("clip_grad_norm_ of order 3", [](const Parameters& p) { clip_grad_norm_(p, 0.5, 3); });
  add_clipping("clip_grad_norm_ of the largest", [](const Parameters& p) { clip_grad_norm_(p, 0.2, kInf); });
  add_clipping("clip_grad_value_", [](const Parameters& p) { clip_grad_value_(p, 0.1); });
  add_loop(cases, "GradientAccumulator", [](Optimizer& optimizer, const Objective& loss, int /*number*/) {
    GradientAccumulator accumulator(optimizer);
    accumulator.backward(loss(), 3);
    accumulator.backward(sqrt(loss()), 2);
    accumulator.average();
    optimizer.step();
  });
  // The loss depends on the scale, so that the parameters show its course.
  cases.training("GradScaler", [](X p, const Objective& loss) {
    SGD optimizer(p, {.lr = 0.01, .momentum = 0.5});
    GradScaler scaler({.init_scale = 4, .growth_interval = 2});
    for (int step = 0; step < kSteps; ++step) {
      optimizer.zero_grad();
      scaler.scale(loss() * (step == 1 || step == 4 ? kInf : scaler.current_scale())).backward();
      scaler.step(optimizer);
    }
  });
}

// The results are the rates of two groups, as a schedule steps through the input's figures.
void add_schedule(Cases& cases, const std::string& name, Schedule (*make)(const Optimizer&)) {
  cases.function(name, {in({20}).over(1, 2).constant()}, [=](X x) {
    SGD optimizer({ones({1})}, {.lr = 0.5});
    optimizer.add_group({ones({1})}, {{"lr", 0.2}});
    Schedule schedule = make(optimizer);
    Values rates;
    for (const double figure : x[0].to_vector<double>()) {
      rates.insert(rates.end(), {optimizer.lr(0), optimizer.lr(1)});
      schedule.step(figure);
    }
    return Tensors{tensor(rates)};
  });
}

void add_schedules(Cases& cases) {
  using O = const Optimizer&;
  add_schedule(cases, "WarmupLR", [](O o) -> Schedule { return WarmupLR(o, {6}); });
  add_schedule(cases, "StepLR", [](O o) -> Schedule { return StepLR(o, {3}); });
  add_schedule(cases, "CosineAnnealingLR", [](O o) -> Schedule { return CosineAnnealingLR(o, {20, 0.05}); });
  add_schedule(cases, "CosineAnnealingLR with warm-up",
               [](O o) -> Schedule { return CosineAnnealingLR(o, {.total_steps = 20, .warmup_steps = 4}); });
  add_schedule(cases, "OneCycleLR", [](O o) -> Schedule { return OneCycleLR(o, {21}); });
  add_schedule(cases, "LambdaLR", [](O o) -> Schedule {
    return LambdaLR(o, [](std::int64_t step) { return 1 / static_cast<double>(1 + step); });
  });
  add_schedule(cases, "ReduceLROnPlateau", [](O o) -> Schedule { return ReduceLROnPlateau(o, {.patience = 2}); });
  add_schedule(cases, "ReduceLROnPlateau with options",
               [](O o) -> Schedule { return ReduceLROnPlateau(o, {0.5, 1, 0.1, 2, 0.06, true}); });
}

void add_loss_classes(Cases& cases) {
  const auto add = [&](const std::string& name, const Arg& target, nn::Loss (*make)(T weights)) {
    cases.function(name, {in({6, 4}).over(-3, 3), target.constant(), in({4}).over(0.5, 2).constant()},
                   [=](X x) { return Tensors{make(x[2])(x[0], x[1])}; });
  };
  const Arg shares = in({6, 4}).over(0, 1);
  add("MeanSquaredError", shares, [](T) -> nn::Loss { return nn::MeanSquaredError(); });
  add("L1Loss", shares, [](T) -> nn::Loss { return nn::L1Loss(); });
  add("Huber", shares, [](T) -> nn::Loss { return nn::Huber(); });
  add("KLDivergence", shares, [](T) -> nn::Loss { return nn::KLDivergence(); });
  add("BinaryCrossEntropy", shares, [](T w) -> nn::Loss { return nn::BinaryCrossEntropy({.pos_weight = w}); });
  add("CrossEntropy", exactly({6}, {0, 3, 1, 2, 1, 3}).as(always<int64>),
      [](T w) -> nn::Loss { return nn::CrossEntropy({true, w, 1, 0.1}); });
}

// The inputs are the output, the target and the samples' weights, which are given in two batches.
void update_in_halves(nn::Metric& metric, X x) {
  for (const std::int64_t first : {0, 30}) {
    metric.update(x[0].narrow(0, first, 30), x[1].narrow(0, first, 30), x[2].narrow(0, first, 30));
  }
}

void add_metrics(Cases& cases) {
  using enum nn::Average;
  const auto add = [&](const std::string& name, const nn::Loss& loss, const Arg& output, const Arg& target,
                       const std::vector<nn::Metric>& metrics) {
    cases.function(name, {output.constant(), target, in({60}).over(0.5, 2).constant()}, [=](X x) {
      Values figures;
      for (const nn::Metric& each : metrics) {
        nn::Metric metric = each.fresh();
        metric.adapt_to(loss);
        update_in_halves(metric, x);
        figures.push_back(metric.result());
      }
      return Tensors{tensor(figures)};
    });
  };
  const auto three_scores = [](const std::vector<nn::Average>& averages) {
    std::vector<nn::Metric> metrics;
    for (const nn::Average average : averages) {
      metrics.insert(metrics.end(), {nn::Precision({average}), nn::Recall({average}), nn::F1Score({average})});
    }
    return metrics;
  };
  const nn::CrossEntropy of_classes;
  const nn::BinaryCrossEntropy of_answers;
  const Arg scores = in({60, 4}).over(-3, 3);
  const Arg classes = positions({60}, 0, 4);
  const Arg answers = positions({60, 4}, 0, 2);
  add("Accuracy", of_classes, scores, classes, {nn::Accuracy(), nn::TopKAccuracy(2), nn::ConfusionMatrix()});
  add("F1Score of classes", of_classes, scores, classes, three_scores({macro, micro, weighted}));
  add("F1Score of several answers", of_answers, scores, answers, three_scores({macro, micro, weighted}));
  add("F1Score of one answer", of_answers, in({60}).over(-3, 3), positions({60}, 0, 2), three_scores({binary, macro}));
  add("AUC of classes", of_classes, scores, classes, {nn::AUC()});
  // On a grid, so that two scores share a bin only if they are equal.
  add("AUC of answers", of_answers, scores.over(-3, 3, 0.125), answers, {nn::AUC()});
  add("MeanAbsoluteError", of_answers, scores, answers, {nn::MeanAbsoluteError()});
  cases.function("ConfusionMatrix", {scores.constant(), classes, in({60}).over(0.5, 2).constant()}, [](X x) {
    nn::ConfusionMatrix confusion;
    update_in_halves(confusion, x);
    return Tensors{confusion.matrix()};
  });
}

void add_derivatives(Cases& cases) {
  const auto layer = [](X x) { return tanh(matmul(x[0], x[1])) * x[0][0][0]; };
  const std::vector<Arg> point{in({2, 3}), in({3})};
  cases.function("jacobian", point, [=](X x) { return autograd::jacobian(layer, x, {true}); });
  cases.function("hessian", point,
                 [=](X x) { return autograd::hessian([&](X y) { return sum(layer(y)); }, x, {true})[0]; });
  cases.function("vjp", point, [=](X x) { return autograd::vjp(layer, x, x[0].select(1, 0), {true}).products; });
  cases.function("jvp", point, [=](X x) { return Tensors{autograd::jvp(layer, x, x, {true}).product}; });
  cases.function("recompute", point,
                 [=](X x) { return autograd::recompute([=](X y) { return Tensors{layer(y)}; }, x); });
}

}  // namespace

void add_optim_cases(Cases& cases) {
  add_optimizers(cases);
  add_schedules(cases);
  add_loss_classes(cases);
  add_metrics(cases);
  add_derivatives(cases);
}

}  // namespace reel::test
