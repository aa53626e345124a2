#include <reel/gpu/kernels/teams.h>

namespace reel::gpu {
namespace {

Variant variant_for(DType dtype, bool wide) { return for_teams("softmax", dtype, wide); }

Teams teams_along(const Queue& queue, const Tensor& logits) {
  return teams_for(queue, logits.numel() / logits.size(-1), logits.size(-1));
}

template <bool Logarithm>
void softmax(const KernelCall& call) {
  Queue& queue = queue_of(call);
  const Tensor& x = call.input(0);
  const Teams teams = teams_along(queue, x);
  queue.launch(variant_for(x.dtype(), needs_wide_offsets(x)), "softmax", teams.grid(queue),
               {call.outputs[0], x, code_of(x.dtype()), teams, flag(Logarithm)});
}

void cross_entropy(const KernelCall& call) {
  Queue& queue = queue_of(call);
  const Tensor& x = call.input(0);
  const Tensor& target = call.input(1);
  const Teams teams = teams_along(queue, x);
  queue.launch(variant_for(x.dtype(), needs_wide_offsets(x)), "cross_entropy", teams.grid(queue),
               {call.outputs[0], call.outputs[1], x, target, code_of(x.dtype()), flag(target.dtype() != int64), teams,
                queue.faults()});
}

void cross_entropy_backward(const KernelCall& call) {
  Queue& queue = queue_of(call);
  const Tensor& x = call.input(0);
  const Tensor& target = call.input(1);
  const Tensor& grad = call.input(3);
  const Teams teams = teams_along(queue, x);
  queue.launch(variant_for(x.dtype(), needs_wide_offsets(x) || needs_wide_offsets(grad)), "cross_entropy_backward",
               teams.grid(queue),
               {call.outputs[0], call.input(2), x, target, grad, grad.strides()[0], code_of(x.dtype()),
                flag(target.dtype() != int64), teams, queue.faults()});
}

void add_kernels(DeviceType type) {
  const auto add = [&](const char* op, void (*run)(const KernelCall&)) {
    set_kernel(op, type, {.run = run, .layouts = {Layout::contiguous, Layout::contiguous, Layout::contiguous}});
  };
  add("softmax", softmax<false>);
  add("log_softmax", softmax<true>);
  add("cross_entropy", cross_entropy);
  add("cross_entropy_backward", cross_entropy_backward);
}

}  // namespace

Family softmax_family() {
  return {add_kernels, [](std::vector<Variant>& variants) { add_element_variants(variants, variant_for, false); }};
}

}  // namespace reel::gpu
