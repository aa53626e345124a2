// Recurrent cells, a step or a whole sequence to a launch. core/internal/cell.h gives the blocks' order.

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

// One step of one unit of one sample, which `i` counts.
FUNCTION void advance_unit(GLOBAL Value* outputs, GLOBAL Value* states, GLOBAL Value* all_saved,
                           GLOBAL const Value* projected, GLOBAL const Value* products, GLOBAL const i64* lengths,
                           Step now, index_t i) {
  const index_t units = (index_t)now.units;
  const index_t sample = i / units;
  const index_t by_sample = sample * (index_t)now.steps + (index_t)now.t;
  GLOBAL const Value* input = projected + IN_ROW(by_sample, now.gate_blocks);
  GLOBAL const Value* product = products + IN_ROW(sample, now.gate_blocks);
  GLOBAL Value* state = states + IN_ROW(sample, now.state_blocks);
  GLOBAL Value* saved = all_saved + IN_ROW((index_t)(now.t * now.samples) + sample, now.saved_blocks);
  if (now.has_lengths && now.t >= lengths[sample]) {
    for (int block = 0; block < now.saved_blocks; ++block) BLOCK(saved, block) = 0;
    outputs[IN_ROW(by_sample, 1)] = 0;
    return;
  }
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
    BLOCK(state, 1) = memory;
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
  outputs[IN_ROW(by_sample, 1)] = state[0] = next;
}

// The state's gradient comes in `later_states`, and for the hidden state also in `carried`, which has passed through
// the weight. With a negative `t`, these are only added up.
FUNCTION void retreat_unit(GLOBAL Value* inputs, GLOBAL Value* states, GLOBAL Value* products,
                           GLOBAL const Value* all_saved, GLOBAL const Value* outputs, GLOBAL const Value* later_states,
                           GLOBAL const Value* carried, GLOBAL const i64* lengths, Step now, index_t i) {
  const index_t units = (index_t)now.units;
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
  }
  states[at] = hidden;
  if (now.cell == CELL_LSTM) states[at + units] = memory;
}

KERNEL void advance(BUFFER(Value, outputs), BUFFER(Value, states), BUFFER(Value, all_saved),
                    BUFFER(const Value, projected), BUFFER(const Value, products), BUFFER(const i64, lengths),
                    Step now) {
  OPEN(outputs);
  OPEN(states);
  OPEN(all_saved);
  OPEN(projected);
  OPEN(products);
  OPEN(lengths);
  FOR_EACH(i, now.samples * now.units) advance_unit(outputs, states, all_saved, projected, products, lengths, now, i);
}

KERNEL void retreat(BUFFER(Value, inputs), BUFFER(Value, states), BUFFER(Value, products),
                    BUFFER(const Value, all_saved), BUFFER(const Value, outputs), BUFFER(const Value, later_states),
                    BUFFER(const Value, carried), BUFFER(const i64, lengths), Step now) {
  OPEN(inputs);
  OPEN(states);
  OPEN(products);
  OPEN(all_saved);
  OPEN(outputs);
  OPEN(later_states);
  OPEN(carried);
  OPEN(lengths);
  FOR_EACH(i, now.samples * now.units) {
    retreat_unit(inputs, states, products, all_saved, outputs, later_states, carried, lengths, now, i);
  }
}

// In the two kernels below, a group takes one sample through all the steps.
#define FOR_GROUP(i, count) for (index_t i = LOCAL_ID(0); i < (count); i += GROUP_SIZE(0))

// `row` times a matrix [length, width]. Neighbouring items read neighbouring elements.
FUNCTION void row_product(GLOBAL Value* result, GLOBAL const Value* row, GLOBAL const Value* matrix,
                          GLOBAL const Value* bias, bool has_bias, index_t length, index_t width) {
  FOR_GROUP(column, width) {
    Value sum = 0;
    for (index_t k = 0; k < length; ++k) sum += row[k] * matrix[k * width + column];
    result[column] = has_bias ? sum + bias[column] : sum;
  }
}

KERNEL void advance_all(BUFFER(Value, outputs), BUFFER(Value, states), BUFFER(Value, all_saved),
                        BUFFER(const Value, projected), BUFFER(Value, products), BUFFER(const i64, lengths),
                        BUFFER(const Value, transposed_weight), BUFFER(const Value, bias), i32 has_bias, i32 reverse,
                        Step first) {
  OPEN(outputs);
  OPEN(states);
  OPEN(all_saved);
  OPEN(projected);
  OPEN(products);
  OPEN(lengths);
  OPEN(transposed_weight);
  OPEN(bias);
  Step now = first;
  const index_t sample = GROUP_ID(0);
  const index_t units = (index_t)now.units;
  const index_t gates = now.gate_blocks * units;
  for (i64 turn = 0; turn < now.steps; ++turn) {
    now.t = reverse ? now.steps - 1 - turn : turn;
    row_product(products + sample * gates, states + sample * now.state_blocks * units, transposed_weight, bias,
                has_bias, units, gates);
    BARRIER();
    FOR_GROUP(unit, units) {
      advance_unit(outputs, states, all_saved, projected, products, lengths, now, sample * units + unit);
    }
    BARRIER();
  }
}

KERNEL void retreat_all(BUFFER(Value, inputs), BUFFER(Value, states), BUFFER(Value, products),
                        BUFFER(const Value, all_saved), BUFFER(const Value, outputs), BUFFER(const Value, last_states),
                        BUFFER(Value, carried), BUFFER(const i64, lengths), BUFFER(const Value, weight), i32 reverse,
                        Step first) {
  OPEN(inputs);
  OPEN(states);
  OPEN(products);
  OPEN(all_saved);
  OPEN(outputs);
  OPEN(last_states);
  OPEN(carried);
  OPEN(lengths);
  OPEN(weight);
  Step now = first;
  const index_t sample = GROUP_ID(0);
  const index_t units = (index_t)now.units;
  const index_t gates = now.gate_blocks * units;
  for (i64 turn = 0; turn <= now.steps; ++turn) {
    now.t = turn == now.steps ? -1 : reverse ? turn : now.steps - 1 - turn;
    GLOBAL const Value* later = turn == 0 ? last_states : states;
    FOR_GROUP(unit, units) {
      retreat_unit(inputs, states, products, all_saved, outputs, later, carried, lengths, now,
                   sample * units + unit);
    }
    BARRIER();
    if (now.t >= 0) {
      GLOBAL const Value* product = products + ((index_t)(now.t * now.samples) + sample) * gates;
      row_product(carried + sample * units, product, weight, weight, false, gates, units);
    }
    BARRIER();
    now.has_state_grad = now.has_carried = 1;
  }
}
