#include <reel/core/internal/requirements.h>
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>

namespace reel::cpu {
namespace {

void require(const KernelCall& call) {
  const std::int64_t count = call.input(0).numel();
  if (count == 0) return;
  const auto* holds = data_of<std::uint8_t>(call.input(0));
  const std::int64_t at = std::find(holds, holds + count, 0) - holds;
  if (at == count) return;
  const Elements values(call.input(1));
  Buffer buffer;
  const Scalar value = is_floating(call.input(1).dtype()) ? Scalar(*values.read<double>(at, 1, buffer))
                                                          : Scalar(*values.read<std::int64_t>(at, 1, buffer));
  detail::fail_requirement(call.attrs[0].integer(), value, call.attrs[1].integer());
}

}  // namespace

void register_requirements() { add_kernel("require", {.run = require, .layouts = {Layout::contiguous}}); }

}  // namespace reel::cpu
