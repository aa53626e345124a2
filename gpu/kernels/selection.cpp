#include <reel/gpu/kernels/teams.h>

#include <algorithm>

namespace reel::gpu {
namespace {

struct Positions {
  Walk walk;
  std::int64_t count;
  std::int64_t limit;
  std::int64_t stride;
  std::int64_t has_earlier;
};

struct Extents {
  std::int64_t sizes[kMaxRank] = {};
  std::int64_t rank = 0;
};

// Only accumulation looks at the values; the other kernels all use the variant for integers.
Variant variant_for(DType dtype, bool wide) { return for_elements(dtype, wide).include("selection"); }
Variant nonzero_variant(bool wide) { return for_teams("nonzero", int64, wide); }

std::int32_t bytes_of(DType dtype) { return static_cast<std::int32_t>(size_of(dtype)); }

// The slices of `x` that the positions, which are the inputs from `first` on, pick out.
// Queues what all axes but the last add to their offsets.
struct Slices {
  Slices(const Call& call, Plan& plan, int first, const View& x) : count(call.input(first).numel()) {
    const int indexed = call.inputs.size() - first;
    const Ints within = axes_between(indexed, x.shape.size());
    for (const std::int64_t axis : within) size *= x.shape[axis];
    walk = walk_of(x.shape, x.strides, within);
    wide = needs_wide_offsets(count * size) || needs_wide_offsets(x.shape, x.strides);
    for (int i = first; i < call.inputs.size(); ++i) wide |= needs_wide_offsets(call.input(i));

    offsets = plan.reserve(indexed > 1 ? count : 0, int64);
    for (int axis = 0; axis < indexed; ++axis) {
      View at = view_of(call.input(first + axis));
      if (!fits_walk(at.shape, at.strides)) at = plan.with_strides(at, packed_strides(at.shape));
      positions = at.data;
      last = {walk_of(at.shape, at.strides), count, x.shape[axis], x.strides[axis], flag(axis > 0)};
      if (axis + 1 == indexed) break;
      plan.launch(variant_for(int64, wide), "add_offsets", plan.queue().grid_for(count),
                  {offsets, positions, last, plan.queue().faults()});
    }
  }

  std::int64_t count;
  std::int64_t size = 1;  // of each
  Walk walk;              // through each
  bool wide;
  Buffer offsets;
  Buffer positions;  // along the last axis
  Positions last = {};
};

bool slices_fit_walk(const View& x, int indexed) {
  return fits_walk(x.shape, x.strides, axes_between(indexed, x.shape.size()));
}

void take(const Call& call, Plan& plan) {
  View x = view_of(call.input(0));
  if (!slices_fit_walk(x, call.inputs.size() - 1)) x = plan.with_strides(x, packed_strides(x.shape));
  const Slices slices(call, plan, 1, x);
  plan.launch(variant_for(int64, slices.wide), "take", plan.queue().grid_for(slices.count * slices.size),
              {plan.output(), x.data, bytes_of(x.dtype), slices.walk, slices.size, slices.offsets, slices.positions,
               slices.last, plan.queue().faults()});
}

// Pairs of an offset and the number of its slice, sorted by both.
Buffer sorted_writes(Plan& plan, const Slices& slices) {
  Queue& queue = plan.queue();
  const Variant variant = variant_for(int64, slices.wide);
  const int run = queue.group_size();
  Buffer writes = plan.reserve(2 * slices.count, int64);
  Buffer merged = plan.reserve(slices.count > run ? 2 * slices.count : 0, int64);
  plan.launch(variant, "sort_runs", {{ceil_div(slices.count, run), 1, 1}, {run, 1, 1}},
              {writes, slices.offsets, slices.positions, slices.last, queue.faults()});
  for (std::int64_t length = run; length < slices.count; length *= 2) {
    plan.launch(variant, "merge_runs", queue.grid_for(slices.count), {merged, writes, slices.count, length});
    std::swap(writes, merged);
  }
  return writes;
}

// Works on `out`, which holds the values of x.
void put_into(const Call& call, Plan& plan, const View& out) {
  const bool accumulates = call.attrs[0].flag();
  const Slices slices(call, plan, 2, out);
  const Buffer writes = sorted_writes(plan, slices);
  plan.launch(variant_for(accumulates ? out.dtype : int64, slices.wide), accumulates ? "put_sums" : "put_last",
              plan.queue().grid_for(slices.count * slices.size),
              {out.data, call.input(1), accumulates ? code_of(out.dtype) : bytes_of(out.dtype), slices.walk,
               slices.size, writes, slices.count});
}

void put(const Call& call, Plan& plan) {
  const View x = view_of(call.input(0));
  // The output may be any tensor, whose strides are unknown while measuring; only the rank says that they will fit.
  if (x.shape.size() - (call.inputs.size() - 2) > kWalkRank) {
    const View staged{plan.reserve(numel(x.shape), x.dtype), x.dtype, x.shape, packed_strides(x.shape)};
    plan.copy(staged, x);
    put_into(call, plan, staged);
    if (plan.is_running()) plan.copy(plan.output_view(), staged);
    return;
  }
  const View out = plan.is_running() ? plan.output_view() : x;
  if (out.data.handle != x.data.handle || out.data.offset != x.data.offset) plan.copy(out, x);
  put_into(call, plan, out);
}

void nonzero(const Call& call, Plan& plan) {
  Queue& queue = plan.queue();
  const Tensor& mask = call.input(0);
  Teams teams{.length = mask.numel(), .split_length = mask.numel(), .members = queue.group_size()};
  teams = split_rows(queue, teams);
  Extents shape{.rank = mask.ndim()};
  std::ranges::copy(mask.shape(), shape.sizes);
  const Variant variant = nonzero_variant(needs_wide_offsets(mask));
  const Buffer counts = plan.reserve(teams.splits, int64);
  if (teams.splits > 1) plan.launch(variant, "count_true", teams.grid(queue), {counts, mask, teams});
  plan.launch(variant, "list_true", teams.grid(queue),
              {plan.output(), call.attrs[0].integer(), counts, mask, teams, shape, queue.faults()});
}

}  // namespace

Family selection_family() {
  return {[](DeviceType type) {
            set_kernel("take", type, planned<take>());
            set_kernel("put", type, planned<put>(Layout::any, Layout::contiguous));
            set_kernel("nonzero", type, planned<nonzero>(Layout::contiguous));
          },
          [](std::vector<Variant>& variants) {
            add_element_variants(variants, variant_for, true);
            for (const bool wide : {false, true}) variants.push_back(nonzero_variant(wide));
          }};
}

}  // namespace reel::gpu
