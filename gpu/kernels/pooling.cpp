#include <reel/gpu/kernels/plan.h>

#include <algorithm>

namespace reel::gpu {
namespace {

struct Window {
  std::int64_t input;
  std::int64_t output;
  std::int64_t size;
  std::int64_t stride;
  std::int64_t padding;
};

struct Pooling {
  Window down;
  Window across;
  std::int64_t channels;
  std::int64_t count;
  Number area;
};

Variant variant_for(DType dtype, bool wide) { return for_elements(dtype, wide).include("pooling"); }

template <bool IsMax, bool Backward>
void pool(const KernelCall& call) {
  Queue& queue = queue_of(call);
  const Tensor& source = call.input(0);
  const Tensor& result = call.outputs[0];
  const auto window = [&](int axis) {
    const auto along = [&](int attr) { return call.attrs[attr].ints()[axis == 2 ? 0 : -1]; };
    return Window{(Backward ? result : source).size(axis), (Backward ? source : result).size(axis), along(0), along(1),
                  along(2)};
  };
  const Window down = window(2);
  const Window across = window(3);
  const Number area = number_as(source.dtype(), static_cast<double>(down.size) * static_cast<double>(across.size));
  const bool wide = needs_wide_offsets(
      std::max({source.numel(), result.numel(), down.size + down.stride, across.size + across.stride}));
  const Buffer cells = IsMax ? buffer_of(Backward ? call.input(1) : call.outputs[1]) : Buffer();
  queue.launch(variant_for(source.dtype(), wide), Backward ? "pool_backward" : "pool", queue.grid_for(result.numel()),
               {result, cells, source, code_of(source.dtype()),
                Pooling{down, across, source.size(1), result.numel(), area}, flag(IsMax)});
}

void add_kernels(DeviceType type) {
  const auto add = [&](const char* op, void (*run)(const KernelCall&)) {
    set_kernel(op, type, {.run = run, .layouts = {Layout::channels_last, Layout::channels_last}});
  };
  add("max_pool2d", pool<true, false>);
  add("max_pool2d_backward", pool<true, true>);
  add("avg_pool2d", pool<false, false>);
  add("avg_pool2d_backward", pool<false, true>);
}

}  // namespace

Family pooling_family() {
  return {add_kernels, [](std::vector<Variant>& variants) { add_element_variants(variants, variant_for, false); }};
}

}  // namespace reel::gpu
