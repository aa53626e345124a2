// One step of a recurrent cell, with an item for each sample and unit. core/internal/cell.h gives the blocks' order.

#define CELL_TANH 0
#define CELL_GRU 2
#define CELL_LSTM 3

// The twin of the struct in recurrence.cpp.
typedef struct {
  i64 samples;
  i64 steps;
  i64 units;
  i64 t;
  i32 cell;
  i32 gate_blocks;
  i32 state_blocks;
  i32 saved_blocks;
  i32 has_lengths;
  i32 has_output_grad;
  i32 has_state_grad;
  i32 has_carried;
} Step;

// This item's place in the first block of a row, and its element in another block.
#define IN_ROW(row, blocks) ((row) * (blocks) * units + i % units)
#define BLOCK(place, block) (place)[(block) * units]

FUNCTION Value logistic(Value x) { return (x > 0 ? 1 : exp(-fabs(x))) / (1 + exp(-fabs(x))); }

KERNEL void advance(BUFFER(Value, outputs), BUFFER(Value, states), BUFFER(Value, all_saved),
                    BUFFER(const Value, projected), BUFFER(const Value, products), BUFFER(const i64, lengths),
                    Step now) {
  OPEN(outputs);
  OPEN(states);
  OPEN(all_saved);
  OPEN(projected);
  OPEN(products);
  OPEN(lengths);
  const index_t units = (index_t)now.units;
  FOR_EACH(i, now.samples * now.units) {
    const index_t sample = i / units;
    const index_t by_sample = sample * (index_t)now.steps + (index_t)now.t;
    GLOBAL const Value* input = projected + IN_ROW(by_sample, now.gate_blocks);
    GLOBAL const Value* product = products + IN_ROW(sample, now.gate_blocks);
    GLOBAL Value* state = states + IN_ROW(sample, now.state_blocks);
    GLOBAL Value* saved = all_saved + IN_ROW((index_t)(now.t * now.samples) + sample, now.saved_blocks);
    const bool running = !now.has_lengths || now.t < lengths[sample];
#define GATE(block) (BLOCK(input, block) + BLOCK(product, block))
    const Value hidden = saved[0] = state[0];
    Value next;
    if (now.cell == CELL_LSTM) {
      const Value earlier = BLOCK(saved, 1) = BLOCK(state, 1);
      const Value taken = BLOCK(saved, 2) = logistic(GATE(0));
      const Value kept = BLOCK(saved, 3) = logistic(GATE(1));
      const Value fresh = BLOCK(saved, 4) = tanh(GATE(2));
      const Value shown = BLOCK(saved, 5) = logistic(GATE(3));
      const Value memory = kept * earlier + taken * fresh;
      next = shown * (BLOCK(saved, 6) = tanh(memory));
      if (running) BLOCK(state, 1) = memory;
    } else if (now.cell == CELL_GRU) {
      const Value reset = BLOCK(saved, 1) = logistic(GATE(0));
      const Value update = BLOCK(saved, 2) = logistic(GATE(1));
      const Value share = BLOCK(saved, 4) = BLOCK(product, 2);
      const Value fresh = BLOCK(saved, 3) = tanh(BLOCK(input, 2) + reset * share);
      next = fresh + update * (hidden - fresh);
    } else {
      const Value sum = GATE(0);
      next = BLOCK(saved, 1) = now.cell == CELL_TANH ? tanh(sum) : (sum <= 0 ? 0 : sum);
    }
    if (running) state[0] = next;
    outputs[IN_ROW(by_sample, 1)] = running ? next : 0;
  }
}

// The state's gradient comes in `later_states`, and for the hidden state also in `carried`, which has passed through
// the weight. With a negative `t`, these are only added up.
KERNEL void retreat(BUFFER(Value, inputs), BUFFER(Value, states), BUFFER(Value, products), BUFFER(Value, before),
                    BUFFER(const Value, all_saved), BUFFER(const Value, outputs), BUFFER(const Value, later_states),
                    BUFFER(const Value, carried), BUFFER(const i64, lengths), Step now) {
  OPEN(inputs);
  OPEN(states);
  OPEN(products);
  OPEN(before);
  OPEN(all_saved);
  OPEN(outputs);
  OPEN(later_states);
  OPEN(carried);
  OPEN(lengths);
  const index_t units = (index_t)now.units;
  FOR_EACH(i, now.samples * now.units) {
    const index_t sample = i / units;
    const index_t at = IN_ROW(sample, now.state_blocks);
    Value hidden = (now.has_state_grad ? later_states[at] : 0) + (now.has_carried ? carried[i] : 0);
    Value memory = now.has_state_grad && now.cell == CELL_LSTM ? later_states[at + units] : 0;
    if (now.t >= 0) {
      const index_t by_sample = sample * (index_t)now.steps + (index_t)now.t;
      const index_t by_step = (index_t)(now.t * now.samples) + sample;
      GLOBAL const Value* saved = all_saved + IN_ROW(by_step, now.saved_blocks);
#define BEFORE_SIGMOID(grad, block) ((grad) * BLOCK(saved, block) * (1 - BLOCK(saved, block)))
#define BEFORE_TANH(grad, block) ((grad) * (1 - BLOCK(saved, block) * BLOCK(saved, block)))
      const bool running = !now.has_lengths || now.t < lengths[sample];
      Value gates[4] = {0, 0, 0, 0};
      if (running) {
        const Value grad = hidden + (now.has_output_grad ? outputs[IN_ROW(by_sample, 1)] : 0);
        hidden = 0;
        if (now.cell == CELL_LSTM) {
          memory += BEFORE_TANH(grad * BLOCK(saved, 5), 6);
          gates[0] = BEFORE_SIGMOID(memory * BLOCK(saved, 4), 2);
          gates[1] = BEFORE_SIGMOID(memory * BLOCK(saved, 1), 3);
          gates[2] = BEFORE_TANH(memory * BLOCK(saved, 2), 4);
          gates[3] = BEFORE_SIGMOID(grad * BLOCK(saved, 6), 5);
          memory *= BLOCK(saved, 3);
        } else if (now.cell == CELL_GRU) {
          gates[2] = BEFORE_TANH(grad * (1 - BLOCK(saved, 2)), 3);
          gates[0] = BEFORE_SIGMOID(gates[2] * BLOCK(saved, 4), 1);
          gates[1] = BEFORE_SIGMOID(grad * (saved[0] - BLOCK(saved, 3)), 2);
          hidden = grad * BLOCK(saved, 2);
        } else {
          gates[0] = now.cell == CELL_TANH ? BEFORE_TANH(grad, 1) : (BLOCK(saved, 1) <= 0 ? 0 : grad);
        }
      }
      for (int block = 0; block < 4; ++block) {
        if (block >= now.gate_blocks) break;
        const bool is_reset = running && now.cell == CELL_GRU && block == 2;
        BLOCK(inputs + IN_ROW(by_sample, now.gate_blocks), block) = gates[block];
        BLOCK(products + IN_ROW(by_step, now.gate_blocks), block) = gates[block] * (is_reset ? BLOCK(saved, 1) : 1);
      }
      before[IN_ROW(by_step, 1)] = saved[0];
    }
    states[at] = hidden;
    if (now.cell == CELL_LSTM) states[at + units] = memory;
  }
}
