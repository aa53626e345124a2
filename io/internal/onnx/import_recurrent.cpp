// RNN, GRU and LSTM. With PyTorch's equations they run on reel's recurrence op, and otherwise a step at a time.
#include <reel/core/internal/ranges.h>
#include <reel/io/internal/onnx/gates.h>
#include <reel/io/internal/onnx/use.h>

#include <algorithm>

namespace reel::io::onnx {
namespace {

using reel::detail::Cell;
using reel::detail::expect_shape;

enum Input : std::uint8_t { kSteps, kInputWeight, kHiddenWeight, kBias, kLengths, kHidden, kMemory, kPeepholes };

Names usual_activations(Cell cell) {
  if (cell == Cell::lstm) return {"Sigmoid", "Tanh", "Tanh"};
  return cell == Cell::gru ? Names{"Sigmoid", "Tanh"} : Names{"Tanh"};
}

// One direction of a layer, in reel's terms.
class Direction {
 public:
  Direction(const Use& u, Cell cell, int number, int count)
      : u_(u), cell_(cell), units_(u[kHiddenWeight].size(-1)), activations_(usual_activations(cell)) {
    const Dim gates = gate_blocks(cell) * units_;
    if (u.integer("hidden_size", units_) != units_)
      fail<ShapeError>("'hidden_size' is not that of R, which is ", u[kHiddenWeight].shape());
    const auto own = [&](Input input, const char* what, const Shape& shape) {
      if (!u[input].defined()) return Tensor();
      const Tensor all =
          (input == kHidden || input == kMemory) && u.flag("layout") ? u[input].transpose(0, 1) : u[input];
      expect_shape("the layer", what, all, spliced(shape, 0, {count, shape[0]}));
      return all.select(0, number);
    };
    x_ = u.flag("layout") ? u[kSteps] : u[kSteps].transpose(0, 1);
    reel::detail::expect_rank("the layer", "X", x_, 3, "a batch of sequences");
    weights_ = {reordered(own(kInputWeight, "W", {gates, x_.shape()[2]})),
                reordered(own(kHiddenWeight, "R", {gates, units_}))};
    if (const Tensor both = own(kBias, "B", {2 * gates}); both.defined()) {
      weights_.bias_ih = reordered(both.narrow(0, 0, gates));
      weights_.bias_hh = reordered(both.narrow(0, gates, gates));
    }
    first_ = {own(kHidden, "initial_h", {x_.shape()[0], units_}), own(kMemory, "initial_c", {x_.shape()[0], units_})};
    peepholes_ = own(kPeepholes, "P", {3 * units_});
    if (u[kLengths].defined()) expect_shape("the layer", "sequence_lens", u[kLengths], {x_.shape()[0]});
    options_ = {.lengths = u[kLengths], .reverse = number == 1 || u.text("direction", "") == "reverse"};
    if (u.has("activations")) {
      const auto& listed = u.get<Names>("activations");
      const auto each = std::ssize(activations_);
      // An RNN's default lists two, whatever its directions.
      if (std::ssize(listed) < count * each) fail<ValueError>("'activations' must have ", count * each, " names");
      activations_.assign(listed.begin() + (number * each), listed.begin() + ((number + 1) * each));
    }
  }

  RecurrentOutput run() const {
    if (u_.has("clip") || peepholes_.defined()) return unrolled();
    if (cell_ == Cell::tanh && activations_[0] == "Relu") return rnn_relu(x_, weights_, first_, options_);
    if (activations_ != usual_activations(cell_)) return unrolled();
    if (cell_ == Cell::gru) return u_.flag("linear_before_reset") ? gru(x_, weights_, first_, options_) : unrolled();
    return cell_ == Cell::lstm ? lstm(x_, weights_, first_, options_) : rnn_tanh(x_, weights_, first_, options_);
  }

 private:
  Tensor block(const Tensor& x, int axis, int i) const { return x.narrow(axis, i * units_, units_); }

  Tensor reordered(const Tensor& gates) const {
    Tensors blocks;
    for (const int place : gate_places(cell_)) blocks.push_back(block(gates, 0, place));
    return cat(blocks);
  }

  Tensor activated(int i, const Tensor& x) const {
    if (activations_[i] == "Sigmoid") return sigmoid(x);
    return activations_[i] == "Tanh" ? tanh(x) : relu(x);
  }

  Tensor gate(int activation, const Tensor& x) const {
    return activated(activation, u_.has("clip") ? clamp(x, -u_.real("clip", 0), u_.real("clip", 0)) : x);
  }

  RecurrentState step(const Tensor& input, const RecurrentState& state) const {
    const Tensor product = linear(state.hidden, weights_.weight_hh, weights_.bias_hh);
    const auto both = [&](int i) { return block(input, 1, i) + block(product, 1, i); };
    if (cell_ == Cell::lstm) {
      const auto peeping = [&](int i, const Tensor& memory) {
        return gate(0, peepholes_.defined() ? both(i) + block(peepholes_, 0, gate_places(cell_)[i]) * memory : both(i));
      };
      const Tensor memory = peeping(1, state.cell) * state.cell + peeping(0, state.cell) * gate(1, both(2));
      return {peeping(3, memory) * activated(2, memory), memory};
    }
    if (cell_ != Cell::gru) return {gate(0, both(0))};
    const Tensor reset = gate(0, both(0));
    const Tensor update = gate(0, both(1));
    const Tensor bias = weights_.bias_hh.defined() ? block(weights_.bias_hh, 0, 2) : Tensor();
    const Tensor recalled = u_.flag("linear_before_reset")
                                ? reset * block(product, 1, 2)
                                : linear(reset * state.hidden, block(weights_.weight_hh, 0, 2), bias);
    return {(1 - update) * gate(1, block(input, 1, 2) + recalled) + update * state.hidden};
  }

  RecurrentOutput unrolled() const {
    constexpr std::int64_t kMostTraced = 512;
    const std::int64_t steps = x_.size(1);
    if (steps > kMostTraced && x_.device().is_meta()) fail<NoDataError>(steps, " steps are too many to trace");
    const Tensor nothing = zeros({x_.shape()[0], units_}, u_.options(x_.dtype()));
    RecurrentState state = first_;
    if (!state.hidden.defined()) state.hidden = nothing;
    if (!state.cell.defined() && cell_ == Cell::lstm) state.cell = nothing;
    const Tensor projected = linear(x_, weights_.weight_ih, weights_.bias_ih);
    Tensor lengths = options_.lengths;
    if (lengths.defined()) lengths = reel::detail::checked_lengths("sequence_lens", lengths, steps, x_.device());
    Tensors outputs;
    for (std::int64_t turn = 0; turn < steps; ++turn) {
      const std::int64_t t = options_.reverse ? steps - 1 - turn : turn;
      const auto if_running = [&](const Tensor& value, const Tensor& otherwise) {
        return lengths.defined() && value.defined() ? where(lengths.unsqueeze(1) > t, value, otherwise) : value;
      };
      const RecurrentState next = step(projected.select(1, t), state);
      outputs.push_back(if_running(next.hidden, nothing));
      state = {if_running(next.hidden, state.hidden), if_running(next.cell, state.cell)};
    }
    if (options_.reverse) std::ranges::reverse(outputs);
    return {steps > 0 ? stack(outputs, 1) : block(projected, 2, 0), state};
  }

  const Use& u_;
  Cell cell_;
  Dim units_;
  Names activations_;
  Tensor x_;
  RecurrentWeights weights_;
  RecurrentState first_;
  Tensor peepholes_;
  RecurrentOptions options_;
};

template <Cell Kind>
Tensors recurrent(const Use& u) {
  const int count = u.text("direction", "") == "bidirectional" ? 2 : 1;
  Tensors outputs;
  Tensors hidden;
  Tensors memory;
  for (int number = 0; number < count; ++number) {
    const auto [output, last] = Direction(u, Kind, number, count).run();
    outputs.push_back(output);
    hidden.push_back(last.hidden);
    memory.push_back(last.cell);
  }
  const auto joined = [](const Tensors& parts, int axis) {
    if (!parts[0].defined()) return Tensor();
    return parts.size() == 1 ? parts[0].unsqueeze(axis) : stack(parts, axis);
  };
  if (u.flag("layout")) return {joined(outputs, 2), joined(hidden, 1), joined(memory, 1)};
  return {joined(outputs, 2).permute({1, 2, 0, 3}), joined(hidden, 0), joined(memory, 0)};
}

}  // namespace

#define REEL_RECURRENT_ATTRIBUTES \
  "activations=Relu|Sigmoid|Tanh clip direction=forward|reverse|bidirectional hidden_size layout=0|1"

std::vector<Rule> recurrent_rules() {
  return {
      {"RNN", 7, 3, 6, REEL_RECURRENT_ATTRIBUTES, {recurrent<Cell::tanh>, 2}},
      {"GRU", 7, 3, 6, REEL_RECURRENT_ATTRIBUTES " linear_before_reset", {recurrent<Cell::gru>, 2}},
      {"LSTM", 7, 3, 8, REEL_RECURRENT_ATTRIBUTES " input_forget=0", {recurrent<Cell::lstm>, 3}},
  };
}

}  // namespace reel::io::onnx
