// A stable merge sort of each row, in which every element finds its own place, so that no item waits for another.
// Elements are compared as unsigned keys, which one variant makes from the bits of any dtype.

typedef struct {
  u64 key;
  i64 position;
} Entry;

// `infinity` is that of the format: any greater magnitude is NaN.
FUNCTION u64 float_key(u64 bits, u64 sign, u64 infinity) {
  const u64 magnitude = bits & (sign - 1);
  if (magnitude > infinity) return ~(u64)0;
  return (bits & sign) != 0 ? sign - magnitude : sign + magnitude;
}

FUNCTION u64 key_of(GLOBAL const u8* x, int dtype, index_t i) {
  const u64 top = (u64)1 << 63;
  if (dtype == FLOAT64) return float_key(((GLOBAL const u64*)x)[i], top, (u64)0x7ff << 52);
  if (dtype == FLOAT32) return float_key(((GLOBAL const u32*)x)[i], 0x80000000u, 0x7f800000u);
  if (IS_FLOATING(dtype)) return float_key(((GLOBAL const u16*)x)[i], 0x8000, dtype == FLOAT16 ? 0x7c00 : 0x7f80);
  return (u64)load(x, dtype, i) ^ top;
}

// Makes sorted runs of `run` elements, in which each counts those that go before it.
KERNEL void sort_short_runs(BUFFER(Entry, entries), BUFFER(const u8, x), i32 dtype, i64 count, i64 length, i32 run,
                            u64 inversion) {
  OPEN(entries);
  OPEN(x);
  FOR_EACH(i, count) {
    const index_t position = i % (index_t)length;
    const index_t first = i - position % run;
    const index_t row_end = i - position + (index_t)length;
    const Entry entry = {key_of(x, dtype, i) ^ inversion, position};
    index_t place = first;
    for (index_t other = first; other < row_end && other - first < run; ++other) {
      const u64 key = key_of(x, dtype, other) ^ inversion;
      place += key < entry.key || (key == entry.key && other < i) ? 1 : 0;
    }
    entries[place] = entry;
  }
}

// Merges pairs of runs, whose length is a power of two. Each element bisects the other run.
KERNEL void merge_rows(BUFFER(Entry, merged), BUFFER(const Entry, entries), i64 count, i64 length, i64 run) {
  OPEN(merged);
  OPEN(entries);
  FOR_EACH(i, count) {
    const i64 at = i % (index_t)length;
    const i64 row = i - at;
    const Entry entry = entries[i];
    const i64 own = at & -run;
    const i64 other = own ^ run;
    i64 low = other;
    i64 high = other + run < length ? other + run : length;
    while (low < high) {
      const i64 middle = (low + high) >> 1;
      const u64 key = entries[row + middle].key;
      if (key < entry.key || (key == entry.key && other < own)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    merged[row + (own & other) + (at - own) + (low - other)] = entry;
  }
}

KERNEL void first_positions(BUFFER(i64, out), BUFFER(const Entry, entries), i64 count, i64 length, i64 wanted) {
  OPEN(out);
  OPEN(entries);
  FOR_EACH(i, count) out[i] = entries[i / (index_t)wanted * (index_t)length + i % (index_t)wanted].position;
}

KERNEL void search_rows(BUFFER(i64, out), BUFFER(const u8, sorted), BUFFER(const u8, values), i32 dtype, i64 count,
                        i64 length, i64 per_row, i32 right) {
  OPEN(out);
  OPEN(sorted);
  OPEN(values);
  FOR_EACH(i, count) {
    const index_t row = i / (index_t)per_row * (index_t)length;
    const u64 key = key_of(values, dtype, i);
    index_t low = 0;
    index_t high = (index_t)length;
    while (low < high) {
      const index_t middle = low + (high - low) / 2;
      const u64 met = key_of(sorted, dtype, row + middle);
      if (met < key || (right && met == key)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    out[i] = low;
  }
}
