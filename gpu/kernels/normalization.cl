// Standardising rows, and its gradient. All operands of x's shape have the same strides.
// Whole rows take one launch. Split ones take two: the first leaves two numbers for each split in `parts`, and in the
// second, with `has_parts`, every team combines those of its row and then finishes its own split.

FUNCTION Value length_of_split(const Teams* teams, index_t split) {
  const i64 rest = teams->length - split * teams->split_length;
  return (Value)(rest < teams->split_length ? rest : teams->split_length);
}

// A split's parts are its mean, and its sum of squares about that.
KERNEL void standardize(BUFFER(Value, out), BUFFER(Value, means), BUFFER(Value, variances), Walk results,
                        BUFFER(const u8, x), i32 dtype, Walk kept, Walk reduced, Teams teams, Number eps,
                        BUFFER(Value, parts), i32 has_parts) {
  SHARED Value shared[LARGEST_GROUP];
  OPEN(out);
  OPEN(means);
  OPEN(variances);
  OPEN(x);
  OPEN(parts);
  const Team team = join(&teams);
  const index_t start = offset_in(&kept, team.row);
  const Value count = has_parts ? (Value)teams.length : length_of_split(&teams, GROUP_ID(1));

  Sum sum = {0, 0};
  if (has_parts) {
    FOR_SPLITS(i, team, teams) add_to(&sum, length_of_split(&teams, i) * parts[2 * part_of(&teams, &team, i)]);
  } else {
    FOR_SHARE(i, team) add_to(&sum, load(x, dtype, start + offset_in(&reduced, i)));
  }
  const Value estimate = team_sum(shared, &team, sum.total) / count;

  // The second pass also finds the estimate's rounding error, which a small variance would magnify.
  Sum errors = {0, 0};
  Sum squares = {0, 0};
  if (has_parts) {
    FOR_SPLITS(i, team, teams) {
      const index_t at = 2 * part_of(&teams, &team, i);
      const Value centred = parts[at] - estimate;
      add_to(&errors, length_of_split(&teams, i) * centred);
      add_to(&squares, parts[at + 1] + length_of_split(&teams, i) * centred * centred);
    }
  } else {
    FOR_SHARE(i, team) {
      const Value centred = load(x, dtype, start + offset_in(&reduced, i)) - estimate;
      add_to(&errors, centred);
      add_to(&squares, centred * centred);
    }
  }
  const Value error = team_sum(shared, &team, errors.total) / count;
  const Value mean = estimate + error;
  Value all_squares = team_sum(shared, &team, squares.total) - count * error * error;
  if (all_squares < 0) all_squares = 0;

  if (teams.splits > 1 && !has_parts) {
    if (!team.leads) return;
    parts[2 * part_of(&teams, &team, GROUP_ID(1))] = mean;
    parts[2 * part_of(&teams, &team, GROUP_ID(1)) + 1] = all_squares;
    return;
  }
  const Value variance = all_squares / count;
  if (team.leads && GROUP_ID(1) == 0) {
    const index_t at = offset_in(&results, team.row);
    means[at] = mean;
    variances[at] = variance;
  }
  const Value scale = 1 / sqrt(variance + AS(T, eps));
  FOR_SHARE(i, team) {
    const index_t at = start + offset_in(&reduced, i);
    out[at] = ((load(x, dtype, at) - estimate) - error) * scale;
  }
}

// With y the standardised values, a split's parts are its sums of grad and of grad * y.
KERNEL void standardize_backward(BUFFER(u8, out), BUFFER(const Value, grad), BUFFER(const Value, means),
                                 BUFFER(const Value, variances), Walk results, BUFFER(const u8, x), i32 dtype,
                                 Walk kept, Walk reduced, Teams teams, Number eps, BUFFER(Value, parts),
                                 i32 has_parts) {
  SHARED Value shared[LARGEST_GROUP];
  OPEN(out);
  OPEN(grad);
  OPEN(means);
  OPEN(variances);
  OPEN(x);
  OPEN(parts);
  const Team team = join(&teams);
  const index_t start = offset_in(&kept, team.row);
  const index_t statistic = offset_in(&results, team.row);
  const Value mean = means[statistic];
  const Value scale = 1 / sqrt(variances[statistic] + AS(T, eps));

  Sum plain = {0, 0};
  Sum weighted = {0, 0};
  if (has_parts) {
    FOR_SPLITS(i, team, teams) {
      add_to(&plain, parts[2 * part_of(&teams, &team, i)]);
      add_to(&weighted, parts[2 * part_of(&teams, &team, i) + 1]);
    }
  } else {
    FOR_SHARE(i, team) {
      const index_t at = start + offset_in(&reduced, i);
      add_to(&plain, grad[at]);
      add_to(&weighted, grad[at] * ((load(x, dtype, at) - mean) * scale));
    }
  }
  const Value all_plain = team_sum(shared, &team, plain.total);
  const Value all_weighted = team_sum(shared, &team, weighted.total);

  if (teams.splits > 1 && !has_parts) {
    if (!team.leads) return;
    parts[2 * part_of(&teams, &team, GROUP_ID(1))] = all_plain;
    parts[2 * part_of(&teams, &team, GROUP_ID(1)) + 1] = all_weighted;
    return;
  }
  const Value shift = all_plain / (Value)teams.length;
  const Value slope = all_weighted / (Value)teams.length;
  FOR_SHARE(i, team) {
    const index_t at = start + offset_in(&reduced, i);
    const Value y = (load(x, dtype, at) - mean) * scale;
    store(out, dtype, at, (grad[at] - shift - y * slope) * scale);
  }
}
