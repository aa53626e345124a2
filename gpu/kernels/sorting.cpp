#include <reel/gpu/kernels/plan.h>

#include <utility>

namespace reel::gpu {
namespace {

constexpr std::int32_t kShortRun = 32;

Variant variant_for(bool wide) { return for_elements(int64, wide).include("sorting"); }

void argsort(const Call& call, Plan& plan) {
  const Tensor& x = call.input(0);
  const std::int64_t count = x.numel();
  if (count == 0) return;
  const std::int64_t length = x.size(-1);
  const std::int64_t wanted = call.attrs[0].integer();
  const std::uint64_t inversion = call.attrs[1].flag() ? UINT64_MAX : 0;
  const Variant variant = variant_for(needs_wide_offsets(count));
  const Grid grid = plan.queue().grid_for(count);
  Buffer entries = plan.reserve(2 * count, int64);
  Buffer merged = plan.reserve(length > kShortRun ? 2 * count : 0, int64);
  plan.launch(variant, "sort_short_runs", grid, {entries, x, code_of(x.dtype()), count, length, kShortRun, inversion});
  for (std::int64_t run = kShortRun; run < length; run *= 2) {
    plan.launch(variant, "merge_rows", grid, {merged, entries, count, length, run});
    std::swap(entries, merged);
  }
  const std::int64_t results = count / length * wanted;
  plan.launch(variant, "first_positions", plan.queue().grid_for(results),
              {plan.output(), entries, results, length, wanted});
}

void searchsorted(const KernelCall& call) {
  Queue& queue = queue_of(call);
  const Tensor& sorted = call.input(0);
  const Tensor& values = call.input(1);
  const std::int64_t count = values.numel();
  queue.launch(variant_for(needs_wide_offsets(sorted) || needs_wide_offsets(count)), "search_rows",
               queue.grid_for(count),
               {call.outputs[0], sorted, values, code_of(sorted.dtype()), count, sorted.size(-1),
                sorted.ndim() == 1 ? count : values.size(-1), flag(call.attrs[0].flag())});
}

}  // namespace

Family sorting_family() {
  return {[](DeviceType type) {
            set_kernel("argsort", type, planned<argsort>(Layout::contiguous));
            set_kernel("searchsorted", type,
                       {.run = searchsorted, .layouts = {Layout::contiguous, Layout::contiguous}});
          },
          [](std::vector<Variant>& variants) {
            for (const bool wide : {false, true}) variants.push_back(variant_for(wide));
          }};
}

}  // namespace reel::gpu
