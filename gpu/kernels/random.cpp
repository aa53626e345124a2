#include <reel/gpu/kernels/kernels.h>

namespace reel::gpu {
namespace {

struct Distribution {
  DType arithmetic = float32;
  int is_normal = 0;
  int bits = 24;
  std::int64_t low = 0;
  std::uint64_t range = 0;
};

// The queue runs kernels in order, so threads may share a generator.
void next_key(const KernelCall& call) {
  queue_of(call).launch(any_dtype_variant("random", float32, false), "next_key", {}, {call.outputs[0], call.input(0)});
}

void draw(const KernelCall& call, const Distribution& from) {
  Queue& queue = queue_of(call);
  const Tensor& out = call.outputs[0];
  const std::int64_t count = out.numel();
  queue.launch(
      any_dtype_variant("random", from.arithmetic, out.dtype() == float64).wide(needs_wide_offsets(count)), "draw",
      queue.grid_for(ceil_div(count, from.arithmetic == float32 ? 4 : 2)),
      {out, call.input(0), static_cast<int>(out.dtype()), count, from.is_normal, from.bits, from.low, from.range});
}

void uniform(const KernelCall& call) {
  const DType dtype = call.outputs[0].dtype();
  Distribution distribution{compute_type(dtype)};
  // No more bits than the dtype holds, so that nothing rounds up to 1.
  if (is_half(dtype)) distribution.bits = dtype == float16 ? 11 : 8;
  draw(call, distribution);
}

void normal(const KernelCall& call) {
  draw(call, {.arithmetic = compute_type(call.outputs[0].dtype()), .is_normal = 1});
}

void integers(const KernelCall& call) {
  const std::int64_t low = call.attrs[2].integer();
  draw(call, {.arithmetic = int64, .low = low, .range = static_cast<std::uint64_t>(call.attrs[3].integer()) - low});
}

enum class Rejection : std::int32_t { log_gamma, poisson, truncated_normal };

Variant rejection_variant(DType dtype, bool wide) {
  return any_dtype_variant("random", dtype, false).include("distributions").wide(wide);
}

template <Rejection Kind>
void draw_by_rejection(const KernelCall& call) {
  constexpr bool kHasBounds = Kind == Rejection::truncated_normal;
  Queue& queue = queue_of(call);
  const Tensor& out = call.outputs[0];
  const auto bound = [&](int attr) { return number_as(out.dtype(), kHasBounds ? call.attrs[attr].real() : 0); };
  queue.launch(
      rejection_variant(out.dtype(), needs_wide_offsets(out)), "draw_by_rejection", queue.grid_for(out.numel()),
      {out, call.input(0), kHasBounds ? Buffer() : buffer_of(call.input(1)), out.numel(), Kind, bound(2), bound(3)});
}

void add_kernels(DeviceType type) {
  set_kernel("next_key", type, {.run = next_key});
  set_kernel("rand", type, {.run = uniform});
  set_kernel("randn", type, {.run = normal});
  set_kernel("randint", type, {.run = integers});
  const auto add = [&](const char* op, void (*run)(const KernelCall&)) {
    set_kernel(op, type, {.run = run, .layouts = {Layout::any, Layout::contiguous}});
  };
  add("rand_log_gamma", draw_by_rejection<Rejection::log_gamma>);
  add("rand_poisson", draw_by_rejection<Rejection::poisson>);
  add("rand_truncated_normal", draw_by_rejection<Rejection::truncated_normal>);
}

void add_variants(std::vector<Variant>& variants) {
  for (const DType arithmetic : {int64, float32, float64})
    variants.push_back(any_dtype_variant("random", arithmetic, false).wide(arithmetic == int64));
  for (const DType dtype : {float32, float64}) variants.push_back(rejection_variant(dtype, dtype == float64));
}

}  // namespace

Family random_family() { return {add_kernels, add_variants}; }

}  // namespace reel::gpu
