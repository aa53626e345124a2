#include <reel/cpu/kernels/kernels.h>

namespace reel::cpu {
namespace {

void check_range(const KernelCall& call) {
  const auto* values = data_of<std::int64_t>(call.input(0));
  auto* out = data_of<std::int64_t>(call.outputs[0]);
  const std::int64_t size = call.attrs[0].integer();
  const bool are_lengths = call.attrs[1].flag();
  for (std::int64_t i = 0, count = call.input(0).numel(); i < count; ++i) {
    const std::int64_t value = out[i] = values[i];
    if (value >= 0 && (value < size || (are_lengths && value == size))) continue;
    if (are_lengths) fail<IndexError>("length ", value, " is out of range for sequences of ", size, " steps");
    fail<IndexError>("index ", value, " is out of range for an axis of size ", size);
  }
}

}  // namespace

void register_ranges() { add_kernel("check_range", {.run = check_range, .layouts = {Layout::contiguous}}); }

}  // namespace reel::cpu
