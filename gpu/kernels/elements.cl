// Elements of any dtype, for a kernel that computes in dtype T. Where `dtype` is a constant, the choice costs nothing.

typedef VALUE(T) Value;

// Two more kinds of operand: 16 bits that are only moved, and a number from the host.
#define BITS16 9
#define NUMBER 10
typedef u16 stored_9, stored_10;
#define unpack_9(x) ((i64)(x))
#define unpack_10(x) 0
#define pack_9(x) ((u16)(x))

// A cast is undefined outside the integer's range. This saturates, and makes NaN 0.
FUNCTION i64 whole_part(Value x) {
#if IS_FLOATING(T)
  if (x != x) return 0;
  if (x >= 9223372036854775808.0f) return 0x7fffffffffffffff;
  if (x <= -9223372036854775808.0f) return -0x7fffffffffffffff - 1;
#endif
  return (i64)x;
}

#define CONVERT(D, x) ((D) >= UINT8 && (D) <= INT64 ? PACK(D, whole_part(x)) : PACK(D, x))

#if HAS_FLOAT64
#define IF_FLOAT64(text) text
#else
#define IF_FLOAT64(text)
#endif

#define FOR_ALL_DTYPES(CASE) \
  CASE(BOOL) CASE(UINT8) CASE(INT8) CASE(INT32) CASE(INT64) CASE(FLOAT16) CASE(BFLOAT16) CASE(FLOAT32) \
  IF_FLOAT64(CASE(FLOAT64)) CASE(BITS16)

#define LOAD_CASE(D) \
  case D: return (Value)LOAD(D, (GLOBAL const STORED(D)*)data, i);

FUNCTION Value load_element(int dtype, GLOBAL const u8* data, index_t i) {
  switch (dtype) { FOR_ALL_DTYPES(LOAD_CASE) }
  return 0;
}

#define STORE_CASE(D) \
  case D: ((GLOBAL STORED(D)*)data)[i] = CONVERT(D, value); break;

FUNCTION void store_element(int dtype, GLOBAL u8* data, index_t i, Value value) {
  switch (dtype) { FOR_ALL_DTYPES(STORE_CASE) }
}
