// Packed weights, whose layouts core/internal/blocks.h has. Follows values.cl and teams.cl.

#define Q4_0 2
#define Q8_0 8
#define Q4_K 12
#define Q6_K 14

// An item decodes a run of values, which share their scales in every format.
#define RUN 8

FUNCTION float scale_at(GLOBAL const u8* bytes) { return from_float16((u16)(bytes[0] | bytes[1] << 8)); }

// A row has `columns` values. Those of the run that lie past them are not to be used.
FUNCTION void decode_run(int encoding, GLOBAL const u8* row, index_t first, index_t columns, float* values) {
  const int i = (int)(first & 31);
  const int g = (int)(first >> 5 & 7);
  if (encoding == Q8_0) {
    GLOBAL const u8* block = row + (first >> 5) * 34;
    const float scale = scale_at(block);
    for (int j = 0; j < RUN; ++j) values[j] = scale * (float)(i8)block[2 + i + j];
  } else if (encoding == Q4_0) {
    GLOBAL const u8* block = row + (first >> 5) * 18;
    const float scale = scale_at(block);
    for (int j = 0; j < RUN; ++j) values[j] = scale * (float)((block[2 + i % 16 + j] >> (i / 16 * 4) & 15) - 8);
  } else if (encoding == Q4_K) {
    GLOBAL const u8* block = row + (first >> 8) * 144;
    const int m = g < 4 ? block[4 + g] & 63 : (block[8 + g] & 15) | block[g] >> 6 << 4;
    const int n = g < 4 ? block[8 + g] & 63 : block[8 + g] >> 4 | block[4 + g] >> 6 << 4;
    const float scale = scale_at(block) * (float)m;
    const float least = scale_at(block + 2) * (float)n;
    for (int j = 0; j < RUN; ++j)
      values[j] = scale * (float)(block[16 + g / 2 * 32 + i + j] >> (g % 2 * 4) & 15) - least;
  } else if (encoding == Q6_K) {
    GLOBAL const u8* block = row + (first >> 8) * 210;
    const float scale = scale_at(block + 208) * (float)(i8)block[192 + 2 * g + i / 16];
    for (int j = 0; j < RUN; ++j) {
      const int low = block[g / 4 * 64 + g % 2 * 32 + i + j] >> (g / 2 % 2 * 4) & 15;
      const int high = block[128 + g / 4 * 32 + i + j] >> (g % 4 * 2) & 3;
      values[j] = scale * (float)((low | high << 4) - 32);
    }
  } else {
    for (int j = 0; j < RUN; ++j) {
      GLOBAL const u8* pair = row + 2 * (first + j);
      values[j] = first + j < columns ? bits_float((u32)pair[0] << 16 | (u32)pair[1] << 24) : 0.0f;
    }
  }
}

KERNEL void dequantize(BUFFER(STORED(T), out), BUFFER(const u8, blocks), i32 encoding, i64 rows, i64 row_bytes,
                       i64 columns) {
  OPEN(out);
  OPEN(blocks);
  const index_t length = (index_t)columns;
  const index_t runs = (length + RUN - 1) / RUN;
  FOR_EACH(i, rows * runs) {
    const index_t row = i / runs;
    const index_t first = (i - row * runs) * RUN;
    float values[RUN];
    decode_run(encoding, blocks + row * (index_t)row_bytes, first, length, values);
    for (int j = 0; j < RUN; ++j) {
      if (first + j < length) STORE(T, out, row * length + first + j, values[j]);
    }
  }
}

// A team for each element of the result shares the runs of one row of the weight.
KERNEL void qmatmul(BUFFER(u8, out), BUFFER(const u8, x), BUFFER(const u8, blocks), BUFFER(const u8, bias), i32 dtype,
                    i32 encoding, i64 outputs, i64 row_bytes, i64 columns, Teams teams, i32 has_bias, i32 relu) {
  SHARED Value shared[LARGEST_GROUP];
  OPEN(out);
  OPEN(x);
  OPEN(blocks);
  OPEN(bias);
  const Team team = join(&teams);
  const index_t length = (index_t)columns;
  const index_t sample = team.row / (index_t)outputs;
  const index_t output = team.row - sample * (index_t)outputs;
  Value sum = 0;
  FOR_SHARE(run, team) {
    const index_t first = run * RUN;
    float values[RUN];
    decode_run(encoding, blocks + output * (index_t)row_bytes, first, length, values);
    for (int j = 0; j < RUN; ++j) {
      if (first + j < length) sum += (Value)values[j] * load(x, dtype, sample * length + first + j);
    }
  }
  sum = team_sum(shared, &team, sum);
  if (!team.leads) return;
  if (has_bias) sum += load(bias, dtype, output);
  store(out, dtype, team.row, relu && sum <= 0 ? (Value)0 : sum);
}
