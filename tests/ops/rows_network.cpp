// Losses, normalisation and optimizer steps.
#include <reel/core/dispatch.h>

#include <cmath>

#include "tests/ops/references.h"
#include "tests/ops/table.h"

namespace reel::test {
namespace {

using T = const Tensor&;

// A loss's param is its Reduction.
constexpr std::int64_t kMean = 0;
constexpr std::int64_t kSum = 1;
constexpr std::int64_t kNone = 2;

template <class Options>
Row& add_loss(Table& table, const std::string& name, Tensor (*function)(T, T, const Options&),
              Array (*of_each_sample)(A)) {
  const auto reference = [=](A x, P p) {
    const Array losses = of_each_sample(x);
    return p[0] == kNone ? losses : reduce(losses, Sizes{}, false, p[0] == kMean ? plain::average : plain::total);
  };
  return table.add(
                  name, [=](X x, P p) { return function(x[0], x[1], {static_cast<Reduction>(p[0])}); }, reference)
      .on(is_floating);
}

void add_pointwise_loss_samples(Row& row, double low, double high) {
  for (const Sizes& shape : {Sizes{2, 3}, {}, {17}, {0}, {3, 5, 7}, {513}}) {
    for (const std::int64_t reduction : {kMean, kSum, kNone}) {
      row.sample({in(shape).over(low, high), in(shape).over(0, 1)}, {reduction});
    }
  }
  row.sample({in({263, 271}).over(low, high), in({263, 271}).over(0, 1)}, {kMean})
      .refuses<ShapeError>({in({4, 1}).over(0, 1), in({4}).over(0, 1)}, {kMean}, {row.name, "[4, 1]", "[4]"})
      .refuses<ShapeError>({in({4}).over(0, 1), in({}).over(0, 1)}, {kMean}, {row.name, "[4]", "[]"});
}

Array squared_errors(A x) {
  return each_element(x, [](const Values& v) { return (v[0] - v[1]) * (v[0] - v[1]); });
}

Array binary_entropies(A x) {
  return each_element(x, [](const Values& v) {
    return -v[1] * std::fmax(std::log(v[0]), -100) - (1 - v[1]) * std::fmax(std::log1p(-v[0]), -100);
  });
}

Array binary_entropies_of_logits(A x) {
  return each_element(
      x, [](const Values& v) { return std::fmax(v[0], 0) - v[0] * v[1] + std::log1p(std::exp(-std::abs(v[0]))); });
}

Array likelihood_losses(A x) { return plain::negative_log_likelihood(x[0], x[1]); }
Array cross_entropies(A x) {
  return plain::negative_log_likelihood(plain::log_softmax(x[0], x[0].rank() == 1 ? 0 : 1), x[1]);
}

const std::vector<Sizes> kLogits = {{3, 4},  {5},      {2, 3, 2}, {2, 3, 2, 2}, {0, 3},    {4, 1},
                                    {1, 2},  {9, 7},   {17, 8},   {64, 10},     {5, 16},   {7, 17},
                                    {3, 33}, {3, 257}, {4, 1000}, {7001, 10},   {71, 1000}};

void add_class_samples(Row& row, double highest) {
  for (const Sizes& logits : kLogits) {
    Sizes labels = logits;
    const std::int64_t classes = logits[logits.size() == 1 ? 0 : 1];
    labels.erase(labels.begin() + (logits.size() == 1 ? 0 : 1));
    for (const std::int64_t reduction : {kMean, kSum, kNone}) {
      row.sample({in(logits).over(highest - 8, highest), positions(labels, 0, classes)}, {reduction});
    }
  }
  row.sample({in({6, 5}), positions({6}, 0, 5).as(always<uint8>)}, {kMean})
      .sample({in({6, 5}), positions({6}, 0, 5).as(always<int32>)}, {kMean})
      .extreme({in({40, 9}).among({-kInf, -1000, 0, 1, 1000}), positions({40}, 0, 9)}, {kNone})
      .extreme({in({40, 3}).among({kNaN, kInf, 0, 1, 2, 3, 4, 5}), positions({40}, 0, 3)}, {kNone})
      .refuses<IndexError>({in({2, 10}), exactly({2}, {3, 10}).as(always<int64>)}, {kMean}, {"10"})
      .refuses<IndexError>({in({2, 10}), exactly({2}, {-1, 3}).as(always<int64>)}, {kMean}, {"-1"})
      .refuses<IndexError>({in({1, 3}), exactly({1}, {0x1p32}).as(always<int64>)}, {kSum}, {"4294967296"})
      .refuses<IndexError>({in({9001, 10}), positions({9001}, 0, 11)}, {kMean}, {"10"})
      .refuses<ShapeError>({in({4, 3}), positions({5}, 0, 3)}, {kMean}, {"[4, 3]", "[5]"})
      .refuses<ShapeError>({in({4, 3}), positions({4, 1}, 0, 3)}, {kMean}, {"[4, 3]", "[4, 1]"})
      .refuses<ShapeError>({in({}), positions({}, 0, 1)}, {kMean}, {"[]"});
}

void add_losses(Table& t) {
  add_pointwise_loss_samples(add_loss(t, "mse_loss", mse_loss, squared_errors).within({.half_epsilons = 2}), -1, 2);
  add_pointwise_loss_samples(add_loss(t, "binary_cross_entropy", binary_cross_entropy, binary_entropies)
                                 .covers({"binary_cross_entropy", "check_probabilities"})
                                 .refuses<ValueError>({exactly({2}, {0.5, 1.5}), in({2}).over(0, 1)}, {kMean}, {"1.5"})
                                 .extreme({exactly({4}, {0, 0, 1, 1}), exactly({4}, {0, 1, 0, 1})}, {kNone}),
                             0.05, 0.95);
  add_pointwise_loss_samples(
      add_loss(t, "binary_cross_entropy_with_logits", binary_cross_entropy_with_logits, binary_entropies_of_logits)
          .extreme({in({40}).among({-1000, -100, 0, 100, 1000}), in({40}).among({0, 0.5, 1})}, {kNone}),
      -4, 4);
  add_class_samples(add_loss(t, "nll_loss", nll_loss, likelihood_losses).covers({"check_classes"}), 0);
  add_class_samples(
      add_loss(t, "cross_entropy", cross_entropy, cross_entropies).covers({"cross_entropy", "cross_entropy_backward"}),
      4);
  Row& soft = add_loss(t, "cross_entropy of soft targets", cross_entropy, cross_entropies);
  for (const Sizes& logits : kLogits) {
    for (const std::int64_t reduction : {kMean, kNone}) {
      soft.sample({in(logits).over(-4, 4), in(logits).over(0, 0.5)}, {reduction});
    }
  }
  soft.sample({in({3, 4}), in({3, 4}).over(0, 1)}, {kSum})
      .extreme({in({9, 11}).among({-1000, 0, 1, 1000}), in({9, 11}).among({0, 0, 0.25})}, {kNone})
      .refuses<ShapeError>({in({4, 3}), in({4, 2})}, {kMean}, {"cross_entropy", "[4, 3]", "[4, 2]"});
}

double population_variance(const Values& v) { return plain::variance(v, 0); }
// Large enough to show in a result, and to keep the variance of two close values from magnifying rounding errors.
constexpr double kEps = 0.05;

// The param has a bit for each axis that the statistics are taken over.
void add_standardize(Table& table) {
  const auto reference = [](A x, P p) {
    Sizes axes;
    for (int axis = 0; axis < x[0].rank(); ++axis) {
      if ((p[0] & bit(axis)) != 0) axes.push_back(axis);
    }
    const Array none = {{}, {}, false};
    return plain::standardise(x[0], reduce(x[0], axes, true, plain::average),
                              reduce(x[0], axes, true, population_variance), none, none, kEps);
  };
  table.add(
           "standardize", [](X x, P p) { return apply(find_op("standardize"), {x[0]}, {p[0], kEps}); }, reference)
      .covers({"standardize", "standardize_backward"})
      .on(is_floating)
      .gives(halves_to_float32)
      .sample({in({3, 4})}, {0b10})
      .sample({in({4, 3})}, {0b01})
      .sample({in({2, 3, 2, 3})}, {0b1010})
      .sample({in({2, 3, 4})}, {0b111})
      .sample({in({0, 3})}, {0b01})
      .sample({in({0, 3})}, {0b10})
      .sample({in({601, 33})}, {0b01})
      .sample({in({2, 20011})}, {0b10})
      .sample({in({71, 67})}, {0b01})
      .sample({in({35, 64})}, {0b01})
      .sample({in({3, 5, 7, 29})}, {0b1101})
      .sample({in({3, 1})}, {0b10})
      .extreme({in({3, 257}).among({10000.1})}, {0b10})
      .extreme({in({20011, 3}).among({10000.1})}, {0b01});
}

// The params are the normalised shape.
void add_layer_norm(Table& table) {
  const auto reference = [](A x, P shape) {
    Sizes axes;
    for (std::int64_t axis = -std::ssize(shape); axis < 0; ++axis) axes.push_back(axis);
    return plain::standardise(x[0], reduce(x[0], axes, true, plain::average),
                              reduce(x[0], axes, true, population_variance), x[1], x[2], kEps);
  };
  Row& row = table.add("layer_norm", [](X x, P p) { return layer_norm(x[0], p, x[1], x[2], kEps); }, reference);
  for (const std::int64_t width : {4, 1, 2, 7, 8, 9, 16, 17, 33, 257, 513}) {
    row.sample({in({3, width}), in({width}), in({width})}, {width});
  }
  row.on(is_floating)
      .sample({in({2, 3, 4}), in({3, 4}), in({3, 4})}, {3, 4})
      .sample({in({2, 3, 4}), absent(), absent()}, {4})
      .sample({in({5}), in({5}), absent()}, {5})
      .sample({in({2, 5}), absent(), in({5})}, {5})
      .sample({in({0, 3}), in({3}), in({3})}, {3})
      .sample({in({263, 271}), in({271}), in({271})}, {271})
      .sample({in({43, 13}), in({13}), in({13})}, {13})  // short rows go in groups, and long ones alone
      .sample({in({43, 13}), absent(), absent()}, {13})
      .sample({in({3, 2051}), absent(), absent()}, {2051})
      .extreme({in({30, 3}).among({kNaN, kInf, 0, 1, 2, 3, 4, 5}), absent(), absent()}, {3})
      .refuses<ShapeError>({in({2, 3}), absent(), absent()}, {4}, {"layer_norm", "[2, 3]", "[4]"})
      .refuses<ShapeError>({in({3}), absent(), absent()}, {2, 3}, {"layer_norm", "[3]", "[2, 3]"})
      .refuses<ShapeError>({in({2, 3}), in({2}), absent()}, {3}, {"layer_norm", "[2]"})
      .refuses<ShapeError>({in({2, 3}), in({3}), in({1, 3})}, {3}, {"layer_norm", "[1, 3]"});
}

// A vector of channels, shaped to broadcast against x.
Array per_channel(Array values, const Array& x) {
  if (values.present) values.shape.resize(x.rank() - 1, 1);
  return values;
}

Array over_batch(const Array& x, const std::function<double(const Values&)>& formula) {
  Sizes axes = {0};
  for (std::int64_t axis = 2; axis < x.rank(); ++axis) axes.push_back(axis);
  return reduce(x, axes, false, formula);
}

// The inputs are x, the running mean and variance, the weight and the bias.
Row& add_batch_norm(Table& table, const std::string& name, Function function, Reference reference, Arg statistic) {
  Row& row = table.add(name, std::move(function), std::move(reference));
  const auto args = [&](const Sizes& shape, const Arg& weight, const Arg& bias) {
    statistic.shape = statistic.present ? Sizes{shape[1]} : Sizes{};
    return std::vector<Arg>{in(shape), statistic, statistic.over(0.5, 2), weight, bias};
  };
  for (const Sizes& shape : {Sizes{4, 3},
                             {2, 3, 4},
                             {2, 2, 3, 2},
                             {1, 2, 5},
                             {5, 1},
                             {3, 0},
                             {9, 17},
                             {3, 9, 5, 7},
                             {2, 33, 3, 3},
                             {2111, 33},
                             {8, 17, 23, 25}}) {
    row.sample(args(shape, in({shape[1]}), in({shape[1]})));
  }
  return row.on(is_floating)
      .sample(args({4, 3}, absent(), absent()))
      .sample(args({4, 3}, absent(), in({3})))
      .refuses<ShapeError>(args({4, 3}, in({4}), in({3})), {}, {"batch_norm", "[4]"})
      .refuses<ShapeError>({in({4}), absent(), absent(), absent(), absent()}, {}, {"batch_norm", "[4]"});
}

Array standardised_channels(A x, const Array& mean, const Array& variance) {
  return plain::standardise(x[0], per_channel(mean, x[0]), per_channel(variance, x[0]), per_channel(x[3], x[0]),
                            per_channel(x[4], x[0]), kEps);
}

void add_batch_norms(Table& table) {
  const auto normalise = [](X x, bool training) {
    return batch_norm(x[0], x[1], x[2], x[3], x[4], {.training = training, .momentum = 0.25, .eps = kEps});
  };
  const auto by_batch = [](A x, P) {
    return standardised_channels(x, over_batch(x[0], plain::average), over_batch(x[0], population_variance));
  };
  add_batch_norm(
      table, "batch_norm in training", [=](X x, P) { return normalise(x, true); }, by_batch, absent())
      .covers({"channel_norm", "channel_norm_backward"})
      .sample({in({0, 3}), absent(), absent(), in({3}), in({3})})
      .sample({in({1, 3}), absent(), absent(), in({3}), in({3})})
      .sample({in({4, 3}), absent(), absent(), in({3}), absent()})
      .sample({in({4, 3}), absent(), absent(), in({3}).constant(), in({3})})
      .sample({in({4, 3}).constant(), absent(), absent(), in({3}), in({3})})
      .extreme({in({20011, 3}).among({10000.1}), absent(), absent(), in({3}), in({3})});
  add_batch_norm(
      table, "batch_norm in evaluation", [=](X x, P) { return normalise(x, false); },
      [](A x, P) { return standardised_channels(x, x[1], x[2]); }, in({}).constant())
      .sample({in({0, 3}), in({3}).constant(), in({3}).over(1, 2).constant(), in({3}), in({3})})
      .refuses<ShapeError>({in({4, 3}), in({2}), in({3}), absent(), absent()}, {}, {"batch_norm", "[2]"})
      .refuses<ValueError>({in({4, 3}), absent(), absent(), absent(), absent()}, {}, {"batch_norm", "running"});

  const auto running_statistics = [=](X x, P) {
    normalise(x, true);
    return cat({x[1], x[2]});
  };
  const auto blended = [](A x, P) {
    const auto blend = [](const Values& v) { return 0.75 * v[0] + 0.25 * v[1]; };
    Values both = each_element({x[1], over_batch(x[0], plain::average)}, blend).values;
    const Array variance = over_batch(x[0], [](const Values& v) { return plain::variance(v, 1); });
    for (const double value : each_element({x[2], variance}, blend).values) both.push_back(value);
    return Array{{std::ssize(both)}, both};
  };
  add_batch_norm(table, "batch_norm running statistics", running_statistics, blended, in({}).written())
      .without_gradient();
}

// An optimizer's row takes two steps with one gradient, so that the second shows the state that the first stored.
constexpr int kSteps = 2;
const std::vector<Sizes> kParameters = {{2, 3}, {}, {0}, {7}, {8}, {17}, {513}, {5, 3, 3, 3}, {263, 271}};
Arg learning_rate(DTypeRule dtype) { return exactly({}, {0.125}).as(dtype); }
Arg moment(const Sizes& shape) { return in(shape).as(halves_to_float32).written(); }

void add_sgd(Table& table, const std::string& name, const SGDUpdateOptions& rule) {
  const auto function = [=](X x, P) {
    for (int i = 0; i < kSteps; ++i) sgd_update({{x[0], x[1], x[2]}}, x[3], rule);
    return x[0];
  };
  const auto formula = [=](const Values& v) {
    double parameter = v[0];
    double velocity = v[2];
    for (int i = 0; i < kSteps; ++i) {
      const double gradient = v[1] + rule.weight_decay * parameter;
      velocity = rule.momentum * velocity + gradient;
      parameter -= v[3] * (rule.nesterov ? gradient + rule.momentum * velocity : velocity);
    }
    return parameter;
  };
  Row& row = table.add(name, function, [=](A x, P) { return each_element(x, formula); });
  for (const Sizes& shape : kParameters) {
    row.sample({in(shape).written(), in(shape), moment(shape), learning_rate(always<float32>)});
  }
  row.on(is_floating)
      .without_gradient()
      .sample({in({9}).written(), in({9}), moment({9}), learning_rate(always<float64>)})
      .refuses<ShapeError>({in({3}), in({4}), in({3}), in({})}, {}, {"[3]", "[4]"})
      .refuses<ValueError>({in({3}), in({3}), in({3}), in({2})}, {}, {"[2]"})
      .refuses<DTypeError>({in({3}), in({3}).as(always<float64>), in({3}), in({})}, {}, {"float64"});
}

void add_adam(Table& table, const std::string& name, const AdamUpdateOptions& rule) {
  const auto function = [=](X x, P) {
    for (int i = 0; i < kSteps; ++i) adam_update({{x[0], x[1], x[2], x[3], x[4]}}, x[5], rule);
    return x[0];
  };
  const auto formula = [=](const Values& v) {
    double parameter = v[0];
    double mean = v[2];
    double mean_square = v[3];
    for (int i = 1; i <= kSteps; ++i) {
      const double gradient = v[1] + (rule.decoupled ? 0 : rule.weight_decay * parameter);
      if (rule.decoupled) parameter *= 1 - v[5] * rule.weight_decay;
      mean = rule.beta1 * mean + (1 - rule.beta1) * gradient;
      mean_square = rule.beta2 * mean_square + (1 - rule.beta2) * gradient * gradient;
      const double spread = std::sqrt(mean_square / (1 - std::pow(rule.beta2, v[4] + i)));
      parameter -= v[5] * mean / (1 - std::pow(rule.beta1, v[4] + i)) / (spread + rule.eps);
    }
    return parameter;
  };
  Row& row = table.add(name, function, [=](A x, P) { return each_element(x, formula); });
  const Arg step = positions({}, 0, 9).written();
  for (const Sizes& shape : kParameters) {
    row.sample({in(shape).written(), in(shape), moment(shape), moment(shape).over(0.01, 1), step,
                learning_rate(always<float32>)});
  }
  row.on(is_floating)
      .without_gradient()
      .refuses<ShapeError>({in({3}), in({3}), in({3}), in({4}), step, in({})}, {}, {"[3]", "[4]"})
      .refuses<ValueError>({in({3}), in({3}), in({3}), in({3}), in({}), in({})}, {}, {"int64"});
}

}  // namespace

void add_network_rows(Table& table) {
  add_losses(table);
  add_standardize(table);
  add_layer_norm(table);
  add_batch_norms(table);
  add_sgd(table, "sgd_update", {});
  add_sgd(table, "sgd_update with momentum", {.momentum = 0.9, .weight_decay = 0.1});
  add_sgd(table, "sgd_update with nesterov", {.momentum = 0.8, .nesterov = true});
  add_adam(table, "adam_update", {});
  add_adam(table, "adam_update with decay", {.beta1 = 0.8, .beta2 = 0.9, .eps = 0.01, .weight_decay = 0.1});
  add_adam(table, "adam_update decoupled", {.weight_decay = 0.3, .decoupled = true});
}

}  // namespace reel::test
