// Work on rows, where a row is whatever folds into one result. A team of items in one group shares each row. A long
// row is cut into splits, one for each group along the grid's second axis.

#define LARGEST_GROUP 256

// The twin of the struct in teams.h.
typedef struct {
  i64 rows;
  i64 length;
  i64 splits;
  i64 split_length;
  i32 members;
  i32 interleaved;
} Teams;

// One item's place.
typedef struct {
  index_t row;
  bool has_row;  // the others have nothing to do but reach the barriers
  bool leads;    // one item of each team that has a row
  int member;
  int members;
  int pitch;  // between the local ids of neighbouring members
  index_t begin;
  index_t end;
} Team;

FUNCTION Team join(const Teams* teams) {
  const int count = GROUP_SIZE(0) / teams->members;
  Team team;
  team.members = teams->members;
  team.pitch = teams->interleaved ? count : 1;
  team.member = (LOCAL_ID(0) / team.pitch) & (team.members - 1);
  team.row = (index_t)GROUP_ID(0) * count;
  team.row += teams->interleaved ? LOCAL_ID(0) & (count - 1) : LOCAL_ID(0) / team.members;
  team.has_row = team.row < (index_t)teams->rows;
  team.leads = team.has_row && team.member == 0;
  if (!team.has_row) team.row = 0;
  team.begin = GROUP_ID(1) * (index_t)teams->split_length;
  team.end = team.begin + (index_t)teams->split_length;
  if (team.end > (index_t)teams->length) team.end = (index_t)teams->length;
  if (!team.has_row) team.end = team.begin;
  return team;
}

// This item's share of its team's split, and of the splits themselves.
#define FOR_SHARE(i, team) for (index_t i = team.begin + team.member; i < team.end; i += team.members)
#define FOR_SPLITS(i, team, teams) \
  for (index_t i = team.member; team.has_row && i < (index_t)teams.splits; i += team.members)

// Where a split's result for the team's row lies among all such.
FUNCTION index_t part_of(const Teams* teams, const Team* team, index_t split) {
  return split * (index_t)teams->rows + team->row;
}

// Gives every member the sum or the greatest of the members' values, combined in a fixed order.
FUNCTION Value fold_team(LOCAL Value* shared, const Team* team, Value value, bool greatest) {
  const int self = LOCAL_ID(0);
  shared[self] = value;
  BARRIER();
  for (int step = team->members / 2; step > 0; step /= 2) {
    if (team->member < step) {
      const Value ours = shared[self];
      const Value theirs = shared[self + step * team->pitch];
      shared[self] = greatest ? (theirs > ours ? theirs : ours) : plus(ours, theirs);
    }
    BARRIER();
  }
  const Value result = shared[self - team->member * team->pitch];
  BARRIER();
  return result;
}

FUNCTION Value team_sum(LOCAL Value* shared, const Team* team, Value value) {
  return fold_team(shared, team, value, false);
}
