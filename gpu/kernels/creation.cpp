// The ways in which values first reach a device, and leave it.
#include <reel/gpu/kernels/kernels.h>

namespace reel::gpu {
namespace {

char* host_address(const Tensor& x) {
  const Buffer place = buffer_of(x);
  return static_cast<char*>(place.handle) + place.offset;
}

// Both tensors are without gaps, and have their axes in the same order.
void transfer(const KernelCall& call) {
  const Tensor& from = call.input(0);
  const Tensor& to = call.outputs[0];
  const std::size_t bytes = to.numel() * size_of(to.dtype());
  if (to.device().is_cpu()) {
    queue_of(from.device()).download(host_address(to), buffer_of(from), bytes);
    return;
  }
  Queue& queue = queue_of(call);
  queue.expect_supported(to.dtype());
  queue.upload(buffer_of(to), host_address(from), bytes);
}

void empty(const KernelCall& call) { queue_of(call).expect_supported(call.outputs[0].dtype()); }

void sequence(const KernelCall& call, DType arithmetic, Number start, Number step, Number last) {
  Queue& queue = queue_of(call);
  const Tensor& out = call.outputs[0];
  const std::int64_t count = out.numel();
  queue.expect_supported(out.dtype());
  queue.launch(any_dtype_variant("creation", arithmetic, queue.limits().has_float64).wide(needs_wide_offsets(count)),
               "sequence", queue.grid_for(count), {out, static_cast<int>(out.dtype()), count, start, step, last});
}

void arange(const KernelCall& call) { sequence(call, int64, {call.attrs[3].integer()}, {call.attrs[4].integer()}, {}); }

void linspace(const KernelCall& call) {
  const DType arithmetic = queue_of(call).limits().has_float64 ? float64 : float32;
  const auto number = [&](int attr) { return number_as(arithmetic, call.attrs[attr].real()); };
  sequence(call, arithmetic, number(3), number(4), number(5));
}

void add_kernels(DeviceType type) {
  set_kernel("transfer", type, {.run = transfer});
  set_kernel("empty", type, {.run = empty});
  set_kernel("arange", type, {.run = arange});
  set_kernel("linspace", type, {.run = linspace});
}

void add_variants(std::vector<Variant>& variants) {
  for (const DType arithmetic : {int64, float32, float64})
    variants.push_back(any_dtype_variant("creation", arithmetic, arithmetic != float32).wide(arithmetic == int64));
}

}  // namespace

Family creation_family() { return {add_kernels, add_variants}; }

}  // namespace reel::gpu
