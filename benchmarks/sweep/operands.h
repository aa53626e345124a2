#pragma once

#include <algorithm>
#include <cstdint>

#include "side.h"

namespace sweep {

/// The operands of single ops, each made on first use. Unless its name says otherwise, one is a float32 matrix of
/// `rows`, a multiple of 3, by `columns`, which is even.
class Operands {
 public:
  Operands(std::int64_t row_count, std::int64_t column_count) : rows(row_count), columns(column_count) {}

#define SWEEP_OPERAND(name, ...)                           \
 private:                                                  \
  Tensor name##_;                                          \
                                                           \
 public:                                                   \
  const Tensor& name() {                                   \
    if (!name##_.defined()) name##_ = Tensor(__VA_ARGS__); \
    return name##_;                                        \
  }

  SWEEP_OPERAND(a, drawn({rows, columns}, 1) * 4 - 2)
  SWEEP_OPERAND(b, drawn({rows, columns}, 2) * 4 - 2)
  SWEEP_OPERAND(positive, drawn({rows, columns}, 3) + 0.25)
  SWEEP_OPERAND(target, drawn({rows, columns}, 4))
  SWEEP_OPERAND(leaf, a().detach().requires_grad_())
  SWEEP_OPERAND(transposed, b().reshape({columns, rows}).transpose(0, 1))
  SWEEP_OPERAND(strided, every_other_column(drawn({rows, 2 * columns}, 5)))
  SWEEP_OPERAND(window, drawn({rows, columns + 5}, 6).narrow(1, 2, columns))
  SWEEP_OPERAND(row, drawn({columns}, 7))
  SWEEP_OPERAND(column, drawn({rows, 1}, 8))
  SWEEP_OPERAND(sorted, cumsum(drawn_below(9, {columns}, 9), 0).to(float32) / (4.0 * static_cast<double>(columns)))
  SWEEP_OPERAND(flat, a().flatten())
  SWEEP_OPERAND(cube, a().reshape({3, rows / 3, columns}))
  SWEEP_OPERAND(image, cube().unsqueeze(0))
  SWEEP_OPERAND(mask, a() > 0)
  SWEEP_OPERAND(other_mask, b() > 0)
  SWEEP_OPERAND(doubles, a().to(float64))
  SWEEP_OPERAND(halves, a().to(float16))
  SWEEP_OPERAND(bfloats, a().to(bfloat16))
  SWEEP_OPERAND(longs, drawn_below(columns, {rows, columns}, 10))
  SWEEP_OPERAND(ints, longs().to(int32))
  SWEEP_OPERAND(bytes, drawn_below(256, {rows, columns}, 11).to(uint8))
  SWEEP_OPERAND(row_positions, drawn_below(rows, {rows, columns}, 12))
  SWEEP_OPERAND(row_ids, drawn_below(rows, {rows}, 13))
  SWEEP_OPERAND(column_ids, drawn_below(columns, {columns}, 14))
  SWEEP_OPERAND(labels, drawn_below(columns, {rows}, 15))

  std::int64_t rows;
  std::int64_t columns;
};

}  // namespace sweep
