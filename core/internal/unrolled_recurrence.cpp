#include <reel/core/internal/unrolled_recurrence.h>

#include <reel/core/autocast.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/cell.h>

#include <vector>

namespace reel::detail {
namespace {

using Blocks = std::vector<Tensor>;  // of one step, in the order that cell.h gives

Tensor plus_any(const Tensor& x, const Tensor& y) {
  if (!x.defined() || !y.defined()) return x.defined() ? x : y;
  return x + y;
}

class Unrolled {
 public:
  Unrolled(Attrs attrs, const Tensor& weight, const Tensor& lengths, Dim samples, std::int64_t steps)
      : cell_(static_cast<Cell>(attrs[0].integer())),
        reverse_(attrs[1].flag()),
        dtype_(weight.dtype()),
        samples_(samples),
        steps_(steps),
        units_(weight.size(1)),
        weight_(wide(weight)),
        lengths_(lengths) {}

  Outputs forward(const Tensor& projected, const Tensor& bias, const Tensor& first) const {
    const std::vector<Tensor> inputs = each_step(projected, 1);
    const Tensor wide_bias = wide(bias);
    Tensor state = wide(first);
    std::vector<Tensor> outputs(steps_);
    std::vector<Tensor> saved(steps_);
    for (std::int64_t turn = 0; turn < steps_; ++turn) {
      const std::int64_t t = step_at(turn);
      Blocks kept;
      const Tensor next = advance(inputs[t], linear(block(state, 0), weight_, wide_bias), state, kept);
      saved[t] = if_running(t, cat(kept, 1));
      outputs[t] = if_running(t, block(next, 0));
      state = if_running(t, next, state);
    }
    return {by_step(outputs, 1).transpose(0, 1).to(dtype_), state.to(dtype_), by_step(saved, saved_blocks(cell_))};
  }

  Outputs backward(const Tensor& saved, const Tensor& output_grad, const Tensor& last_grad,
                   const Tensor& saved_grad) const {
    const std::vector<Tensor> values = each_step(saved, 0);
    const std::vector<Tensor> value_grads = each_step(saved_grad, 0);
    const std::vector<Tensor> output_grads = each_step(output_grad, 1);
    Tensor state_grad = last_grad.defined() ? wide(last_grad) : wide_zeros({samples_, state_blocks(cell_) * units_});
    std::vector<Tensor> input_grads(steps_);
    std::vector<Tensor> product_grads(steps_);
    for (std::int64_t turn = steps_ - 1; turn >= 0; --turn) {
      const std::int64_t t = step_at(turn);
      const Tensor grad = plus_any(block(state_grad, 0), output_grads[t]);
      const StepGradient step = retreat(blocks(values[t]), blocks(value_grads[t]), grad, state_grad);
      input_grads[t] = if_running(t, step.input);
      product_grads[t] = if_running(t, step.product);
      Tensor earlier = plus_any(matmul(product_grads[t], weight_), step.hidden);
      if (cell_ == Cell::lstm) earlier = cat({earlier, step.memory}, 1);
      state_grad = if_running(t, earlier, state_grad);
    }
    return {by_step(input_grads, gate_blocks(cell_)).transpose(0, 1).to(dtype_), state_grad.to(dtype_),
            by_step(product_grads, gate_blocks(cell_)).flatten(0, 1)};
  }

 private:
  struct StepGradient {
    Tensor input;
    Tensor product;
    // What reaches the earlier state without passing through the weight, if anything.
    Tensor hidden;
    Tensor memory = {};
  };

  static Tensor wide(const Tensor& x) { return x.defined() ? x.to(widened(x.dtype())) : Tensor(); }
  Tensor wide_zeros(const Shape& shape) const {
    return zeros(shape, {.dtype = weight_.dtype(), .device = weight_.device()});
  }

  std::int64_t step_at(std::int64_t turn) const { return reverse_ ? steps_ - 1 - turn : turn; }
  Tensor if_running(std::int64_t t, const Tensor& value, const Tensor& otherwise = {}) const {
    if (!lengths_.defined()) return value;
    const Tensor running = lengths_.unsqueeze(1) > t;
    return otherwise.defined() ? where(running, value, otherwise) : where(running, value, 0);
  }

  Tensor block(const Tensor& x, int i) const { return x.narrow(1, i * units_, units_); }
  // The parts of an undefined tensor are undefined, here and in `each_step`.
  Blocks blocks(const Tensor& saved) const {
    Blocks parts(saved_blocks(cell_));
    for (int i = 0; saved.defined() && i < saved_blocks(cell_); ++i) parts[i] = block(saved, i);
    return parts;
  }
  std::vector<Tensor> each_step(const Tensor& x, int axis) const {
    return x.defined() ? unbind(wide(x), axis) : std::vector<Tensor>(steps_);
  }
  Tensor by_step(const std::vector<Tensor>& parts, int blocks) const {
    return parts.empty() ? wide_zeros({0, samples_, blocks * units_}) : stack(parts);
  }

  Tensor advance(const Tensor& input, const Tensor& product, const Tensor& state, Blocks& saved) const {
    const auto gate = [&](int i) { return block(input, i) + block(product, i); };
    const Tensor hidden = block(state, 0);
    if (cell_ == Cell::lstm) {
      saved = {hidden, block(state, 1), sigmoid(gate(0)), sigmoid(gate(1)), tanh(gate(2)), sigmoid(gate(3))};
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

  StepGradient retreat(const Blocks& saved, const Blocks& saved_grads, const Tensor& grad,
                       const Tensor& state_grad) const {
    // The whole gradient of a saved block, given what reaches it within the step.
    const auto whole = [&](const Tensor& g, int i) { return plus_any(g, saved_grads[i]); };
    const auto before_sigmoid = [&](const Tensor& g, int i) { return whole(g, i) * saved[i] * (1 - saved[i]); };
    const auto before_tanh = [&](const Tensor& g, int i) { return whole(g, i) * (1 - square(saved[i])); };
    if (cell_ == Cell::lstm) {
      const Tensor memory = block(state_grad, 1) + before_tanh(grad * saved[5], 6);
      const Tensor gates = cat({before_sigmoid(memory * saved[4], 2), before_sigmoid(memory * saved[1], 3),
                                before_tanh(memory * saved[2], 4), before_sigmoid(grad * saved[6], 5)},
                               1);
      return {gates, gates, saved_grads[0], whole(memory * saved[3], 1)};
    }
    if (cell_ == Cell::gru) {
      const Tensor fresh = before_tanh(grad * (1 - saved[2]), 3);
      const Tensor reset = before_sigmoid(fresh * saved[4], 1);
      const Tensor update = before_sigmoid(grad * (saved[0] - saved[3]), 2);
      return {cat({reset, update, fresh}, 1), cat({reset, update, whole(fresh * saved[1], 4)}, 1),
              whole(grad * saved[2], 0)};
    }
    const Tensor gate = cell_ == Cell::tanh ? before_tanh(grad, 1) : where(saved[1] <= 0, 0, whole(grad, 1));
    return {gate, gate, saved_grads[0]};
  }

  Autocast exact_{std::nullopt};
  Cell cell_;
  bool reverse_;
  DType dtype_;
  Dim samples_;
  std::int64_t steps_;
  std::int64_t units_;
  Tensor weight_;
  Tensor lengths_;
};

}  // namespace

Outputs unrolled_recurrence(const Call& call) {
  using namespace recurrence_inputs;
  const Tensor& projected = call.input(kProjected);
  return Unrolled(call.attrs, call.input(kWeight), call.input(kLengths), projected.shape()[0], projected.size(1))
      .forward(projected, call.input(kBias), call.input(kState));
}

Outputs unrolled_recurrence_backward(const Call& call, const Tensor& saved_grad) {
  using namespace recurrence_backward_inputs;
  const Tensor& saved = call.input(kSaved);
  return Unrolled(call.attrs, call.input(kWeight), call.input(kLengths), saved.shape()[1], saved.size(0))
      .backward(saved, call.input(kOutputGrad), call.input(kStateGrad), saved_grad);
}

}  // namespace reel::detail
