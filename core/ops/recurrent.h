// One layer of a recurrent network in one direction, with PyTorch's equations. nn::RNN, GRU and LSTM stack these.
#pragma once

#include <reel/core/tensor.h>

namespace reel {

/// G is 1 for a plain RNN, 3 for a GRU (reset, update, new) and 4 for an LSTM (input, forget, cell, output).
struct RecurrentWeights {
  Tensor weight_ih;     ///< [G * units, features]
  Tensor weight_hh;     ///< [G * units, units]
  Tensor bias_ih = {};  ///< [G * units]
  Tensor bias_hh = {};  ///< [G * units]
};

/// Each is [N, units] for a function and [layers * directions, N, units] for a layer. An undefined one is zeros.
struct RecurrentState {
  Tensor hidden = {};
  Tensor cell = {};  ///< Of an LSTM only.

  /// The same values with no history, to carry into the next piece of a long sequence.
  RecurrentState detach() const;
};

/// What a recurrent function gives.
struct RecurrentOutput {
  Tensor output;  ///< The hidden state at each step.
  RecurrentState state;
};

/// Options of `rnn_tanh`, `rnn_relu`, `gru` and `lstm`.
struct RecurrentOptions {
  /// Integers [N] from 0 to T. Steps past a sample's length give zeros and leave its state as it is.
  Tensor lengths = {};
  /// Runs from each sample's last step to its first.
  bool reverse = false;
};

/// From x [N, T, features] to [N, T, units] and the state after the last step.
RecurrentOutput rnn_tanh(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& state = {},
                         const RecurrentOptions& options = {});
RecurrentOutput rnn_relu(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& state = {},
                         const RecurrentOptions& options = {});
RecurrentOutput gru(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& state = {},
                    const RecurrentOptions& options = {});
RecurrentOutput lstm(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& state = {},
                     const RecurrentOptions& options = {});

/// One step, from x [N, features] to the next state.
Tensor rnn_tanh_cell(const Tensor& x, const RecurrentWeights& weights, const Tensor& hidden = {});
Tensor rnn_relu_cell(const Tensor& x, const RecurrentWeights& weights, const Tensor& hidden = {});
Tensor gru_cell(const Tensor& x, const RecurrentWeights& weights, const Tensor& hidden = {});
RecurrentState lstm_cell(const Tensor& x, const RecurrentWeights& weights, const RecurrentState& state = {});

}  // namespace reel
