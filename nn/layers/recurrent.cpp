#include <reel/nn/layers/recurrent.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/joining.h>
#include <reel/core/ops/random.h>
#include <reel/nn/init.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/blueprint.h>
#include <reel/nn/internal/run.h>
#include <reel/nn/internal/weights.h>

#include <cmath>

namespace reel::nn {
namespace {

using detail::Run;

template <class... More>
void keep_options(const Layer& layer, std::int64_t units, const RecurrentLayerOptions& options, const More&... more) {
  detail::keep_arguments(layer, {{"units", units},
                                 {"layers", options.layers},
                                 {"bias", options.bias},
                                 {"dropout", options.dropout},
                                 {"bidirectional", options.bidirectional},
                                 {"return_sequences", options.return_sequences},
                                 more...});
}

RecurrentLayerOptions common_part(const RNNOptions& options) {
  return {options.layers, options.bias, options.dropout, options.bidirectional, options.return_sequences};
}

Tensor stacked(const std::vector<Tensor>& states) {
  if (!states[0].defined()) return {};
  return states.size() == 1 ? states[0].unsqueeze(0) : stack(states);
}

}  // namespace

Recurrent::Recurrent(const char* name, Function function, int gates, std::int64_t units,
                     const RecurrentLayerOptions& options)
    : name_(name), function_(function), gates_(gates), units_(units), options_(options) {
  detail::expect_at_least(name, "units", units, 1);
  detail::expect_at_least(name, "layers", options.layers, 1);
  detail::expect_fraction(name, "dropout", options.dropout);
}

Recurrent::Recurrent(Recurrent&& other) noexcept = default;
Recurrent& Recurrent::operator=(Recurrent&& other) noexcept = default;
Recurrent::~Recurrent() = default;

// Calls `visit(name, shape)` in PyTorch's order, which is also that of `weights_`.
template <class Visit>
void Recurrent::for_each_weight(Dim features, const Visit& visit) const {
  const Dim rows = Dim(units_) * gates_;
  for (std::int64_t layer = 0; layer < options_.layers; ++layer) {
    for (int direction = 0; direction < directions(); ++direction) {
      const std::string suffix = message("_l", layer, direction == 1 ? "_reverse" : "");
      visit("weight_ih" + suffix, Shape{rows, layer == 0 ? features : Dim(units_) * directions()});
      visit("weight_hh" + suffix, Shape{rows, units_});
      if (!options_.bias) continue;
      visit("bias_ih" + suffix, Shape{rows});
      visit("bias_hh" + suffix, Shape{rows});
    }
  }
}

void Recurrent::initialize(const Shape& input) {
  if (input.size() != 3) fail<ShapeError>(name_, ": the input must be [N, T, features], but is ", input);
  const double bound = 1 / std::sqrt(static_cast<double>(units_));
  weights_.clear();
  for_each_weight(input[2], [&](const std::string& name, const Shape& shape) {
    weights_.push_back(add_parameter(name, init::uniform_(empty(shape), -bound, bound)));
  });
}

Shape Recurrent::input_shape_for(const TensorDict& stored) const {
  const Dim features = detail::stored_shape(stored, "weight_ih_l0", 2)[1];
  for_each_weight(features, [&](const std::string& name, const Shape& shape) {
    detail::expect_stored_as(stored, name.c_str(), shape);
  });
  return {1, 1, features};
}

RecurrentWeights Recurrent::weights(std::int64_t layer, bool reverse) const {
  const Tensor none;
  once_built(none);
  if (layer < 0 || layer >= options_.layers || (reverse && !options_.bidirectional)) {
    fail<IndexError>(name_, ": there is no ", reverse ? "reverse " : "", "layer ", layer, " among ", options_.layers);
  }
  const Tensor* own = &weights_[(layer * directions() + (reverse ? 1 : 0)) * (options_.bias ? 4 : 2)];
  return {own[0], own[1], options_.bias ? own[2] : none, options_.bias ? own[3] : none};
}

RecurrentOutput Recurrent::compute(const Tensor& x, const RecurrentState& state, const Tensor& lengths) const {
  if (x.ndim() != 3) fail<ShapeError>(name_, ": the input must be [N, T, features], but is ", x.shape());
  const auto part_of = [&](const Tensor& whole, std::int64_t part) {
    if (!whole.defined()) return whole;
    if (const Shape shape{options_.layers * directions(), x.shape()[0], units_}; whole.shape() != shape) {
      fail<ShapeError>(name_, ": a state must be [layers * directions, N, units], which is ", shape, ", but is ",
                       whole.shape());
    }
    return whole.select(0, part);
  };
  std::vector<Tensor> hidden;
  std::vector<Tensor> cells;
  Tensor y = x;
  for (std::int64_t layer = 0; layer < options_.layers; ++layer) {
    if (layer > 0) y = dropout(y, options_.dropout, training());
    std::vector<Tensor> outputs;
    for (int direction = 0; direction < directions(); ++direction) {
      const std::int64_t part = layer * directions() + direction;
      const bool reverse = direction == 1;
      const RecurrentOutput result = function_(
          y, weights(layer, reverse), {part_of(state.hidden, part), part_of(state.cell, part)}, {lengths, reverse});
      outputs.push_back(result.output);
      hidden.push_back(result.state.hidden);
      cells.push_back(result.state.cell);
    }
    y = options_.bidirectional ? cat(outputs, 2) : outputs[0];
  }
  return {y, {stacked(hidden), stacked(cells)}};
}

Tensor Recurrent::result_of(const Tensor& x, const Tensor& lengths) const {
  const auto [output, state] = compute(x, {}, lengths);
  if (options_.return_sequences) return output;
  return state.hidden.narrow(0, -directions(), directions()).transpose(0, 1).flatten(1);
}

Tensor Recurrent::forward(const Tensor& x) { return result_of(x, {}); }

Tensor Recurrent::forward(const std::vector<Tensor>& inputs) {
  if (inputs.size() != 2) fail<ValueError>(name_, ": takes x or {x, lengths}, but got ", inputs.size(), " inputs");
  return result_of(inputs[0], inputs[1]);
}

RecurrentOutput Recurrent::run(const Tensor& x, const RecurrentState& state, const Tensor& lengths) {
  RecurrentOutput result;
  const auto step = [&] {
    result = compute(x, state, lengths);
    return result.output;
  };
  if (Run* outer = Run::current()) {
    outer->enter(*this, {&x, 1}, step);
  } else {
    Run own(*this, Run::Purpose::call);
    own.enter(*this, {&x, 1}, step);
    own.commit();
  }
  return result;
}

RNN::RNN(std::int64_t units, const RNNOptions& options)
    : Recurrent("RNN", options.nonlinearity == Nonlinearity::relu ? rnn_relu : rnn_tanh, 1, units,
                common_part(options)) {
  declare_static();
  keep_options(*this, units, common_part(options), detail::Argument("nonlinearity", options.nonlinearity));
  if (options.nonlinearity > Nonlinearity::relu)
    fail<ValueError>("RNN: there is no nonlinearity number ", static_cast<int>(options.nonlinearity));
}

GRU::GRU(std::int64_t units, const RecurrentLayerOptions& options) : Recurrent("GRU", gru, 3, units, options) {
  declare_static();
  keep_options(*this, units, options);
}

LSTM::LSTM(std::int64_t units, const RecurrentLayerOptions& options) : Recurrent("LSTM", lstm, 4, units, options) {
  declare_static();
  keep_options(*this, units, options);
}

}  // namespace reel::nn
