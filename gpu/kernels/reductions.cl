// Sums and extremes. A row starts at `offset_in(&kept, row)`, and `reduced` leads from there to its elements.
// Split rows leave a result for each split, and a second launch folds those.

#define LOADS_IN_FLIGHT 4

KERNEL void sum_rows(BUFFER(u8, out), i32 out_dtype, Walk results, BUFFER(const u8, x), i32 dtype, Walk kept,
                     Walk reduced, Teams teams, i64 divisor) {
  SHARED Value shared[LARGEST_GROUP];
  OPEN(out);
  OPEN(x);
  const Team team = join(&teams);
  const index_t start = offset_in(&kept, team.row);
  Sum sum = {0, 0};
  for (index_t first = team.begin + team.member; first < team.end; first += LOADS_IN_FLIGHT * team.members) {
    Value terms = 0;
#pragma unroll
    for (int j = 0; j < LOADS_IN_FLIGHT; ++j) {
      const index_t i = first + j * team.members;
      terms = plus(terms, i < team.end ? load(x, dtype, start + offset_in(&reduced, i)) : 0);
    }
    add_to(&sum, terms);
  }
  const Value total = team_sum(shared, &team, sum.total);
  if (!team.leads) return;
  const index_t at = teams.splits > 1 ? part_of(&teams, &team, GROUP_ID(1)) : offset_in(&results, team.row);
  store(out, out_dtype, at, divisor == 1 ? total : total / (Value)divisor);
}

// NaN beats any number, and of equals the first wins. A negative position stands for no element at all.
FUNCTION bool beats(Value value, index_t position, Value best, index_t best_position, bool greatest) {
  if (position < 0 || best_position < 0) return position >= 0;
  if (best != best) return value != value && position < best_position;
  return value != value || (greatest ? value > best : value < best) || (value == best && position < best_position);
}

// Gives each row's extreme, or its position. With `has_finalists`, only the positions that the splits gave compete.
KERNEL void find_extremes(BUFFER(u8, out), i32 gives_position, Walk results, BUFFER(const u8, x), i32 dtype, Walk kept,
                          Walk reduced, Teams teams, i32 greatest, BUFFER(const i64, finalists), i32 has_finalists) {
  SHARED Value values[LARGEST_GROUP];
  SHARED index_t positions[LARGEST_GROUP];
  OPEN(out);
  OPEN(x);
  OPEN(finalists);
  const Team team = join(&teams);
  const index_t start = offset_in(&kept, team.row);
  Value best = 0;
  index_t best_position = -1;
  FOR_SHARE(i, team) {
    const index_t position = has_finalists ? (index_t)finalists[part_of(&teams, &team, i)] : i;
    const Value value = load(x, dtype, start + offset_in(&reduced, position));
    if (beats(value, position, best, best_position, greatest)) {
      best = value;
      best_position = position;
    }
  }

  const int self = LOCAL_ID(0);
  values[self] = best;
  positions[self] = best_position;
  BARRIER();
  for (int step = team.members / 2; step > 0; step /= 2) {
    const int other = self + step * team.pitch;
    if (team.member < step && beats(values[other], positions[other], values[self], positions[self], greatest)) {
      values[self] = values[other];
      positions[self] = positions[other];
    }
    BARRIER();
  }
  if (!team.leads) return;
  const index_t at = teams.splits > 1 ? part_of(&teams, &team, GROUP_ID(1)) : offset_in(&results, team.row);
  if (gives_position) {
    STORE_AS(INT64, out, at, positions[self]);
  } else {
    store(out, dtype, at, values[self]);
  }
}
