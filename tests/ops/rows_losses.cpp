// The losses that are composed of other ops, and the options of those in rows_network.cpp.
#include <algorithm>
#include <cmath>

#include "tests/ops/references.h"
#include "tests/ops/table.h"

namespace reel::test {
namespace {

// The first param is the Reduction.
constexpr std::int64_t kMean = 0;
constexpr std::int64_t kSum = 1;
constexpr std::int64_t kNone = 2;
constexpr std::int64_t kBatchMean = 3;

Reduction reduction(P p) { return static_cast<Reduction>(p[0]); }

Array reduced(Array losses, Array sample_weight, P p, double count) {
  if (sample_weight.present) {
    sample_weight.shape.resize(losses.shape.size(), 1);
    losses = each_element({losses, sample_weight}, [](const Values& v) { return v[0] * v[1]; });
  }
  if (p[0] == kNone) return losses;
  if (p[0] == kBatchMean) count = losses.rank() == 0 ? 1 : static_cast<double>(losses.size(0));
  return {{}, {plain::total(losses.values) / (p[0] == kSum ? 1 : count)}};
}

Arg weights(const Sizes& shape) { return in(shape).over(0.25, 2).constant(); }

// The inputs are the prediction, the target and the sample weights.
Row& add_elementwise(Table& table, const std::string& name, const Function& function,
                     double (*formula)(double prediction, double target), const Arg& prediction, const Arg& target) {
  Row& row = table.add(name, function, [=](A x, P p) {
    const Array losses = each_element({x[0], x[1]}, [=](const Values& v) { return formula(v[0], v[1]); });
    return reduced(losses, x[2], p, static_cast<double>(losses.values.size()));
  });
  const auto shaped = [](Arg arg, const Sizes& shape) {
    arg.shape = shape;
    return arg;
  };
  const auto args = [&](const Sizes& shape, const Arg& sample_weight) {
    return std::vector{shaped(prediction, shape), shaped(target, shape), sample_weight};
  };
  for (const std::int64_t how : {kMean, kSum, kNone, kBatchMean}) row.sample(args({3, 5}, weights({3})), {how});
  return row.on(is_floating)
      .within({.half_epsilons = 2})
      .sample(args({2, 3}, weights({2, 3})), {kMean})
      .sample(args({17}, absent()), {kMean})
      .sample(args({}, absent()), {kBatchMean})
      .sample(args({0, 2}, absent()), {kSum})
      .refuses<ShapeError>({shaped(prediction, {4, 1}), shaped(target, {4}), absent()}, {kMean}, {"[4, 1]", "[4]"})
      .refuses<ShapeError>(args({3, 5}, weights({5})), {kMean}, {"sample_weight", "[5]", "[3, 5]"});
}

double binary_entropy(double probability, double target, double pos_weight) {
  const double yes = 0.8 * target + 0.1;
  return -pos_weight * yes * std::log(probability) - (1 - yes) * std::log1p(-probability);
}

void add_elementwise_losses(Table& t) {
  // On grids that keep the error away from the kinks.
  const Arg guess = in({}).over(-2, 2, 0.25);
  const Arg truth = in({}).over(-0.875, 1, 0.25);
  const Arg share = in({}).over(0.05, 0.95);
  add_elementwise(
      t, "mse_loss with weights", [](X x, P p) { return mse_loss(x[0], x[1], {reduction(p), x[2]}); },
      [](double a, double b) { return (a - b) * (a - b); }, guess, truth);
  add_elementwise(
      t, "l1_loss", [](X x, P p) { return l1_loss(x[0], x[1], {reduction(p), x[2]}); },
      [](double a, double b) { return std::abs(a - b); }, guess, truth);
  add_elementwise(
      t, "huber_loss", [](X x, P p) { return huber_loss(x[0], x[1], {reduction(p), x[2], 0.75}); },
      [](double a, double b) {
        return std::abs(a - b) < 0.75 ? (a - b) * (a - b) / 2 : 0.75 * (std::abs(a - b) - 0.375);
      },
      guess, truth)
      .extreme({exactly({4}, {kInf, -kInf, kNaN, 0.75}), exactly({4}, {0, 0, 0, 0}), absent()}, {kNone});
  add_elementwise(
      t, "kl_div", [](X x, P p) { return kl_div(x[0], x[1], {reduction(p), x[2]}); },
      [](double a, double b) { return b == 0 ? 0 : b * (std::log(b) - a); }, in({}).over(-3, 0), share)
      .extreme({exactly({3}, {-1, -kInf, -1}), exactly({3}, {0, 0.5, kNaN}), absent()}, {kNone});
  add_elementwise(
      t, "kl_div of logarithms", [](X x, P p) { return kl_div(x[0], x[1], {reduction(p), x[2], true}); },
      [](double a, double b) { return std::exp(b) * (b - a); }, in({}).over(-3, 0), in({}).over(-3, 0));

  const auto options = [](X x, P p, double pos_weight) -> BinaryLossOptions {
    return {reduction(p), x[2], pos_weight == 1 ? Tensor() : full_like(x[0].detach(), pos_weight), 0.2};
  };
  add_elementwise(
      t, "binary_cross_entropy with smoothing",
      [=](X x, P p) { return binary_cross_entropy(x[0], x[1], options(x, p, 1)); },
      [](double a, double b) { return binary_entropy(a, b, 1); }, share, share);
  add_elementwise(
      t, "binary_cross_entropy_with_logits with pos_weight",
      [=](X x, P p) { return binary_cross_entropy_with_logits(x[0], x[1], options(x, p, 3)); },
      [](double a, double b) { return binary_entropy(1 / (1 + std::exp(-a)), b, 3); }, in({}).over(-3, 3), share);
}

// The inputs are the scores [N, C, ...], the target, the sample weights and the class weights. After the Reduction, the
// params are the smoothing in tenths, and the label to ignore if there is one.
ClassLossOptions class_options(X x, P p) {
  return {reduction(p), x[2], x[3], p.size() > 2 ? std::optional(p[2]) : std::nullopt, static_cast<double>(p[1]) / 10};
}

Array class_losses(const Array& logs, A x, P p) {
  const bool is_soft = x[1].rank() == logs.rank();
  const double smoothing = static_cast<double>(p[1]) / 10;
  Sizes shape = logs.shape;
  shape.erase(shape.begin() + 1);
  double count = 0;
  const Array losses = build(shape, [&](const Sizes& sample) {
    if (p.size() > 2 && x[1].at(sample) == static_cast<double>(p[2])) return 0.0;
    double loss = 0;
    for (std::int64_t c = 0; c < logs.size(1); ++c) {
      Sizes at = sample;
      at.insert(at.begin() + 1, c);
      const double share = is_soft ? x[1].at(at) : x[1].at(sample) == static_cast<double>(c);
      const double weight = x[3].present ? x[3].values[c] : 1;
      loss -= weight * ((1 - smoothing) * share + smoothing / static_cast<double>(logs.size(1))) * logs.at(at);
      count += is_soft ? c == 0 : weight * share;
    }
    return loss;
  });
  return reduced(losses, x[2], p, count);
}

void add_class_samples(Row& row) {
  const Arg scores = in({6, 4}).over(-4, 0);
  const Arg labels = positions({6}, 0, 4);
  const Arg padded = exactly({6}, {3, -100, 0, 1, -100, 3}).as(always<int64>);
  for (const std::int64_t how : {kMean, kSum, kNone, kBatchMean}) {
    row.sample({scores, padded, weights({6}), weights({4})}, {how, 2, -100});
  }
  row.on(is_floating)
      .within({.half_epsilons = 2})
      .sample({scores, labels, absent(), weights({4})}, {kMean, 0})
      .sample({in({0, 4}), positions({0}, 0, 4), weights({0}), weights({4})}, {kSum, 1, 2})
      .sample({scores, labels, absent(), absent()}, {kMean, 1})
      .sample({scores, padded, absent(), absent()}, {kMean, 0, -100})
      .sample({in({2, 3, 2}).over(-4, 0), exactly({2, 2}, {0, 2, 1, 0}).as(always<uint8>), weights({2}), absent()},
              {kMean, 3, 0})
      .extreme({in({2, 3}), exactly({2}, {7, 7}).as(always<int64>), absent(), absent()}, {kMean, 0, 7})
      .refuses<IndexError>({scores, padded, absent(), absent()}, {kMean, 0, -1}, {"-100"})
      .refuses<ShapeError>({scores, labels, absent(), weights({6})}, {kMean, 0}, {"class_weight", "[6]", "[4]"})
      .refuses<ValueError>({scores, labels, absent(), absent()}, {kMean, 11}, {"label_smoothing", "1.1"});
}

void add_class_losses(Table& t) {
  const auto of_logits = [](X x, P p) { return cross_entropy(x[0], x[1], class_options(x, p)); };
  const auto plainly = [](A x, P p) { return class_losses(plain::log_softmax(x[0], 1), x, p); };
  add_class_samples(t.add("cross_entropy with options", of_logits, plainly));
  add_class_samples(t.add(
      "nll_loss with options", [](X x, P p) { return nll_loss(x[0], x[1], class_options(x, p)); },
      [](A x, P p) { return class_losses(x[0], x, p); }));
  const Arg shares = in({3, 4, 2}).over(0, 0.5);
  t.add("cross_entropy of soft targets with options", of_logits, plainly)
      .on(is_floating)
      .within({.half_epsilons = 2})
      .sample({in({3, 4, 2}), shares, weights({3}), weights({4})}, {kMean, 2})
      .sample({in({3, 4, 2}), shares, absent(), weights({4})}, {kNone, 0})
      .sample({in({0, 4}), in({0, 4}), absent(), weights({4})}, {kSum, 1})
      .refuses<ValueError>({in({3, 4, 2}), shares, absent(), absent()}, {kMean, 0, 1}, {"ignore_index"});
}

}  // namespace

void add_loss_rows(Table& table) {
  add_elementwise_losses(table);
  add_class_losses(table);
}

}  // namespace reel::test
