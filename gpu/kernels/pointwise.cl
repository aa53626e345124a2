// out = FORMULA(x, y, z), computed in dtype T. Follows elements.cl.
// OUT, X, Y and Z are the operands' dtypes. Without them, the kernel serves every dtype, and `op` picks the formula.

// What formulas may use besides C's own functions. Both of these pass NaN on.
FUNCTION Value larger(Value a, Value b) { return a > b || a != a ? a : b; }
FUNCTION Value smaller(Value a, Value b) { return a < b || a != a ? a : b; }

#if IS_FLOATING(T)
FUNCTION Value truncated_remainder(Value a, Value b) { return fmod(a, b); }
#else
FUNCTION Value truncated_remainder(Value a, Value b) { return b == 0 || b == -1 ? 0 : a % b; }
#endif

FUNCTION bool signs_differ(Value rest, Value b) { return rest != 0 && (rest < 0) != (b < 0); }

FUNCTION Value floored_remainder(Value a, Value b) {
  const Value rest = truncated_remainder(a, b);
  return signs_differ(rest, b) ? rest + b : rest;
}

// Rounding down a / b would miss where that has been rounded up to a whole number.
FUNCTION Value floored_quotient(Value a, Value b) {
  const Value rest = truncated_remainder(a, b);
#if IS_FLOATING(T)
  if (b == 0) return a / b;
  const Value quotient = rint((a - rest) / b) - (signs_differ(rest, b) ? 1 : 0);
  return quotient == 0 ? copysign((Value)0, a / b) : quotient;
#else
  if (b == 0 || b == -1) return (u64)a * b;
  return a / b - (signs_differ(rest, b) ? 1 : 0);
#endif
}

FUNCTION u64 integer_power(i64 base, i64 exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  u64 result = 1;
  for (u64 square = base, bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return result;
}

// fused.cl takes only the functions above.
#ifdef FORMULA

FUNCTION Value formula(int op, Value x, Value y, Value z) { return FORMULA; }

#ifdef LANES

// For operands that lie alike in memory, without gaps. Each item moves LANES elements with one instruction.
#define LANES_OF(D) struct __attribute__((aligned(LANES * sizeof(STORED(D))))) { STORED(D) at[LANES]; }
typedef LANES_OF(OUT) OutLanes;
typedef LANES_OF(X) XLanes;
typedef LANES_OF(Y) YLanes;
typedef LANES_OF(Z) ZLanes;

#define INPUT(D, data, number, i) (D == NUMBER ? AS(T, number) : (Value)LOAD(D, data, i))

KERNEL void pointwise(BUFFER(STORED(OUT), out), BUFFER(const STORED(X), x), BUFFER(const STORED(Y), y),
                      BUFFER(const STORED(Z), z), Number x_number, Number y_number, Number z_number, i64 count) {
  OPEN(out);
  OPEN(x);
  OPEN(y);
  OPEN(z);
  FOR_EACH(i, count / LANES) {
    XLanes xs;
    YLanes ys;
    ZLanes zs;
    OutLanes results;
    if (X != NUMBER) xs = ((GLOBAL const XLanes*)x)[i];
    if (Y != NUMBER) ys = ((GLOBAL const YLanes*)y)[i];
    if (Z != NUMBER) zs = ((GLOBAL const ZLanes*)z)[i];
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) {
      const Value result = formula(0, INPUT(X, xs.at, x_number, lane), INPUT(Y, ys.at, y_number, lane),
                                   INPUT(Z, zs.at, z_number, lane));
      results.at[lane] = CONVERT(OUT, result);
    }
    ((GLOBAL OutLanes*)out)[i] = results;
  }
  FOR_EACH(rest, count % LANES) {
    const index_t i = (index_t)count - 1 - rest;
    const Value result = formula(0, INPUT(X, x, x_number, i), INPUT(Y, y, y_number, i), INPUT(Z, z, z_number, i));
    out[i] = CONVERT(OUT, result);
  }
}

#else

typedef struct {
  Walk walk;
  Number number;
  i64 dtype;
} Operand;

#ifndef OUT
#define OUT (int)out_operand.dtype
#define X (int)x_operand.dtype
#define Y (int)y_operand.dtype
#define Z (int)z_operand.dtype
#endif

FUNCTION Value input(int dtype, GLOBAL const u8* data, const Operand* operand, index_t i) {
  return dtype == NUMBER ? AS(T, operand->number) : load_element(dtype, data, offset_in(&operand->walk, i));
}

KERNEL void pointwise(BUFFER(u8, out), BUFFER(const u8, x), BUFFER(const u8, y), BUFFER(const u8, z),
                      Operand out_operand, Operand x_operand, Operand y_operand, Operand z_operand, i64 count, i32 op) {
  OPEN(out);
  OPEN(x);
  OPEN(y);
  OPEN(z);
  FOR_EACH(i, count) {
    const Value result =
        formula(op, input(X, x, &x_operand, i), input(Y, y, &y_operand, i), input(Z, z, &z_operand, i));
    store_element(OUT, out, offset_in(&out_operand.walk, i), result);
  }
}

#endif
#endif
