// Elements whose dtype may be a kernel's argument, so that the narrow dtypes can share one compiled variant.
// T is the type to compute in. With MIXED, `dtype` is any that computes in T; without, it is T itself.

typedef VALUE(T) Value;

#define LOAD_AS(D, data, i) LOAD(D, (GLOBAL const STORED(D)*)(data), i)
#define STORE_AS(D, data, i, value) STORE(D, (GLOBAL STORED(D)*)(data), i, value)

FUNCTION Value load(GLOBAL const u8* data, int dtype, index_t i) {
#if MIXED && T == INT64
  if (dtype == BOOL) return LOAD_AS(BOOL, data, i);
  if (dtype == UINT8) return LOAD_AS(UINT8, data, i);
  if (dtype == INT8) return LOAD_AS(INT8, data, i);
  if (dtype == INT32) return LOAD_AS(INT32, data, i);
#elif MIXED
  if (dtype == FLOAT16) return LOAD_AS(FLOAT16, data, i);
  if (dtype == BFLOAT16) return LOAD_AS(BFLOAT16, data, i);
#endif
  return LOAD_AS(T, data, i);
}

FUNCTION void store(GLOBAL u8* data, int dtype, index_t i, Value value) {
#if MIXED && T == INT64
  if (dtype == BOOL) STORE_AS(BOOL, data, i, value);
  if (dtype == UINT8 || dtype == INT8) STORE_AS(UINT8, data, i, value);
  if (dtype == INT32) STORE_AS(INT32, data, i, value);
#elif MIXED
  if (dtype == FLOAT16) STORE_AS(FLOAT16, data, i, value);
  if (dtype == BFLOAT16) STORE_AS(BFLOAT16, data, i, value);
#endif
  if (!MIXED || dtype == T) STORE_AS(T, data, i, value);
}

// Integers wrap around, as on the CPU.
#if IS_FLOATING(T)
FUNCTION Value plus(Value a, Value b) { return a + b; }
FUNCTION Value plus_product(Value sum, Value a, Value b) { return sum + a * b; }
#else
FUNCTION Value plus(Value a, Value b) { return (Value)((u64)a + (u64)b); }
FUNCTION Value plus_product(Value sum, Value a, Value b) { return (Value)((u64)sum + (u64)a * (u64)b); }
#endif

// Kahan's sum, whose error does not grow with the number of terms.
typedef struct {
  Value total;
  Value excess;
} Sum;

FUNCTION void add_to(Sum* sum, Value term) {
#if IS_FLOATING(T)
  const Value corrected = term - sum->excess;
  const Value total = sum->total + corrected;
  sum->excess = fabs(total) < INFINITY ? (total - sum->total) - corrected : 0;
  sum->total = total;
#else
  sum->total = plus(sum->total, term);
#endif
}
