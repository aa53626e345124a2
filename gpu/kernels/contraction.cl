// The tiled product behind matmul, linear and convolution; contraction.h describes its operands.
// A group makes ROWS x COLUMNS results, and each item PATCH x PATCH of them, from tiles DEPTH deep in local memory.

#define PATCH 4
#define ITEMS (ROWS * COLUMNS / (PATCH * PATCH))
// Spreads a tile's lines over the banks of local memory, and keeps a patch aligned for one vector load.
#define GAP 4

// The twins of the structs in contraction.h and contraction.cpp.
typedef struct {
  i64 size;
  i64 a;
  i64 other;
  i64 y;
  i64 x;
} Digit;

typedef struct {
  Digit digits[3];
} Counter;

typedef struct {
  Counter rows;
  Counter steps;
  i64 m;
  i64 n;
  i64 k;
  i64 batches;
  i64 split_length;
  i64 splits;
  i64 b_column_stride;
  i64 c_batch_stride;
  i64 a_origin;
  i64 top;
  i64 left;
  i64 height;
  i64 width;
  i32 dtype;
  i32 a_is_along_steps;
  i32 b_is_along_steps;
  i32 has_bias;
  i32 relu;
  i32 unused;
} Geometry;

// What a row or a step adds to the offsets and coordinates.
typedef struct {
  index_t a;
  index_t other;
  index_t y;
  index_t x;
} Place;

FUNCTION Place place_of(const Counter* counter, index_t i) {
  Place place = {0, 0, 0, 0};
#pragma unroll
  for (int d = 2; d >= 0; --d) {
    const index_t rest = d == 0 ? 0 : i / (index_t)counter->digits[d].size;
    const index_t digit = i - rest * (index_t)counter->digits[d].size;
    place.a += digit * (index_t)counter->digits[d].a;
    place.other += digit * (index_t)counter->digits[d].other;
    place.y += digit * (index_t)counter->digits[d].y;
    place.x += digit * (index_t)counter->digits[d].x;
    i = rest;
  }
  return place;
}

FUNCTION void finish(const Geometry* g, GLOBAL u8* c, GLOBAL const u8* bias, index_t batch, index_t row_offset,
                     index_t column, Value sum) {
  if (g->has_bias) sum += load(bias, g->dtype, batch * (index_t)g->n + column);
  if (g->relu && sum < 0) sum = 0;
  store(c, g->dtype, batch * (index_t)g->c_batch_stride + row_offset + column, sum);
}

// Each group along the grid's second axis takes one split of the steps. If there are several, the sums go to `parts`.
KERNEL void contract(BUFFER(u8, c), BUFFER(Value, parts), BUFFER(const u8, a), BUFFER(const u8, b),
                     BUFFER(const u8, bias), Walk a_batches, Walk b_batches, Geometry g) {
  SHARED Value a_tile[DEPTH][ROWS + GAP] __attribute__((aligned(16)));
  SHARED Value b_tile[DEPTH][COLUMNS + GAP] __attribute__((aligned(16)));
  SHARED Place rows[ROWS];
  SHARED Place steps[DEPTH];
  OPEN(c);
  OPEN(parts);
  OPEN(a);
  OPEN(b);
  OPEN(bias);
  const int self = LOCAL_ID(0);
  const index_t m = (index_t)g.m;
  const index_t n = (index_t)g.n;
  const index_t across = (n + COLUMNS - 1) / COLUMNS;
  const index_t down = (m + ROWS - 1) / ROWS;
  const index_t first_column = GROUP_ID(0) % across * COLUMNS;
  const index_t first_row = GROUP_ID(0) / across % down * ROWS;
  const index_t batch = GROUP_ID(0) / across / down;
  const index_t a_start = offset_in(&a_batches, batch) + (index_t)g.a_origin;
  const index_t b_start = offset_in(&b_batches, batch);
  const index_t begin = GROUP_ID(1) * (index_t)g.split_length;
  const index_t end = begin + g.split_length < g.k ? begin + (index_t)g.split_length : (index_t)g.k;
  const int patch_row = self / (COLUMNS / PATCH) * PATCH;
  const int patch_column = self % (COLUMNS / PATCH) * PATCH;

  if (self < ROWS) rows[self] = place_of(&g.rows, first_row + self < m ? first_row + self : 0);
  if (self < DEPTH && begin + self < end) steps[self] = place_of(&g.steps, begin + self);
  Value totals[PATCH][PATCH] = {{0}};
  BARRIER();

  for (index_t first = begin; first < end; first += DEPTH) {
    // Neighbouring items load along whichever axis has the shorter stride.
#pragma unroll
    for (int pass = 0; pass < ROWS * DEPTH / ITEMS; ++pass) {
      const u32 i = pass * ITEMS + self;
      const int step = g.a_is_along_steps ? i % DEPTH : i / ROWS;
      const int row = g.a_is_along_steps ? i / DEPTH : i % ROWS;
      Value value = 0;
      if (first + step < end) {
        const index_t y = (index_t)g.top + rows[row].y + steps[step].y;
        const index_t x = (index_t)g.left + rows[row].x + steps[step].x;
        if (y >= 0 && y < (index_t)g.height && x >= 0 && x < (index_t)g.width)
          value = load(a, g.dtype, a_start + rows[row].a + steps[step].a);
      }
      a_tile[step][row] = value;
    }
#pragma unroll
    for (int pass = 0; pass < COLUMNS * DEPTH / ITEMS; ++pass) {
      const u32 i = pass * ITEMS + self;
      const int step = g.b_is_along_steps ? i % DEPTH : i / COLUMNS;
      const int column = g.b_is_along_steps ? i / DEPTH : i % COLUMNS;
      Value value = 0;
      if (first + step < end && first_column + column < n)
        value = load(b, g.dtype, b_start + steps[step].other + (first_column + column) * (index_t)g.b_column_stride);
      b_tile[step][column] = value;
    }
    BARRIER();

    if (self < DEPTH && first + DEPTH + self < end) steps[self] = place_of(&g.steps, first + DEPTH + self);
    if (first_row + patch_row < m && first_column + patch_column < n) {
      // Summing each tile apart keeps long products accurate.
      Value sums[PATCH][PATCH] = {{0}};
#pragma unroll 4
      for (int step = 0; step < DEPTH; ++step) {
#pragma unroll
        for (int i = 0; i < PATCH; ++i) {
#pragma unroll
          for (int j = 0; j < PATCH; ++j)
            sums[i][j] = plus_product(sums[i][j], a_tile[step][patch_row + i], b_tile[step][patch_column + j]);
        }
      }
#pragma unroll
      for (int i = 0; i < PATCH; ++i) {
#pragma unroll
        for (int j = 0; j < PATCH; ++j) totals[i][j] = plus(totals[i][j], sums[i][j]);
      }
    }
    BARRIER();
  }

#pragma unroll
  for (int i = 0; i < PATCH; ++i) {
#pragma unroll
    for (int j = 0; j < PATCH; ++j) {
      const index_t row = first_row + patch_row + i;
      const index_t column = first_column + patch_column + j;
      if (row >= m || column >= n) continue;
      if (g.splits > 1) {
        parts[((GROUP_ID(1) * (index_t)g.batches + batch) * m + row) * n + column] = totals[i][j];
      } else {
        finish(&g, c, bias, batch, rows[patch_row + i].other, column, totals[i][j]);
      }
    }
  }
}

KERNEL void add_splits(BUFFER(u8, c), BUFFER(const Value, parts), BUFFER(const u8, bias), Geometry g) {
  OPEN(c);
  OPEN(parts);
  OPEN(bias);
  const index_t count = (index_t)(g.batches * g.m * g.n);
  FOR_EACH(i, count) {
    Sum sum = {0, 0};
    for (int split = 0; split < (int)g.splits; ++split) add_to(&sum, parts[split * count + i]);
    const index_t line = i / (index_t)g.n;
    const Place row = place_of(&g.rows, line % (index_t)g.m);
    finish(&g, c, bias, line / (index_t)g.m, row.other, i % (index_t)g.n, sum.total);
  }
}
