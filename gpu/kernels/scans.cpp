#include <reel/gpu/kernels/plan.h>

namespace reel::gpu {
namespace {

enum class Kind : std::int32_t { sum, product, linear, greatest, least };

struct Scan {
  std::int64_t columns = 1;
  std::int64_t length = 0;
  std::int64_t inner = 1;
  std::int64_t segments = 1;
  std::int32_t segment_length = 32;
  Kind kind = Kind::sum;
};

Variant variant_for(DType dtype, bool wide) {
  return Variant("values").dtype("T", dtype).define("MIXED", 0).include("scans").wide(wide);
}

// NOLINTNEXTLINE(misc-no-recursion): each level is 32 times shorter
void scan_into(Plan& plan, Buffer out, Buffer factors, Buffer x, DType dtype, Scan scan) {
  scan.segments = ceil_div(scan.length, scan.segment_length);
  const std::int64_t items = scan.columns * scan.segments;
  const auto launch = [&](Buffer results, Buffer totals, Buffer products, bool gives_totals) {
    plan.launch(variant_for(dtype, needs_wide_offsets(scan.columns * scan.length)), "scan_segments",
                plan.queue().grid_for(items), {results, totals, products, factors, x, scan, flag(gives_totals)});
  };
  Buffer running;
  if (scan.segments > 1) {
    const Buffer totals = plan.reserve(items, dtype);
    const Buffer products = plan.reserve(scan.kind == Kind::linear ? items : 0, dtype);
    running = plan.reserve(items, dtype);
    launch({}, totals, products, true);
    Scan of_totals = scan;
    of_totals.length = scan.segments;
    scan_into(plan, running, products, totals, dtype, of_totals);
  }
  launch(out, running, {}, false);
}

template <Kind Which>
void scan(const Call& call, Plan& plan) {
  const Tensor& x = call.input(call.inputs.size() - 1);
  const std::int64_t axis = call.attrs[0].integer();
  Scan whole{.length = x.size(axis), .kind = Which};
  for (int i = 0; i < x.ndim(); ++i) {
    if (i != axis) whole.columns *= x.size(i);
    if (i > axis) whole.inner *= x.size(i);
  }
  scan_into(plan, plan.output(), buffer_of(call.input(0)), buffer_of(x), x.dtype(), whole);
}

template <Kind Which>
void add(const char* op, DeviceType type) {
  set_kernel(op, type, planned<scan<Which>>(Layout::contiguous, Layout::contiguous));
}

}  // namespace

Family scans_family() {
  return {[](DeviceType type) {
            add<Kind::sum>("cumsum", type);
            add<Kind::product>("cumprod", type);
            add<Kind::linear>("linear_scan", type);
            add<Kind::greatest>("running_max", type);
            add<Kind::least>("running_min", type);
          },
          [](std::vector<Variant>& variants) {
            for (const DType dtype : {int64, float32, float64})
              variants.push_back(variant_for(dtype, dtype == float64));
          }};
}

}  // namespace reel::gpu
