// Embeddings, recurrent layers and attention.
#include <algorithm>
#include <cmath>

#include "tests/ops/references.h"
#include "tests/ops/table.h"

namespace reel::test {
namespace {

using Index = const Sizes&;

// For results that are rounded between several products.
constexpr Accuracy kChained = {.epsilons = 32, .half_epsilons = 4};

void add_embedding(Table& table) {
  const auto looked_up = [](A x, P) {
    Sizes shape = x[0].shape;
    shape.push_back(x[1].size(1));
    return build(shape, [&](Index i) {
      return x[1].at({static_cast<std::int64_t>(x[0].at({i.begin(), i.end() - 1})), i.back()});
    });
  };
  table.add(
           "embedding", [](X x, P) { return embedding(x[0], x[1]); }, looked_up)
      .covers({"check_range"})
      .on(is_floating)
      .within(kExact)
      .sample({positions({2, 6}, 0, 5), in({5, 3})})
      .sample({positions({}, 0, 5), in({5, 3})})
      .sample({positions({7}, 0, 5).as(always<uint8>), in({5, 1})})
      .sample({positions({0, 2}, 0, 5), in({5, 3})})
      .sample({positions({40, 50}, 0, 65), in({65, 100})})
      .refuses<IndexError>({exactly({2}, {1, 5}).as(always<int64>), in({5, 3})}, {}, {"index 5", "size 5"})
      .refuses<IndexError>({exactly({2}, {-2, 1}).as(always<int64>), in({5, 3})}, {}, {"index -2"})
      .refuses<IndexError>({exactly({1}, {0x1p32}).as(always<int64>), in({5, 3})}, {}, {"4294967296"})
      .refuses<DTypeError>({in({2}), in({5, 3})}, {}, {"embedding", "integers", "float32"})
      .refuses<ShapeError>({positions({2}, 0, 5), in({5})}, {}, {"embedding", "[5]"});
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

// From the two products and the state, which it replaces.
using PlainCell = void (*)(const Values& input, const Values& product, Values& hidden, Values& memory);

template <bool Rectifies>
void plain_rnn(const Values& input, const Values& product, Values& hidden, Values& /*memory*/) {
  for (std::size_t j = 0; j < hidden.size(); ++j)
    hidden[j] = Rectifies ? std::fmax(input[j] + product[j], 0) : std::tanh(input[j] + product[j]);
}

void plain_gru(const Values& input, const Values& product, Values& hidden, Values& /*memory*/) {
  for (std::size_t j = 0, n = hidden.size(); j < n; ++j) {
    const double reset = logistic(input[j] + product[j]);
    const double update = logistic(input[n + j] + product[n + j]);
    hidden[j] = (1 - update) * std::tanh(input[2 * n + j] + reset * product[2 * n + j]) + update * hidden[j];
  }
}

void plain_lstm(const Values& input, const Values& product, Values& hidden, Values& memory) {
  for (std::size_t j = 0, n = hidden.size(); j < n; ++j) {
    const auto gate = [&](std::size_t block) { return input[block * n + j] + product[block * n + j]; };
    memory[j] = logistic(gate(1)) * memory[j] + logistic(gate(0)) * std::tanh(gate(2));
    hidden[j] = logistic(gate(3)) * std::tanh(memory[j]);
  }
}

Values affine(const Array& weight, const double* x, const Array& bias) {
  Values y = bias.present ? bias.values : Values(weight.size(0));
  const double* next = weight.values.data();
  for (double& sum : y) {
    for (std::int64_t j = 0, width = weight.size(1); j < width; ++j) sum += *next++ * x[j];
  }
  return y;
}

// The inputs are x, the four weights, the hidden and cell states, and the lengths. The first param is `reverse`.
// Along axis 1, the result has each step's output unless the second param is set, and then the last states.
Array plain_sequence(PlainCell cell, A x, P p) {
  const std::int64_t steps = x[0].size(1);
  const std::int64_t units = x[2].size(1);
  Array result{{x[0].size(0), (p[1] != 0 ? 0 : steps) + (cell == plain_lstm ? 2 : 1), units}, {}};
  for (std::int64_t sample = 0; sample < x[0].size(0); ++sample) {
    const auto state = [&](const Array& all) {
      return build({units}, [&](Index j) { return all.present ? all.at({sample, j[0]}) : 0; }).values;
    };
    Values hidden = state(x[5]);
    Values memory = state(x[6]);
    Values outputs(steps * units);
    const std::int64_t length = x[7].present ? static_cast<std::int64_t>(x[7].values[sample]) : steps;
    for (std::int64_t turn = 0; turn < length; ++turn) {
      const std::int64_t t = p[0] != 0 ? length - 1 - turn : turn;
      cell(affine(x[1], x[0].values.data() + (sample * steps + t) * x[0].size(2), x[3]),
           affine(x[2], hidden.data(), x[4]), hidden, memory);
      std::ranges::copy(hidden, outputs.begin() + t * units);
    }
    if (p[1] != 0) outputs.clear();
    if (cell != plain_lstm) memory.clear();
    for (const Values* part : {&outputs, &hidden, &memory})
      result.values.insert(result.values.end(), part->begin(), part->end());
  }
  return result;
}

void add_recurrent(Table& table, const std::string& name, decltype(&gru) function, PlainCell cell, std::int64_t gates) {
  const auto joined = [=](X x, P p) {
    const auto [output, state] = function(x[0], {x[1], x[2], x[3], x[4]}, {x[5], x[6]}, {x[7], p[0] != 0});
    Tensors parts = {output, state.hidden.unsqueeze(1)};
    if (state.cell.defined()) parts.push_back(state.cell.unsqueeze(1));
    return cat({parts.begin() + p[1], parts.end()}, 1);
  };
  const auto args = [&](const Sizes& x, std::int64_t units, bool whole) {
    const double bound = 1 / std::sqrt(static_cast<double>(units));
    const auto weight = [&](const Sizes& shape) { return in(shape).over(-bound, bound); };
    const auto maybe = [&](const Arg& arg) { return whole ? arg : absent(); };
    const Arg state = maybe(in({x[0], units}).over(-1, 1));
    return std::vector<Arg>{in(x),
                            weight({gates * units, x[2]}),
                            weight({gates * units, units}),
                            maybe(weight({gates * units})),
                            maybe(weight({gates * units})),
                            state,
                            gates == 4 ? state : absent(),
                            maybe(positions({x[0]}, 0, x[1] + 1))};
  };
  const auto with = [&](std::size_t i, const Arg& arg) {
    std::vector<Arg> all = args({2, 3, 1}, 2, true);
    all[i] = arg;
    return all;
  };
  Row& row = table.add(name, joined, [=](A x, P p) { return plain_sequence(cell, x, p); })
                 .covers({"recurrence", "recurrence_backward"})
                 .on(is_floating)
                 .within(kChained)
                 .sample(args({2, 2, 1}, 2, false), {0, 0})
                 .sample(with(7, exactly({2}, {3, 1}).as(always<int32>)), {1, 0})
                 .sample(with(7, exactly({2}, {0, 2}).as(always<int64>)), {0, 1})
                 .sample(args({3, 1, 2}, 17, true), {0, 0})
                 .sample(args({0, 2, 1}, 2, true), {0, 0})
                 .sample(args({2, 0, 1}, 2, true), {1, 0})
                 .refuses<IndexError>(with(7, exactly({2}, {3, 4}).as(always<int64>)), {0, 0}, {"length 4", "3 steps"})
                 .refuses<IndexError>(with(7, exactly({2}, {-1, 1}).as(always<int64>)), {0, 0}, {"length -1"})
                 .refuses<DTypeError>(with(7, in({2})), {0, 0}, {name, "lengths", "integers"})
                 .refuses<ShapeError>(with(0, in({2, 3, 5})), {0, 0}, {name, "[2, 3, 5]", "weight_ih"})
                 .refuses<ShapeError>(with(0, in({3, 1})), {0, 0}, {name, "[N, T, features]"})
                 .refuses<ShapeError>(with(5, in({1, 2})), {0, 0}, {name, "hidden state", "[1, 2]"});
  if (gates > 1) row.sample(args({67, 9, 4}, 21, true), {1, 0});  // two bands of samples
  row.sample(args({257, 2, 1}, 2, true), {gates % 2, 0});         // too many for a GPU to take in one launch
}

// The inputs are the query, key, value and mask. The params are `causal`, whether the mask is bool, and `grouped`.
Array plain_attention(A x, P p) {
  Sizes batch;
  for (int i = 0; i < (p[2] != 0 ? 1 : 3); ++i)
    batch = broadcast_sizes(batch, {x[i].shape.begin(), x[i].shape.end() - 2});
  Sizes rows = batch;
  rows.push_back(x[0].size(-2));
  const std::int64_t depth = x[0].size(-1);
  const std::int64_t width = x[2].size(-1);
  Array result{rows, {}};
  result.shape.push_back(width);
  each_index(rows, [&](Index row) {
    const auto start = [&](int input, std::int64_t position) {
      Sizes at = row;
      at.back() = position;
      at.push_back(0);
      if (p[2] != 0) at[at.size() - 3] /= x[0].size(-3) / x[input].size(-3);
      return x[input].values.data() + x[input].position(at);
    };
    const double* query = start(0, row.back());
    const double* key = start(1, 0);
    const double* value = start(2, 0);
    Values mixed(width);
    double total = 0;
    Sizes pair = row;
    pair.push_back(0);
    for (std::int64_t& s = pair.back(); s < x[1].size(-2); ++s, key += depth, value += width) {
      if ((p[0] != 0 && s > row.back()) || (p[1] != 0 && x[3].at(pair) == 0)) continue;
      double score = 0;
      for (std::int64_t e = 0; e < depth; ++e) score += query[e] * key[e] / std::sqrt(static_cast<double>(depth));
      const double weight = std::exp(score + (x[3].present && p[1] == 0 ? x[3].at(pair) : 0));
      total += weight;
      for (std::int64_t e = 0; e < width; ++e) mixed[e] += weight * value[e];
    }
    for (const double sum : mixed) result.values.push_back(total == 0 ? 0 : sum / total);
  });
  return result;
}

void add_attention(Table& table) {
  const auto attend = [](X x, P p) {
    return scaled_dot_product_attention(x[0], x[1], x[2], {.mask = x[3], .causal = p[0] != 0, .grouped = p[2] != 0});
  };
  const Arg blind_row = exactly({3, 2}, {1, 0, 0, 0, 1, 1}).as(always<bool_>);
  const std::string name = "scaled_dot_product_attention";
  table.add(name, attend, plain_attention)
      .covers({"attention", "attention_backward"})
      .on(is_floating)
      .within(kChained)
      .sample({in({2, 2, 3, 2}), in({2, 2, 2, 2}), in({2, 2, 2, 1}), absent()}, {0, 0, 0})
      .sample({in({3, 2}), in({4, 2}), in({4, 3}), absent()}, {1, 0, 0})
      .sample({in({2, 3, 2}), in({2, 2}), in({1, 2, 3}), blind_row}, {0, 1, 0})
      .sample({in({2, 3, 2}), in({2, 2, 2}), in({2, 2, 1}), in({2, 1, 2})}, {1, 0, 0})
      .sample({in({1, 4, 2, 2}), in({1, 2, 3, 2}), in({1, 2, 3, 1}), absent()}, {0, 0, 1})
      .sample({in({2, 1, 2, 2, 1}), in({2, 1, 2, 1}), in({2, 2}), absent()}, {0, 0, 0})
      .sample({in({33, 5}), in({9, 5}), in({9, 17}), mask({33, 9})}, {1, 1, 0})
      .sample({in({0, 3, 2}), in({0, 2, 2}), in({0, 2, 2}), absent()}, {0, 0, 0})
      .sample({in({3, 2}), in({0, 2}), in({0, 2}), absent()}, {1, 0, 0})
      .sample({in({0, 2}), in({3, 2}), in({3, 2}), absent()}, {0, 0, 0})
      .sample({in({2, 3, 70, 17}), in({2, 3, 67, 17}), in({2, 3, 67, 9}), mask({2, 1, 1, 67})}, {1, 1, 0})
      .sample({in({23, 3, 5, 8}), in({23, 3, 6, 8}), in({23, 3, 6, 8}), absent()}, {0, 0, 0})
      .extreme({in({40, 2}), in({2, 2}), in({2, 3}), in({40, 2}).among({-kInf, 0, 1})}, {0, 0, 0})
      .extreme({in({40, 2}).among({kNaN, 0, 1, 2}), in({3, 2}), in({3, 3}), absent()}, {0, 0, 0})
      .refuses<ShapeError>({in({3, 2}), in({4, 3}), in({4, 3}), absent()}, {0, 0, 0}, {name, "[3, 2]", "[4, 3]"})
      .refuses<ShapeError>({in({3, 2}), in({4, 2}), in({5, 2}), absent()}, {0, 0, 0}, {name, "[4, 2]", "[5, 2]"})
      .refuses<ShapeError>({in({3, 2}), in({4, 2}), in({4, 2}), mask({4, 3})}, {0, 1, 0}, {"mask", "[4, 3]", "[3, 4]"})
      .refuses<ShapeError>({in({3, 1, 2}), in({2, 1, 2}), in({2, 1, 2}), absent()}, {0, 0, 1}, {"grouped", "[2, 1, 2]"})
      .refuses<DTypeError>({in({3, 2}), in({4, 2}), in({4, 2}), positions({4}, 0, 2)}, {0, 0, 0}, {"mask", "int64"});
}

// The inputs are x and the positions; the param is `interleaved`.
void add_rotary(Table& table) {
  constexpr double kBase = 50;
  const auto turned = [](A x, P p) {
    const std::int64_t half = x[0].size(-1) / 2;
    return build(x[0].shape, [&](Index i) {
      const std::int64_t pair = p[0] != 0 ? i.back() / 2 : i.back() % half;
      const bool is_first = p[0] != 0 ? i.back() % 2 == 0 : i.back() < half;
      Sizes partner = i;
      partner.back() += (is_first ? 1 : -1) * (p[0] != 0 ? 1 : half);
      const double position = x[1].present ? x[1].at({i.begin(), i.end() - 1}) : static_cast<double>(i[i.size() - 2]);
      const double angle = position / std::pow(kBase, static_cast<double>(pair) / static_cast<double>(half));
      return x[0].at(i) * std::cos(angle) + (is_first ? -1 : 1) * x[0].at(partner) * std::sin(angle);
    });
  };
  table.add(
           "rotary_embedding", [](X x, P p) { return rotary_embedding(x[0], {x[1], kBase, p[0] != 0}); }, turned)
      .on(is_floating)
      .sample({in({2, 3, 4}), absent()}, {0})
      .sample({in({3, 6}), absent()}, {1})
      .sample({in({2, 2, 3, 4}), positions({2, 1, 3}, 0, 9)}, {0})
      .sample({in({0, 4}), absent()}, {0})
      .refuses<ShapeError>({in({2, 3}), absent()}, {0}, {"rotary_embedding", "even", "[2, 3]"})
      .refuses<ShapeError>({in({2, 4}), positions({3}, 0, 9)}, {0}, {"positions", "[3]", "[2]"});
}

}  // namespace

void add_sequence_rows(Table& table) {
  add_embedding(table);
  add_recurrent(table, "rnn_tanh", rnn_tanh, plain_rnn<false>, 1);
  add_recurrent(table, "rnn_relu", rnn_relu, plain_rnn<true>, 1);
  add_recurrent(table, "gru", gru, plain_gru, 3);
  add_recurrent(table, "lstm", lstm, plain_lstm, 4);
  add_attention(table);
  add_rotary(table);
}

}  // namespace reel::test
