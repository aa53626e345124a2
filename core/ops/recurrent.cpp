// A whole sequence is one op, so a graph can leave its length open. Only the product with the hidden state has to wait
// for the step before: the input's product comes first, and the weights' gradients last, each for all steps at once.
#include <reel/core/ops/recurrent.h>

#include <reel/core/internal/autocast.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/cell.h>
#include <reel/core/internal/ranges.h>
#include <reel/core/internal/unrolled_recurrence.h>

namespace reel {

using detail::Cell;
using detail::op;

namespace {

namespace ahead = detail::recurrence_inputs;
namespace back = detail::recurrence_backward_inputs;

// Checks what both ops take.
Cell checked_cell(const Call& call, const Tensor& weight) {
  const char* const who = call.op.name.c_str();
  const std::int64_t number = call.attrs[0].integer();
  if (number < 0 || number > static_cast<int>(Cell::lstm)) fail<ValueError>(who, ": there is no cell number ", number);
  const auto cell = static_cast<Cell>(number);
  detail::expect_floating(who, weight);
  detail::expect_rank(who, "weight_hh", weight, 2, "[gates * units, units]");
  detail::expect_shape(who, "weight_hh", weight, {gate_blocks(cell) * weight.shape()[1], weight.shape()[1]});
  return cell;
}

void check_lengths(const char* who, const Tensor& lengths, Dim samples) {
  if (!lengths.defined()) return;
  detail::expect_shape(who, "the lengths", lengths, {samples});
  if (lengths.dtype() != int64) fail<DTypeError>(who, ": the lengths must be int64, not ", lengths.dtype());
}

void check_if_any(const char* who, const char* what, const Tensor& x, const Shape& shape, const Tensor& weight) {
  if (!x.defined()) return;
  detail::expect_shape(who, what, x, shape);
  detail::expect_same_dtype(who, x, weight);
}

// Gives each step's hidden state [N, T, units], the last state, and what the steps saved, [T, N, blocks * units].
void infer_recurrence(const Call& call, Outputs& out) {
  constexpr const char* kWho = "recurrence";
  const Tensor& projected = call.input(ahead::kProjected);
  const Tensor& weight = call.input(ahead::kWeight);
  const Cell cell = checked_cell(call, weight);
  detail::expect_rank(kWho, "the projected input", projected, 3, "[N, T, gates * units]");
  const Dim samples = projected.shape()[0];
  const Dim steps = projected.shape()[1];
  const Dim gates = weight.shape()[0];
  const Dim units = weight.shape()[1];
  const Shape state{samples, state_blocks(cell) * units};
  check_if_any(kWho, "the projected input", projected, {samples, steps, gates}, weight);
  check_if_any(kWho, "the state", call.input(ahead::kState), state, weight);
  check_if_any(kWho, "bias_hh", call.input(ahead::kBias), {gates}, weight);
  check_lengths(kWho, call.input(ahead::kLengths), samples);
  out.add({samples, steps, units}, weight.dtype());
  out.add(state, weight.dtype());
  out.add({steps, samples, saved_blocks(cell) * units}, detail::widened(weight.dtype()));
}

// Gives the gradients of the projected input, of the first state and of the hidden product. The last has a row for each
// step and sample, as the saved values have.
void infer_recurrence_backward(const Call& call, Outputs& out) {
  constexpr const char* kWho = "recurrence_backward";
  const Tensor& weight = call.input(back::kWeight);
  const Tensor& saved = call.input(back::kSaved);
  const Cell cell = checked_cell(call, weight);
  detail::expect_rank(kWho, "the saved values", saved, 3, "[T, N, blocks * units]");
  const Dim steps = saved.shape()[0];
  const Dim samples = saved.shape()[1];
  const Dim gates = weight.shape()[0];
  const Dim units = weight.shape()[1];
  const Shape state{samples, state_blocks(cell) * units};
  detail::expect_shape(kWho, "the saved values", saved, {steps, samples, saved_blocks(cell) * units});
  if (const DType wide = detail::widened(weight.dtype()); saved.dtype() != wide)
    fail<DTypeError>(kWho, ": the saved values must be ", wide, ", not ", saved.dtype());
  check_if_any(kWho, "the output's gradient", call.input(back::kOutputGrad), {samples, steps, units}, weight);
  check_if_any(kWho, "the state's gradient", call.input(back::kStateGrad), state, weight);
  check_lengths(kWho, call.input(back::kLengths), samples);
  out.add({samples, steps, gates}, weight.dtype());
  out.add(state, weight.dtype());
  out.add({steps * samples, gates}, saved.dtype());
}

// The saved values are an output with a gradient like any other. So higher derivatives need only them too, and the
// tape does not keep the projected input.
void recurrence_gradient(Backward& b) {
  const Op& backward = op<"recurrence_backward">();
  const Tensor& weight = b.input(ahead::kWeight);
  const Tensor& saved = b.output(2);
  const std::initializer_list<TensorRef> inputs = {weight, saved, b.input(ahead::kLengths), b.grad(0), b.grad(1)};
  const Outputs parts = b.grad(2).defined()
                            ? detail::unrolled_recurrence_backward({backward, inputs, b.attrs()}, b.grad(2))
                            : apply_all(backward, inputs, b.attrs());
  b.set(ahead::kProjected, parts[0]);
  b.set(ahead::kState, parts[1]);
  if (b.needs(ahead::kWeight))
    b.set(ahead::kWeight, matmul(parts[2].transpose(), saved.flatten(0, 1).narrow(1, 0, weight.shape()[1])));
  if (b.needs(ahead::kBias)) b.set(ahead::kBias, sum(parts[2], 0));
}

void check_weights(const char* who, Cell cell, const Tensor& x, const RecurrentWeights& weights) {
  detail::expect_floating(who, x);
  detail::expect_rank(who, "the input", x, 3, "[N, T, features]");
  detail::expect_rank(who, "weight_hh", weights.weight_hh, 2, "[gates * units, units]");
  const Dim units = weights.weight_hh.shape()[1];
  const Dim gates = gate_blocks(cell) * units;
  detail::expect_shape(who, "weight_hh", weights.weight_hh, {gates, units});
  if (const Shape needed{gates, x.shape()[2]}; weights.weight_ih.shape() != needed) {
    fail<ShapeError>(who, ": the input ", x.shape(), " does not fit weight_ih ", weights.weight_ih.shape(), "\n  with ",
                     units, " units and ", needed[1], " features, that would be ", needed);
  }
  if (weights.bias_ih.defined()) detail::expect_shape(who, "bias_ih", weights.bias_ih, {gates});
  if (weights.bias_hh.defined()) detail::expect_shape(who, "bias_hh", weights.bias_hh, {gates});
}

RecurrentOutput run(const char* who, Cell cell, const Tensor& x, const RecurrentWeights& weights,
                    const RecurrentState& state, const RecurrentOptions& options) {
  check_weights(who, cell, x, weights);
  const Dim samples = x.shape()[0];
  const Dim steps = x.shape()[1];
  const Dim units = weights.weight_hh.shape()[1];
  Tensor input = x;
  Tensor lengths;
  if (options.lengths.defined()) {
    detail::expect_shape(who, "the lengths", options.lengths, {samples});
    lengths = detail::checked_lengths(who, options.lengths, steps, x.device());
    // Padding may hold anything, and a NaN there would reach the gradient of weight_ih.
    input = where(arange(steps, {.device = x.device()}).unsqueeze(1) < lengths.reshape({samples, 1, 1}), x, 0);
  }
  // Autocast narrows only this product, since the state's rounding errors would add up from step to step.
  const auto as_weights = [&](const Tensor& y) { return detail::autocasts() ? y.to(weights.weight_hh.dtype()) : y; };
  const Tensor projected = as_weights(linear(input, weights.weight_ih, weights.bias_ih));

  const auto or_zeros = [&](const Tensor& given, const char* what) {
    if (!given.defined()) return zeros({samples, units}, {.dtype = projected.dtype(), .device = x.device()});
    detail::expect_shape(who, what, given, {samples, units});
    Tensor converted = as_weights(given);
    detail::expect_same_dtype(who, projected, converted);
    return converted;
  };
  if (cell != Cell::lstm && state.cell.defined()) fail<ValueError>(who, ": only an LSTM has a cell state");
  Tensor first = or_zeros(state.hidden, "the hidden state");
  if (cell == Cell::lstm) first = cat({first, or_zeros(state.cell, "the cell state")}, 1);

  const Outputs out = apply_all(op<"recurrence">(), {projected, weights.weight_hh, weights.bias_hh, first, lengths},
                                {static_cast<int>(cell), options.reverse});
  if (cell != Cell::lstm) return {out[0], {out[1]}};
  return {out[0], {out[1].narrow(1, 0, units), out[1].narrow(1, units, units)}};
}

RecurrentState step(const char* who, Cell cell, const Tensor& x, const RecurrentWeights& weights,
                    const RecurrentState& state) {
  detail::expect_rank(who, "the input", x, 2, "[N, features]");
  return run(who, cell, x.unsqueeze(1), weights, state, {}).state;
}

}  // namespace

std::vector<Op> detail::recurrent_ops() {
  const std::vector<AttrSpec> attrs = {{"cell", kInteger}, {"reverse", kInteger}};
  return {
      {.name = "recurrence",
       .inputs = 5,
       .optional = bit(ahead::kBias) | bit(ahead::kLengths),
       .attrs = attrs,
       .infer = infer_recurrence,
       .gradient = recurrence_gradient,
       .saves_inputs = bit(ahead::kWeight) | bit(ahead::kLengths),
       .saves_outputs = bit(2),
       .decompose = unrolled_recurrence},
      {.name = "recurrence_backward",
       .inputs = 5,
       .optional = bit(back::kLengths) | bit(back::kOutputGrad) | bit(back::kStateGrad),
       .attrs = attrs,
       .infer = infer_recurrence_backward,
       .decompose = [](const Call& call) { return unrolled_recurrence_backward(call, Tensor()); }},
  };
}

RecurrentState RecurrentState::detach() const {
  return {hidden.defined() ? hidden.detach() : Tensor(), cell.defined() ? cell.detach() : Tensor()};
}

RecurrentOutput rnn_tanh(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& state,
                         const RecurrentOptions& options) {
  return run("rnn_tanh", Cell::tanh, x, weights, state, options);
}

RecurrentOutput rnn_relu(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& state,
                         const RecurrentOptions& options) {
  return run("rnn_relu", Cell::relu, x, weights, state, options);
}

RecurrentOutput gru(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& state,
                    const RecurrentOptions& options) {
  return run("gru", Cell::gru, x, weights, state, options);
}

RecurrentOutput lstm(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& state,
                     const RecurrentOptions& options) {
  return run("lstm", Cell::lstm, x, weights, state, options);
}

Tensor rnn_tanh_cell(const Tensor& x, const RecurrentWeights& weights, const Tensor& hidden) {
  return step("rnn_tanh_cell", Cell::tanh, x, weights, {hidden}).hidden;
}

Tensor rnn_relu_cell(const Tensor& x, const RecurrentWeights& weights, const Tensor& hidden) {
  return step("rnn_relu_cell", Cell::relu, x, weights, {hidden}).hidden;
}

Tensor gru_cell(const Tensor& x, const RecurrentWeights& weights, const Tensor& hidden) {
  return step("gru_cell", Cell::gru, x, weights, {hidden}).hidden;
}

RecurrentState lstm_cell(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& state) {
  return step("lstm_cell", Cell::lstm, x, weights, state);
}

}  // namespace reel
