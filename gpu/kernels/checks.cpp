#include <reel/gpu/faults.h>
#include <reel/gpu/kernels/plan.h>

namespace reel::gpu {
namespace {

Variant variant_for(DType dtype, bool wide) { return for_elements(dtype, wide).include("checks"); }

void check_classes(const KernelCall& call) {
  Queue& queue = queue_of(call);
  const Tensor& labels = call.input(0);
  queue.launch(variant_for(int64, needs_wide_offsets(labels)), "check_classes", queue.grid_for(labels.numel()),
               {labels, labels.numel(), call.attrs[0].integer(), queue.faults()});
}

void check_range(const KernelCall& call) {
  Queue& queue = queue_of(call);
  const Tensor& values = call.input(0);
  queue.launch(
      variant_for(int64, needs_wide_offsets(values)), "check_range", queue.grid_for(values.numel()),
      {call.outputs[0], values, values.numel(), call.attrs[0].integer(), flag(call.attrs[1].flag()), queue.faults()});
}

void check_probabilities(const KernelCall& call) {
  Queue& queue = queue_of(call);
  const Tensor& x = call.input(0);
  const FaultKind kind = call.attrs[0].flag() ? FaultKind::target : FaultKind::probability;
  queue.launch(variant_for(x.dtype(), needs_wide_offsets(x)), "check_probabilities", queue.grid_for(x.numel()),
               {x, code_of(x.dtype()), x.numel(), kind, queue.faults()});
}

void require(const KernelCall& call) {
  Queue& queue = queue_of(call);
  const Tensor& x = call.input(1);
  queue.launch(variant_for(x.dtype(), needs_wide_offsets(x)), "require", queue.grid_for(x.numel()),
               {call.input(0), x, code_of(x.dtype()), x.numel(), call.attrs[0].integer(), call.attrs[1].integer(),
                queue.faults()});
}

}  // namespace

Family checks_family() {
  return {[](DeviceType type) {
            set_kernel("check_classes", type, {.run = check_classes, .layouts = {Layout::contiguous}});
            set_kernel("check_range", type, {.run = check_range, .layouts = {Layout::contiguous}});
            set_kernel("check_probabilities", type, {.run = check_probabilities, .layouts = {Layout::contiguous}});
            set_kernel("require", type, {.run = require, .layouts = {Layout::contiguous, Layout::contiguous}});
          },
          [](std::vector<Variant>& variants) { add_element_variants(variants, variant_for, true); }};
}

}  // namespace reel::gpu
