// A chain of formulas, computed in dtype T. Follows elements.cl, and pointwise.cl for the functions that formulas call.
//
// A generated kernel has the lists INPUTS(DO) and OUTPUTS(DO), and the statements STEPS, which fill the array `v` from
// the inputs at its start. Without those, the kernel reads the chain from its argument, and `op` picks from ANY_STEP.

#define MOST_INPUTS 8
#define MOST_OUTPUTS 4
#define MOST_OPERANDS (MOST_INPUTS + MOST_OUTPUTS)
#define MOST_STEPS 32
#define CHAIN_RANK 5

// The twin of the struct in fused.cpp.
typedef struct {
  struct {
    i64 size;
    u32 multiplier;
    u32 shift;
    i64 strides[MOST_OPERANDS];
  } axes[CHAIN_RANK];
  Number numbers[MOST_INPUTS];
  i64 count;
  i64 zero;
  i32 rank;
  i32 inputs;
  i32 outputs;
  i32 length;
  u32 steps[MOST_STEPS];
  u8 dtypes[MOST_OPERANDS];
  u8 results[MOST_OUTPUTS];
} Chain;

// Sets each operand's place for element i. A macro, so that `chain` can stay among the kernel's parameters.
#if WIDE
#define QUOTIENT(n, axis) ((n) / axis.size)
#else
#define QUOTIENT(n, axis) (index_t)((high_product32((u32)(n), axis.multiplier) + (u32)(n)) >> axis.shift)
#endif
#define FIND_PLACES(i, at)                                                                        \
  index_t at[MOST_OPERANDS] = {0};                                                                \
  for (index_t axis = 0, left = i; axis < chain.rank; ++axis) {                                   \
    const index_t rest = axis + 1 == chain.rank ? 0 : QUOTIENT(left, chain.axes[axis]);           \
    const index_t position = left - rest * (index_t)chain.axes[axis].size;                        \
    _Pragma("unroll") for (int k = 0; k < MOST_OPERANDS; ++k) {                                   \
      at[k] += position * (index_t)chain.axes[axis].strides[k];                                   \
    }                                                                                             \
    left = rest;                                                                                  \
  }

#ifndef STEPS
FUNCTION Value any_step(u32 op, Value x, Value y, Value z) { return ANY_STEP; }
#endif

// Each step must round as its own kernel does. A compiler cannot see through this, and so cannot contract two into one.
#if T == FLOAT64
#define ROUNDED(x) bits_double(double_bits((Value)(x)) ^ chain.zero)
#else
#define ROUNDED(x) bits_float(float_bits((Value)(x)) ^ (u32)chain.zero)
#endif

#define TYPED(D, data) ((GLOBAL STORED(D)*)(data))
#define READ(k, D, place) (D == NUMBER ? AS(T, chain.numbers[k]) : (Value)LOAD(D, TYPED(D, in[k]), place))
#define WRITE(k, D, value, place) TYPED(D, out[k])[place] = CONVERT(D, v[value]);

KERNEL void fused(BUFFER(u8, a), BUFFER(u8, b), BUFFER(u8, c), BUFFER(u8, d), BUFFER(u8, e), BUFFER(u8, f),
                  BUFFER(u8, g), BUFFER(u8, h), BUFFER(u8, p), BUFFER(u8, q), BUFFER(u8, r), BUFFER(u8, s),
                  Chain chain) {
  GLOBAL u8* const in[MOST_INPUTS] = {a + a_offset, b + b_offset, c + c_offset, d + d_offset,
                                      e + e_offset, f + f_offset, g + g_offset, h + h_offset};
  GLOBAL u8* const out[MOST_OUTPUTS] = {p + p_offset, q + q_offset, r + r_offset, s + s_offset};

#if defined(LANES)

  // Operands lie alike in memory, without gaps; or an input has a stride of 0, and is one value.
#define LANES_OF(D) struct __attribute__((aligned(LANES * sizeof(STORED(D))))) { STORED(D) at[LANES]; }
#define LOAD_LANES(k, D, stride) \
  typedef LANES_OF(D) In##k;     \
  In##k in##k;                   \
  if (stride) in##k = ((GLOBAL const In##k*)in[k])[i];
#define DECLARE_LANES(k, D, value) \
  typedef LANES_OF(D) Out##k;      \
  Out##k out##k;
#define TAKE_LANE(k, D, stride) v[k] = stride ? (Value)LOAD(D, in##k.at, lane) : READ(k, D, 0);
#define PUT_LANE(k, D, value) out##k.at[lane] = CONVERT(D, v[value]);
#define STORE_LANES(k, D, value) ((GLOBAL Out##k*)out[k])[i] = out##k;
  FOR_EACH(i, chain.count / LANES) {
    INPUTS(LOAD_LANES)
    OUTPUTS(DECLARE_LANES)
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) {
      Value v[MOST_INPUTS + MOST_STEPS];
      INPUTS(TAKE_LANE)
      STEPS
      OUTPUTS(PUT_LANE)
    }
    OUTPUTS(STORE_LANES)
  }
#define TAKE(k, D, stride) v[k] = READ(k, D, stride * i);
#define PUT(k, D, value) WRITE(k, D, value, i)
  FOR_EACH(rest, chain.count % LANES) {
    const index_t i = (index_t)chain.count - 1 - rest;
    Value v[MOST_INPUTS + MOST_STEPS];
    INPUTS(TAKE)
    STEPS
    OUTPUTS(PUT)
  }

#elif defined(STEPS)

#define TAKE(k, D, stride) v[k] = READ(k, D, at[k]);
#define PUT(k, D, value) WRITE(k, D, value, at[MOST_INPUTS + k])
  FOR_EACH(i, chain.count) {
    FIND_PLACES(i, at)
    Value v[MOST_INPUTS + MOST_STEPS];
    INPUTS(TAKE)
    STEPS
    OUTPUTS(PUT)
  }

#else

  FOR_EACH(i, chain.count) {
    FIND_PLACES(i, at)
    Value v[MOST_INPUTS + MOST_STEPS];
    for (int k = 0; k < chain.inputs; ++k) {
      const int dtype = chain.dtypes[k];
      v[k] = dtype == NUMBER ? AS(T, chain.numbers[k]) : load_element(dtype, in[k], at[k]);
    }
    for (int k = 0; k < chain.length; ++k) {
      const u32 code = chain.steps[k];
      v[chain.inputs + k] = any_step(code >> 18, v[code & 63], v[(code >> 6) & 63], v[(code >> 12) & 63]);
    }
    for (int k = 0; k < chain.outputs; ++k)
      store_element(chain.dtypes[MOST_INPUTS + k], out[k], at[MOST_INPUTS + k], v[chain.results[k]]);
  }

#endif
}
