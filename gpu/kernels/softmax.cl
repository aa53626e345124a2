// Softmax and cross-entropy, with a team for each row of contiguous logits.

typedef struct {
  Value maximum;
  Value sum;  // of exp(logit - maximum)
} Statistics;

// The maximum ignores NaN, which reaches the sum all the same.
FUNCTION Statistics statistics_of(LOCAL Value* shared, Team team, GLOBAL const u8* x, int dtype, index_t start) {
  Value greatest = -INFINITY;
  FOR_SHARE(i, team) {
    const Value logit = load(x, dtype, start + i);
    if (logit > greatest) greatest = logit;
  }
  Statistics statistics;
  statistics.maximum = fold_team(shared, &team, greatest, true);
  Sum sum = {0, 0};
  FOR_SHARE(i, team) add_to(&sum, exp(load(x, dtype, start + i) - statistics.maximum));
  statistics.sum = team_sum(shared, &team, sum.total);
  return statistics;
}

KERNEL void softmax(BUFFER(u8, out), BUFFER(const u8, x), i32 dtype, Teams teams, i32 logarithm) {
  SHARED Value shared[LARGEST_GROUP];
  OPEN(out);
  OPEN(x);
  const Team team = join(&teams);
  const index_t start = team.row * (index_t)teams.length;
  const Statistics row = statistics_of(shared, team, x, dtype, start);
  const Value by_sum = logarithm ? log(row.sum) : 1 / row.sum;
  FOR_SHARE(i, team) {
    const Value shifted = load(x, dtype, start + i) - row.maximum;
    store(out, dtype, start + i, logarithm ? shifted - by_sum : exp(shifted) * by_sum);
  }
}

FUNCTION bool is_class(GLOBAL Fault* faults, i64 label, index_t sample, i64 classes) {
  if (label >= 0 && label < classes) return true;
  record_fault(faults, FAULT_CROSS_ENTROPY_CLASS, label, sample, classes);
  return false;
}

// A `soft` target has a weight for each logit; any other has a class for each row.
KERNEL void cross_entropy(BUFFER(u8, losses), BUFFER(Value, saved), BUFFER(const u8, x), BUFFER(const u8, target),
                          i32 dtype, i32 soft, Teams teams, FAULTS) {
  SHARED Value shared[LARGEST_GROUP];
  OPEN(losses);
  OPEN(saved);
  OPEN(x);
  OPEN(target);
  const Team team = join(&teams);
  const index_t start = team.row * (index_t)teams.length;
  const Statistics row = statistics_of(shared, team, x, dtype, start);
  const Value log_sum = log(row.sum);
  Sum loss = {0, 0};
  if (soft) {
    // A class with no weight costs nothing, even if its logit is -inf.
    FOR_SHARE(i, team) {
      const Value weight = load(target, dtype, start + i);
      if (weight != 0) add_to(&loss, weight * ((row.maximum - load(x, dtype, start + i)) + log_sum));
    }
  } else if (team.leads) {
    const i64 label = LOAD_AS(INT64, target, team.row);
    const bool is_known = is_class(faults, label, team.row, teams.length);
    loss.total = is_known ? (row.maximum - load(x, dtype, start + (index_t)label)) + log_sum : NAN;
  }
  const Value total = team_sum(shared, &team, loss.total);
  if (!team.leads) return;
  store(losses, dtype, team.row, total);
  saved[team.row] = row.maximum;
  saved[teams.rows + team.row] = row.sum;
}

KERNEL void cross_entropy_backward(BUFFER(u8, out), BUFFER(const Value, saved), BUFFER(const u8, x),
                                   BUFFER(const u8, target), BUFFER(const u8, grad), i64 grad_stride, i32 dtype,
                                   i32 soft, Teams teams, FAULTS) {
  SHARED Value shared[LARGEST_GROUP];
  OPEN(out);
  OPEN(saved);
  OPEN(x);
  OPEN(target);
  OPEN(grad);
  const Team team = join(&teams);
  const index_t start = team.row * (index_t)teams.length;
  const i64 label = soft ? 0 : LOAD_AS(INT64, target, team.row);
  Sum weights = {0, 0};
  if (soft) {
    FOR_SHARE(i, team) add_to(&weights, load(target, dtype, start + i));
  } else if (team.leads && is_class(faults, label, team.row, teams.length)) {
    weights.total = 1;
  }
  const Value all_weights = team_sum(shared, &team, weights.total);
  const Value upstream = load(grad, dtype, team.row * (index_t)grad_stride);
  const Value maximum = saved[team.row];
  const Value scale = upstream / saved[teams.rows + team.row] * all_weights;
  FOR_SHARE(i, team) {
    const Value wanted = soft ? upstream * load(target, dtype, start + i) : (i == label ? upstream : 0);
    store(out, dtype, start + i, exp(load(x, dtype, start + i) - maximum) * scale - wanted);
  }
}
