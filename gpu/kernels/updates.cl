// A step of SGD, or of Adam if ADAM is 1, for up to eight parameters of dtype T. LR is the learning rate's dtype.

typedef VALUE(T) Value;

#define SLOTS 8
#define PER_ITEM 4
#define EACH_SLOT(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)

// Slot i has counts[i] elements, and the groups from first_groups[i] on.
typedef struct {
  i64 counts[SLOTS];
  i32 first_groups[SLOTS];
} Division;

typedef struct {
  Number weight_decay;
  Number momentum;
  i64 is_nesterov;
  Number log_beta1, log_beta2, rate1, rate2, beta2, eps, decoupled_decay;
} Rule;

#define SLOT_PARAMETERS(i) \
  BUFFER(STORED(T), parameter##i), BUFFER(const STORED(T), gradient##i), BUFFER(Value, first##i), \
  BUFFER(Value, second##i), BUFFER(const i64, step##i),

#define CHOOSE_SLOT(i) \
  if (GROUP_ID(0) >= division.first_groups[i]) { \
    parameter = OPEN(parameter##i); \
    gradient = OPEN(gradient##i); \
    first = OPEN(first##i); \
    second = OPEN(second##i); \
    steps = OPEN(step##i); \
    count = (index_t)division.counts[i]; \
    group = GROUP_ID(0) - division.first_groups[i]; \
  }

KERNEL void update(EACH_SLOT(SLOT_PARAMETERS) BUFFER(const STORED(LR), rate), FAULTS, Division division, Rule rule) {
  OPEN(rate);
  const Value lr = (Value)rate[0];
  if (has_fault(faults) || lr != lr) return;
  GLOBAL STORED(T)* parameter = 0;
  GLOBAL const STORED(T)* gradient = 0;
  GLOBAL Value* first = 0;
  GLOBAL Value* second = 0;
  GLOBAL const i64* steps = 0;
  index_t count = 0;
  index_t group = 0;
  EACH_SLOT(CHOOSE_SLOT)
  const Value decay = AS(T, rule.weight_decay);
#if ADAM
  // 1 - beta^t, which would lose most of a float's digits if it were computed that way.
  const Value t = (Value)(steps[0] + 1);
  const Value step_size = lr / -expm1(t * AS(T, rule.log_beta1));
  const Value inverse_correction = 1 / sqrt(-expm1(t * AS(T, rule.log_beta2)));
  const Value shrink = 1 - lr * AS(T, rule.decoupled_decay);
#else
  const Value momentum = AS(T, rule.momentum);
#endif

  for (int turn = 0; turn < PER_ITEM; ++turn) {
    const index_t i = (group * PER_ITEM + turn) * GROUP_SIZE(0) + LOCAL_ID(0);
    if (i >= count) return;
    const Value value = LOAD(T, parameter, i);
    Value slope = LOAD(T, gradient, i);
    if (decay != 0) slope += decay * value;
#if ADAM
    const Value mean = first[i] + AS(T, rule.rate1) * (slope - first[i]);
    const Value mean_square = AS(T, rule.rate2) * slope * slope + AS(T, rule.beta2) * second[i];
    first[i] = mean;
    second[i] = mean_square;
    const Value direction = mean / (sqrt(mean_square) * inverse_correction + AS(T, rule.eps));
    STORE(T, parameter, i, value * shrink - step_size * direction);
#else
    if (first != 0) {
      const Value speed = momentum * first[i] + slope;
      first[i] = speed;
      slope = rule.is_nesterov ? momentum * speed + slope : speed;
    }
    STORE(T, parameter, i, value - lr * slope);
#endif
  }
}

#if ADAM

#define STEP_PARAMETER(i) BUFFER(i64, step##i),
#define COUNT_STEP(i) \
  if (step##i != 0) ++*(OPEN(step##i));

// A kernel of its own, since all of `update`'s groups must see the same count.
KERNEL void count_steps(EACH_SLOT(STEP_PARAMETER) BUFFER(const STORED(LR), rate), FAULTS) {
  OPEN(rate);
  if (has_fault(faults) || rate[0] != rate[0]) return;
  EACH_SLOT(COUNT_STEP)
}

#endif
