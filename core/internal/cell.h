// The kinds of recurrent cell, for the `recurrence` op and its kernels. Sizes count blocks of `units` numbers.
#pragma once

#include <cstdint>

namespace reel::detail {

/// Graph files hold these numbers, and gpu/kernels/recurrence.cl has them too.
enum class Cell : std::uint8_t { tanh, relu, gru, lstm };

/// In PyTorch's order. A GRU has reset, update and new; an LSTM has input, forget, cell and output.
constexpr int gate_blocks(Cell cell) { return cell == Cell::lstm ? 4 : (cell == Cell::gru ? 3 : 1); }

/// The hidden state, and then an LSTM's cell state.
constexpr int state_blocks(Cell cell) { return cell == Cell::lstm ? 2 : 1; }

/// What a step keeps for its gradient: the state before it and the activated gates. After those, a GRU has the hidden
/// state's share of the new gate, and an LSTM the tanh of the new cell state. After a sample's end all are 0.
constexpr int saved_blocks(Cell cell) { return state_blocks(cell) + gate_blocks(cell) + (cell >= Cell::gru ? 1 : 0); }

namespace recurrence_inputs {
enum : std::uint8_t { kProjected, kWeight, kBias, kState, kLengths };
}

namespace recurrence_backward_inputs {
enum : std::uint8_t { kWeight, kSaved, kLengths, kOutputGrad, kStateGrad };
}

}  // namespace reel::detail
