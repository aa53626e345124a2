#include <reel/gpu/kernels/teams.h>

namespace reel::gpu {
namespace {

constexpr std::int64_t kPartsForEachMember = 16;  // which every split of the second launch reads again

Variant variant_for(DType dtype, bool wide) { return for_teams("normalization", dtype, wide); }

template <bool Backward>
void standardize(const Call& call, Plan& plan) {
  const Tensor& input = call.input(0);
  const DType value = compute_type(input.dtype());
  const View result{plan.output(), Backward ? input.dtype() : value, input.shape(), strides_like(input)};
  const Rows rows(result.shape, result.strides, call.attrs[0].integer());
  const View x = plan.with_strides(view_of(input), rows.strides());
  const bool is_direct = rows.strides() == result.strides;
  const Buffer out = is_direct ? result.data : plan.reserve(input.numel(), result.dtype);
  const Buffer grad = Backward ? plan.with_strides(view_of(call.input(3)), rows.strides()).data : Buffer();

  Teams teams = rows.teams(plan.queue());
  teams = split_rows(plan.queue(), teams, kPartsForEachMember * teams.members);
  const Buffer parts = plan.reserve(teams.splits > 1 ? 2 * teams.splits * teams.rows : 0, value);
  const Variant variant = variant_for(x.dtype, needs_wide_offsets(input.numel()) || needs_wide_offsets(teams.rows));
  const Number eps = number_as(value, call.attrs[1].real());
  for (std::int32_t has_parts = 0; has_parts <= flag(teams.splits > 1); ++has_parts) {
    if constexpr (Backward) {
      plan.launch(variant, "standardize_backward", teams.grid(plan.queue()),
                  {out, grad, call.input(1), call.input(2), rows.results(), x.data, code_of(x.dtype), rows.kept(),
                   rows.reduced(), teams, eps, parts, has_parts});
    } else {
      plan.launch(variant, "standardize", teams.grid(plan.queue()),
                  {out, plan.output(1), plan.output(2), rows.results(), x.data, code_of(x.dtype), rows.kept(),
                   rows.reduced(), teams, eps, parts, has_parts});
    }
  }
  if (!is_direct) plan.copy(result, {out, result.dtype, result.shape, rows.strides()});
}

}  // namespace

Family normalization_family() {
  return {[](DeviceType type) {
            set_kernel("standardize", type, planned<standardize<false>>());
            set_kernel("standardize_backward", type,
                       planned<standardize<true>>(Layout::any, Layout::contiguous, Layout::contiguous));
          },
          [](std::vector<Variant>& variants) { add_element_variants(variants, variant_for, false); }};
}

}  // namespace reel::gpu
