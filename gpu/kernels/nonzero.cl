// The coordinates of a mask's true elements, in order. The mask is one row, whose splits are first counted.

// The twin of the struct in selection.cpp.
typedef struct {
  i64 sizes[32];
  i64 rank;
} Extents;

KERNEL void count_true(BUFFER(i64, counts), BUFFER(const u8, mask), Teams teams) {
  SHARED Value shared[LARGEST_GROUP];
  OPEN(counts);
  OPEN(mask);
  const Team team = join(&teams);
  index_t count = 0;
  FOR_SHARE(i, team) count += mask[i] != 0 ? 1 : 0;
  const i64 total = team_sum(shared, &team, count);
  if (team.leads) counts[GROUP_ID(1)] = total;
}

// How many of the group's items up to this one, and in all, are `chosen`.
FUNCTION int count_up_to(LOCAL int* tallies, bool chosen, int* all) {
  const int self = LOCAL_ID(0);
  int count = chosen ? 1 : 0;
  tallies[self] = count;
  BARRIER();
  for (int step = 1; step < GROUP_SIZE(0); step *= 2) {
    if (self >= step) count += tallies[self - step];
    BARRIER();
    tallies[self] = count;
    BARRIER();
  }
  *all = tallies[GROUP_SIZE(0) - 1];
  BARRIER();
  return count;
}

// The team must be a whole group.
KERNEL void list_true(BUFFER(i64, out), i64 expected, BUFFER(const i64, counts), BUFFER(const u8, mask), Teams teams,
                      Extents shape, FAULTS) {
  SHARED Value shared[LARGEST_GROUP];
  SHARED int tallies[LARGEST_GROUP];
  OPEN(out);
  OPEN(counts);
  OPEN(mask);
  const Team team = join(&teams);
  i64 earlier = 0;
  FOR_SPLITS(i, team, teams) earlier += i < GROUP_ID(1) ? counts[i] : 0;
  i64 listed = team_sum(shared, &team, earlier);

  for (index_t first = team.begin; first < team.end; first += team.members) {
    index_t i = first + team.member;
    const bool chosen = i < team.end && mask[i] != 0;
    int all;
    const i64 row = listed + count_up_to(tallies, chosen, &all) - 1;
    listed += all;
    for (int axis = (int)shape.rank - 1; chosen && row < expected && axis >= 0; --axis) {
      out[row * shape.rank + axis] = i % (index_t)shape.sizes[axis];
      i /= (index_t)shape.sizes[axis];
    }
  }
  if (team.leads && GROUP_ID(1) == teams.splits - 1 && listed != expected)
    record_fault(faults, FAULT_NONZERO_COUNT, listed, expected, 0);
}
