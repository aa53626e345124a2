#include <reel/gpu/kernels/teams.h>

namespace reel::gpu {
namespace {

Variant variant_for(DType dtype, bool wide) { return for_teams("reductions", dtype, wide); }

struct Reduction {
  Reduction(const Call& call, Plan& plan, bool logical)
      : rows(call.input(0).shape(), call.input(0).strides(), call.attrs[0].integer(), logical),
        x(plan.with_strides(view_of(call.input(0)), rows.strides())),
        teams(split_rows(plan.queue(), rows.teams(plan.queue()))),
        of_splits(teams_for(plan.queue(), teams.rows, teams.splits, teams.rows > 1)),
        variant(variant_for(x.dtype, needs_wide_offsets(x.shape, x.strides) || needs_wide_offsets(teams.rows))) {}

  Rows rows;
  View x;
  Teams teams;
  Teams of_splits;  // for the second launch
  Variant variant;
};

template <bool Averages>
void add_up(const Call& call, Plan& plan) {
  const auto [rows, x, teams, of_splits, variant] = Reduction(call, plan, false);
  const DType result = is_floating(x.dtype) ? x.dtype : int64;
  const DType partial = compute_type(x.dtype);
  const std::int64_t divisor = Averages ? teams.length : 1;
  const bool is_split = teams.splits > 1;
  const Buffer first = is_split ? plan.reserve(teams.splits * teams.rows, partial) : plan.output();
  plan.launch(variant, "sum_rows", teams.grid(plan.queue()),
              {first, code_of(is_split ? partial : result), rows.results(), x.data, code_of(x.dtype), rows.kept(),
               rows.reduced(), teams, is_split ? 1 : divisor});
  if (!is_split) return;
  plan.launch(variant, "sum_rows", of_splits.grid(plan.queue()),
              {plan.output(), code_of(result), rows.results(), first, code_of(partial), walk_of({teams.rows}, {1}),
               walk_of({teams.splits}, {teams.rows}), of_splits, divisor});
}

template <bool Greatest, bool GivesPosition>
void find_extremes(const Call& call, Plan& plan) {
  const Reduction r(call, plan, GivesPosition);
  const auto launch = [&](Buffer out, bool gives_position, const Teams& teams, Buffer finalists) {
    plan.launch(r.variant, "find_extremes", teams.grid(plan.queue()),
                {out, flag(gives_position), r.rows.results(), r.x.data, code_of(r.x.dtype), r.rows.kept(),
                 r.rows.reduced(), teams, flag(Greatest), finalists, flag(finalists.handle != nullptr)});
  };
  if (r.teams.splits == 1) {
    launch(plan.output(), GivesPosition, r.teams, {});
    return;
  }
  const Buffer finalists = plan.reserve(r.teams.splits * r.teams.rows, int64);
  launch(finalists, true, r.teams, {});
  launch(plan.output(), GivesPosition, r.of_splits, finalists);
}

}  // namespace

Family reductions_family() {
  return {[](DeviceType type) {
            set_kernel("sum", type, planned<add_up<false>>());
            set_kernel("mean", type, planned<add_up<true>>());
            set_kernel("amax", type, planned<find_extremes<true, false>>());
            set_kernel("amin", type, planned<find_extremes<false, false>>());
            set_kernel("argmax", type, planned<find_extremes<true, true>>());
            set_kernel("argmin", type, planned<find_extremes<false, true>>());
          },
          [](std::vector<Variant>& variants) { add_element_variants(variants, variant_for, true); }};
}

}  // namespace reel::gpu
