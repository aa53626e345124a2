// Random values of dtype T, from the same blocks of Philox 4x32-10 as on the CPU. Follows elements.cl.

KERNEL void next_key(BUFFER(i64, key), BUFFER(i64, state)) {
  OPEN(key);
  OPEN(state);
  key[0] = state[0];
  key[1] = state[1]++;
}

FUNCTION void philox(u32* block, u64 seed, u64 draw, u64 position) {
  block[0] = (u32)position;
  block[1] = (u32)(position >> 32);
  block[2] = (u32)draw;
  block[3] = (u32)(draw >> 32);
#pragma unroll
  for (u32 turn = 0; turn < 10; ++turn) {
    const u64 first = (u64)0xD2511F53u * block[0];
    const u64 second = (u64)0xCD9E8D57u * block[2];
    block[0] = (u32)(second >> 32) ^ block[1] ^ ((u32)seed + turn * 0x9E3779B9u);
    block[1] = (u32)second;
    block[2] = (u32)(first >> 32) ^ block[3] ^ ((u32)(seed >> 32) + turn * 0xBB67AE85u);
    block[3] = (u32)first;
  }
}

#define PER_BLOCK (T == FLOAT32 ? 4 : 2)
#define WIDE_WORD(block, i) ((u64)(block)[2 * (i) + 1] << 32 | (block)[2 * (i)])

// Floats are normal, or else uniform in [0, 1) with `bits` random bits. Integers lie from `low`, below `low + range`.
KERNEL void draw(BUFFER(u8, out), BUFFER(const i64, key), i32 dtype, i64 count, i32 is_normal, i32 bits, i64 low,
                 u64 range) {
  OPEN(out);
  OPEN(key);
  FOR_EACH(position, (count + PER_BLOCK - 1) / PER_BLOCK) {
    u32 block[4];
    philox(block, key[0], key[1], position);
    Value values[PER_BLOCK];
#pragma unroll
    for (int i = 0; i < PER_BLOCK; ++i) {
#if T == FLOAT32
      values[i] = (float)(block[i] >> (32 - bits)) * bits_float((u32)(127 - bits) << 23);
#elif T == FLOAT64
      values[i] = (double)(WIDE_WORD(block, i) >> 11) / 9007199254740992.0;
#else
      values[i] = (u64)low + high_product64(WIDE_WORD(block, i), range);
#endif
    }
#if IS_FLOATING(T)
    // Box and Muller's transform.
#pragma unroll
    for (int i = 0; i < PER_BLOCK; i += 2) {
      if (!is_normal) break;
      const Value radius = sqrt(-2 * log(1 - values[i]));
#if T == FLOAT64
      const Value angle = 6.283185307179586 * values[i + 1];
#else
      const Value angle = 6.2831855f * values[i + 1];
#endif
      values[i] = radius * cos(angle);
      values[i + 1] = radius * sin(angle);
    }
#endif
#pragma unroll
    for (int i = 0; i < PER_BLOCK; ++i) {
      if (position * PER_BLOCK + i < count) store_element(dtype, out, position * PER_BLOCK + i, values[i]);
    }
  }
}
