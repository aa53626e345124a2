// A whole sequence is one op, so a graph can leave its length open. Only the product with the hidden state has to wait
// for the step before: the input's product comes first, and the weights' gradients last, each for all steps at once.
#include <reel/core/ops/recurrent.h>

#include <reel/core/internal/autocast.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/cell.h>
#include <reel/core/internal/ranges.h>

namespace reel {

using detail::Cell;
using detail::op;

namespace {

// The inputs of both ops; the last three are the backward op's alone.
enum Input : std::uint8_t { kProjected, kWeight, kBias, kState, kLengths, kSaved, kOutputGrad, kStateGrad };

Cell cell_of(const Call& call) { return static_cast<Cell>(call.attrs[0].integer()); }

// Gives each step's hidden state [N, T, units], the last state, and what the steps saved, [T, N, blocks * units].
void infer_recurrence(const Call& call, Outputs& out) {
  constexpr const char* kWho = "recurrence";
  if (const std::int64_t cell = call.attrs[0].integer(); cell < 0 || cell > static_cast<int>(Cell::lstm))
    fail<ValueError>("recurrence: there is no cell number ", cell);
  const Cell cell = cell_of(call);
  const Tensor& projected = call.input(kProjected);
  detail::expect_floating(kWho, projected);
  detail::expect_rank(kWho, "the projected input", projected, 3, "[N, T, gates * units]");
  detail::expect_rank(kWho, "weight_hh", call.input(kWeight), 2, "[gates * units, units]");
  const Dim samples = projected.shape()[0];
  const Dim steps = projected.shape()[1];
  const Dim units = call.input(kWeight).shape()[1];
  const Dim gates = gate_blocks(cell) * units;
  const Shape state{samples, state_blocks(cell) * units};
  detail::expect_shape(kWho, "the projected input", projected, {samples, steps, gates});
  detail::expect_shape(kWho, "weight_hh", call.input(kWeight), {gates, units});
  detail::expect_shape(kWho, "the state", call.input(kState), state);
  if (call.input(kBias).defined()) detail::expect_shape(kWho, "bias_hh", call.input(kBias), {gates});
  for (const int i : {kWeight, kBias, kState}) {
    if (call.input(i).defined()) detail::expect_same_dtype(kWho, projected, call.input(i));
  }
  if (const Tensor& lengths = call.input(kLengths); lengths.defined()) {
    detail::expect_shape(kWho, "the lengths", lengths, {samples});
    if (lengths.dtype() != int64) fail<DTypeError>("recurrence: the lengths must be int64, not ", lengths.dtype());
  }
  out.add({samples, steps, units}, projected.dtype());
  out.add(state, projected.dtype());
  out.add({steps, samples, saved_blocks(cell) * units}, detail::widened(projected.dtype()));
}

// Gives the gradients of the projected input and of the first state. Then come the two factors of the weight's
// gradient, with a row for each step and sample: the gradient of the hidden product, and the hidden state before it.
void infer_recurrence_backward(const Call& call, Outputs& out) {
  Outputs forward;
  infer_recurrence(call, forward);
  for (const auto& [input, output] : {std::pair(kOutputGrad, 0), {kStateGrad, 1}, {kSaved, 2}}) {
    if (!call.input(input).defined()) continue;
    detail::expect_shape("recurrence_backward", "each value or gradient", call.input(input), forward[output].shape());
    detail::expect_same_dtype("recurrence_backward", call.input(input), forward[output]);
  }
  const Shape& shape = call.input(kProjected).shape();
  const DType dtype = forward[0].dtype();
  out.add(shape, dtype);
  out.add(forward[1].shape(), dtype);
  out.add({shape[1] * shape[0], shape[2]}, detail::widened(dtype));
  out.add({shape[1] * shape[0], forward[0].shape()[2]}, detail::widened(dtype));
}

void recurrence_gradient(Backward& b) {
  const Outputs parts = apply_all(op<"recurrence_backward">(),
                                  {b.input(kProjected), b.input(kWeight), b.input(kBias), b.input(kState),
                                   b.input(kLengths), b.output(2), b.grad(0), b.grad(1)},
                                  b.attrs());
  b.set(kProjected, parts[0]);
  b.set(kState, parts[1]);
  if (b.needs(kWeight)) b.set(kWeight, matmul(parts[2].transpose(), parts[3]));
  if (b.needs(kBias)) b.set(kBias, sum(parts[2], 0));
}

// The sequence in plain ops, a step at a time. It serves higher derivatives, and so reads nothing that was saved.
class Unrolled {
 public:
  explicit Unrolled(const Call& call)
      : call_(call),
        cell_(cell_of(call)),
        dtype_(call.input(kProjected).dtype()),
        steps_(call.input(kProjected).size(1)),
        units_(call.input(kWeight).size(1)),
        weight_(wide(kWeight)),
        state_(wide(kState)),
        saved_(steps_),
        outputs_(steps_) {
    const Tensor projected = wide(kProjected);
    const Tensor bias = wide(kBias);
    for (std::int64_t turn = 0; turn < steps_; ++turn) {
      const std::int64_t t = step_at(turn);
      const Tensor next = advance(projected.select(1, t), linear(block(state_, 0), weight_, bias), saved_[t]);
      outputs_[t] = if_running(t, block(next, 0));
      state_ = if_running(t, next, state_);
    }
  }

  Outputs forward() const {
    std::vector<Tensor> saved(steps_);
    for (std::int64_t t = 0; t < steps_; ++t) saved[t] = cat(saved_[t], 1);
    return {by_step(outputs_, 1).transpose(0, 1).to(dtype_), state_.to(dtype_), by_step(saved, saved_blocks(cell_))};
  }

  Outputs backward() const {
    const Tensor output_grad = wide(kOutputGrad);
    Tensor state_grad = call_.input(kStateGrad).defined() ? wide(kStateGrad) : zeros_like(state_);
    std::vector<Tensor> input_grads(steps_);
    std::vector<Tensor> product_grads(steps_);
    std::vector<Tensor> before(steps_);
    for (std::int64_t turn = steps_ - 1; turn >= 0; --turn) {
      const std::int64_t t = step_at(turn);
      const Tensor grad =
          output_grad.defined() ? block(state_grad, 0) + output_grad.select(1, t) : block(state_grad, 0);
      const StepGradient step = retreat(saved_[t], grad, state_grad);
      input_grads[t] = if_running(t, step.input);
      product_grads[t] = if_running(t, step.product);
      before[t] = saved_[t][0];
      Tensor earlier = matmul(product_grads[t], weight_);
      if (cell_ == Cell::gru) earlier = earlier + step.direct;
      if (cell_ == Cell::lstm) earlier = cat({earlier, step.direct}, 1);
      state_grad = if_running(t, earlier, state_grad);
    }
    return {by_step(input_grads, gate_blocks(cell_)).transpose(0, 1).to(dtype_), state_grad.to(dtype_),
            by_step(product_grads, gate_blocks(cell_)).flatten(0, 1), by_step(before, 1).flatten(0, 1)};
  }

 private:
  struct StepGradient {
    Tensor input;
    Tensor product;
    Tensor direct = {};  // what reaches the earlier state without passing through the weight
  };

  Tensor wide(Input i) const {
    return call_.input(i).defined() ? call_.input(i).to(detail::widened(dtype_)) : Tensor();
  }
  Tensor block(const Tensor& x, int i) const { return x.narrow(1, i * units_, units_); }
  std::int64_t step_at(std::int64_t turn) const { return call_.attrs[1].flag() ? steps_ - 1 - turn : turn; }

  Tensor if_running(std::int64_t t, const Tensor& value, const Tensor& otherwise = {}) const {
    if (!call_.input(kLengths).defined()) return value;
    const Tensor running = call_.input(kLengths).unsqueeze(1) > t;
    return otherwise.defined() ? where(running, value, otherwise) : where(running, value, 0);
  }

  Tensor by_step(const std::vector<Tensor>& parts, int blocks) const {
    if (!parts.empty()) return stack(parts);
    return zeros({0, state_.shape()[0], blocks * units_}, {.dtype = state_.dtype(), .device = state_.device()});
  }

  Tensor advance(const Tensor& input, const Tensor& product, std::vector<Tensor>& saved) const {
    const auto gate = [&](int i) { return block(input, i) + block(product, i); };
    const Tensor hidden = block(state_, 0);
    if (cell_ == Cell::lstm) {
      saved = {hidden, block(state_, 1), sigmoid(gate(0)), sigmoid(gate(1)), tanh(gate(2)), sigmoid(gate(3))};
      const Tensor memory = saved[3] * saved[1] + saved[2] * saved[4];
      saved.push_back(tanh(memory));
      return cat({saved[5] * saved[6], memory}, 1);
    }
    if (cell_ == Cell::gru) {
      const Tensor reset = sigmoid(gate(0));
      const Tensor fresh = tanh(block(input, 2) + reset * block(product, 2));
      saved = {hidden, reset, sigmoid(gate(1)), fresh, block(product, 2)};
      return fresh + saved[2] * (hidden - fresh);
    }
    saved = {hidden, cell_ == Cell::tanh ? tanh(gate(0)) : relu(gate(0))};
    return saved[1];
  }

  StepGradient retreat(const std::vector<Tensor>& saved, const Tensor& grad, const Tensor& state_grad) const {
    const auto before_sigmoid = [&](const Tensor& g, int i) { return g * saved[i] * (1 - saved[i]); };
    const auto before_tanh = [&](const Tensor& g, int i) { return g * (1 - square(saved[i])); };
    if (cell_ == Cell::lstm) {
      const Tensor memory = block(state_grad, 1) + before_tanh(grad * saved[5], 6);
      const Tensor gates = cat({before_sigmoid(memory * saved[4], 2), before_sigmoid(memory * saved[1], 3),
                                before_tanh(memory * saved[2], 4), before_sigmoid(grad * saved[6], 5)},
                               1);
      return {gates, gates, memory * saved[3]};
    }
    if (cell_ == Cell::gru) {
      const Tensor fresh = before_tanh(grad * (1 - saved[2]), 3);
      const Tensor reset = before_sigmoid(fresh * saved[4], 1);
      const Tensor update = before_sigmoid(grad * (saved[0] - saved[3]), 2);
      return {cat({reset, update, fresh}, 1), cat({reset, update, fresh * saved[1]}, 1), grad * saved[2]};
    }
    const Tensor gate = cell_ == Cell::tanh ? before_tanh(grad, 1) : where(saved[1] <= 0, 0, grad);
    return {gate, gate};
  }

  const Call& call_;
  Cell cell_;
  DType dtype_;
  std::int64_t steps_;
  std::int64_t units_;
  Tensor weight_;
  Tensor state_;
  std::vector<std::vector<Tensor>> saved_;  // for each step, the blocks that cell.h lists
  std::vector<Tensor> outputs_;
};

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
       .optional = bit(kBias) | bit(kLengths),
       .attrs = attrs,
       .infer = infer_recurrence,
       .gradient = recurrence_gradient,
       .saves_inputs = ~0U,
       .saves_outputs = bit(2),
       .constant_outputs = bit(2),
       .decompose = [](const Call& call) { return Unrolled(call).forward(); }},
      {.name = "recurrence_backward",
       .inputs = 8,
       .optional = bit(kBias) | bit(kLengths) | bit(kOutputGrad) | bit(kStateGrad),
       .attrs = attrs,
       .infer = infer_recurrence_backward,
       .decompose = [](const Call& call) { return Unrolled(call).backward(); }},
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
