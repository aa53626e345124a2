// Indexing by tensors. Positions become the offsets of slices. To write, those are sorted, so that one item meets all
// the values for an element, in their order: the result needs no atomics, and has the bits of the CPU's.

#define LARGEST_GROUP 256
// The offset for a position out of range. It sorts last.
#define NOWHERE ((i64)0x7fffffffffffffff)

// The twin of the struct in selection.cpp: one tensor of positions, and the axis that it indexes.
typedef struct {
  Walk walk;
  i64 count;
  i64 limit;
  i64 stride;
  i64 has_earlier;  // whether other axes have left their offsets
} Positions;

FUNCTION i64 offset_of(const Positions* axis, GLOBAL const i64* positions, GLOBAL const i64* earlier, index_t i,
                       GLOBAL Fault* faults) {
  const i64 at = positions[offset_in(&axis->walk, i)];
  const i64 so_far = axis->has_earlier ? earlier[i] : 0;
  if (at < -axis->limit || at >= axis->limit) {
    record_fault(faults, FAULT_INDEX, at, axis->limit, 0);
    return NOWHERE;
  }
  return so_far == NOWHERE ? NOWHERE : so_far + (at < 0 ? at + axis->limit : at) * axis->stride;
}

// For every indexed axis but the last, which the next kernel deals with itself.
KERNEL void add_offsets(BUFFER(i64, offsets), BUFFER(const i64, positions), Positions axis, FAULTS) {
  OPEN(offsets);
  OPEN(positions);
  FOR_EACH(i, axis.count) offsets[i] = offset_of(&axis, positions, offsets, i, faults);
}

FUNCTION void move_bits(GLOBAL u8* to, index_t i, GLOBAL const u8* from, index_t j, int bytes) {
  if (bytes == 4) {
    ((GLOBAL u32*)to)[i] = ((GLOBAL const u32*)from)[j];
  } else if (bytes == 8) {
    ((GLOBAL u64*)to)[i] = ((GLOBAL const u64*)from)[j];
  } else if (bytes == 2) {
    ((GLOBAL u16*)to)[i] = ((GLOBAL const u16*)from)[j];
  } else {
    to[i] = from[j];
  }
}

// A slice that is out of range is taken as zeros.
KERNEL void take(BUFFER(u8, out), BUFFER(const u8, x), i32 bytes, Walk slice, i64 size, BUFFER(const i64, offsets),
                 BUFFER(const i64, positions), Positions axis, FAULTS) {
  OPEN(out);
  OPEN(x);
  OPEN(offsets);
  OPEN(positions);
  FOR_EACH(i, axis.count * size) {
    const i64 start = offset_of(&axis, positions, offsets, i / (index_t)size, faults);
    if (start != NOWHERE) {
      move_bits(out, i, x, (index_t)start + offset_in(&slice, i % (index_t)size), bytes);
    } else {
      for (int j = 0; j < bytes; ++j) out[(i64)i * bytes + j] = 0;
    }
  }
}

// One slice to be written: where to, and which of the values.
typedef struct {
  i64 offset;
  i64 source;
} Write;

// Makes sorted runs as long as a group, in which each item counts those that go before it.
KERNEL void sort_runs(BUFFER(Write, writes), BUFFER(const i64, offsets), BUFFER(const i64, positions), Positions axis,
                      FAULTS) {
  SHARED i64 run[LARGEST_GROUP];
  OPEN(writes);
  OPEN(offsets);
  OPEN(positions);
  const int self = LOCAL_ID(0);
  const index_t first = GLOBAL_ID(0) - self;
  const int length = axis.count - first < GROUP_SIZE(0) ? (int)(axis.count - first) : GROUP_SIZE(0);
  if (self < length) run[self] = offset_of(&axis, positions, offsets, first + self, faults);
  BARRIER();
  if (self >= length) return;
  const Write write = {run[self], first + self};
  int rank = 0;
  for (int i = 0; i < length; ++i) rank += run[i] < write.offset || (run[i] == write.offset && i < self) ? 1 : 0;
  writes[first + rank] = write;
}

// Merges pairs of sorted runs, each item finding its place in the other run by bisection. Equals keep their order.
KERNEL void merge_runs(BUFFER(Write, merged), BUFFER(const Write, writes), i64 count, i64 length) {
  OPEN(merged);
  OPEN(writes);
  FOR_EACH(i, count) {
    const Write write = writes[i];
    const i64 own = i & -length;
    const i64 other = own ^ length;
    i64 low = other;
    i64 high = other + length < count ? other + length : count;
    while (low < high) {
      const i64 middle = (low + high) >> 1;
      const i64 offset = writes[middle].offset;
      if (offset < write.offset || (offset == write.offset && other < own)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    merged[(own & other) + (i - own) + (low - other)] = write;
  }
}

// The last write to each slice is the one that counts. Nothing is written if any position was out of range.
KERNEL void put_last(BUFFER(u8, out), BUFFER(const u8, values), i32 bytes, Walk slice, i64 size,
                     BUFFER(const Write, writes), i64 count) {
  OPEN(out);
  OPEN(values);
  OPEN(writes);
  if (writes[count - 1].offset == NOWHERE) return;
  FOR_EACH(i, count * size) {
    const index_t turn = i / (index_t)size;
    const index_t element = i % (index_t)size;
    const Write write = writes[turn];
    if (turn + 1 < count && writes[turn + 1].offset == write.offset) continue;
    const index_t at = (index_t)write.offset + offset_in(&slice, element);
    move_bits(out, at, values, (index_t)(write.source * size) + element, bytes);
  }
}

// The first write to each slice adds up all of them.
KERNEL void put_sums(BUFFER(u8, out), BUFFER(const u8, values), i32 dtype, Walk slice, i64 size,
                     BUFFER(const Write, writes), i64 count) {
  OPEN(out);
  OPEN(values);
  OPEN(writes);
  if (writes[count - 1].offset == NOWHERE) return;
  FOR_EACH(i, count * size) {
    index_t turn = i / (index_t)size;
    const index_t element = i % (index_t)size;
    const i64 offset = writes[turn].offset;
    if (turn > 0 && writes[turn - 1].offset == offset) continue;
    const index_t at = (index_t)offset + offset_in(&slice, element);
    Value sum = load(out, dtype, at);
    for (; turn < count && writes[turn].offset == offset; ++turn)
      sum = plus(sum, load(values, dtype, (index_t)(writes[turn].source * size) + element));
    store(out, dtype, at, sum);
  }
}
