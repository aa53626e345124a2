// Draws by rejection, step for step as in cpu/kernels/distributions.cpp, which names the methods. Follows random.cl.

#define MOST_TRIES 128

// The twins of those in random.cpp.
#define LOG_GAMMA 0
#define POISSON 1

#if T == FLOAT64
#define REAL(number) number
#else
#define REAL(number) number##f
#endif
#define TWO_PI REAL(6.283185307179586)

typedef struct {
  u64 seed;
  u64 draw;
  u64 position;
} Stream;

// On (0, 1).
FUNCTION Value next_uniform(Stream* stream) {
  u32 block[4];
  philox(block, stream->seed, stream->draw, stream->position);
  stream->position += (u64)1 << 48;
#if T == FLOAT64
  return ((Value)(WIDE_WORD(block, 0) >> 12) + 0.5) / 4503599627370496.0;
#else
  return ((Value)(block[0] >> 9) + 0.5f) * 1.1920928955078125e-7f;
#endif
}

FUNCTION Value next_normal(Stream* stream) {
  const Value radius = sqrt(-2 * log(next_uniform(stream)));
  return radius * cos(TWO_PI * next_uniform(stream));
}

FUNCTION Value log_gamma_draw(Stream* stream, Value alpha) {
  const Value shrink = alpha < 1 ? log(next_uniform(stream)) / alpha : 0;
  const Value d = (alpha < 1 ? alpha + 1 : alpha) - (Value)1 / 3;
  for (int tries = 0; tries < MOST_TRIES; ++tries) {
    const Value z = next_normal(stream);
    const Value log_v = 3 * log1p(z / (3 * sqrt(d)));
    if (log(next_uniform(stream)) < z * z / 2 + d * (log_v - expm1(log_v))) return log(d) + log_v + shrink;
  }
  return NAN;
}

FUNCTION Value poisson_log_probability(Value k, Value rate) {
  if (k == 0) return -rate;
  const Value series = ((Value)1 / 12 - ((Value)1 / 360 - (Value)1 / 1260 / (k * k)) / (k * k)) / k;
  return (k - rate) - k * log1p((k - rate) / rate) - log(TWO_PI * k) / 2 - series;
}

FUNCTION Value poisson_draw(Stream* stream, Value rate) {
  if (rate < 10) {
    Value time = 0;
    for (int count = 0; count < MOST_TRIES; ++count) {
      time -= log(next_uniform(stream));
      if (time > rate) return (Value)count;
    }
    return NAN;
  }
  const Value b = REAL(0.931) + REAL(2.53) * sqrt(rate);
  const Value a = REAL(0.02483) * b - REAL(0.059);
  for (int tries = 0; tries < MOST_TRIES; ++tries) {
    const Value u = next_uniform(stream) - REAL(0.5);
    const Value v = next_uniform(stream);
    const Value edge = REAL(0.5) - fabs(u);
    const Value k = floor((2 * a / edge + b) * u + REAL(0.43) + rate);
    if (edge >= REAL(0.07) && v <= REAL(0.9277) - REAL(3.6224) / (b - 2)) return k;
    const Value height = v * (REAL(1.1239) + REAL(1.1328) / (b - REAL(3.4))) / (a / (edge * edge) + b);
    if (k >= 0 && log(height) <= poisson_log_probability(k, rate)) return k;
  }
  return NAN;
}

FUNCTION Value truncated_normal_draw(Stream* stream, Value low, Value high) {
  const Value nearest = low > 0 ? low : 0;
  const Value rate = nearest / 2 + hypot(nearest / 2, (Value)1);
  const bool is_narrow = low > 0 ? (high - low) * rate <= 1 : high - low <= REAL(2.5);
  for (int tries = 0; tries < MOST_TRIES; ++tries) {
    Value z = 0;
    Value log_chance = 0;
    if (is_narrow) {
      z = low + (high - low) * next_uniform(stream);
      log_chance = (nearest - z) * (nearest + z) / 2;
    } else if (low > 0) {
      z = low - log(next_uniform(stream)) / rate;
      log_chance = -(z - rate) * (z - rate) / 2;
    } else {
      z = next_normal(stream);
    }
    if (z >= low && z <= high && (log_chance == 0 || log(next_uniform(stream)) <= log_chance)) return z;
  }
  return low;
}

KERNEL void draw_by_rejection(BUFFER(Value, out), BUFFER(const i64, key), BUFFER(const Value, parameters), i64 count,
                              i32 kind, Number low, Number high) {
  OPEN(out);
  OPEN(key);
  OPEN(parameters);
  FOR_EACH(i, count) {
    Stream stream = {(u64)key[0], (u64)key[1], (u64)i};
    if (kind == LOG_GAMMA) {
      out[i] = log_gamma_draw(&stream, parameters[i]);
    } else if (kind == POISSON) {
      out[i] = poisson_draw(&stream, parameters[i]);
    } else {
      out[i] = truncated_normal_draw(&stream, AS(T, low), AS(T, high));
    }
  }
}
