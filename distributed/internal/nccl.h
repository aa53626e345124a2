#pragma once

#include <reel/core/tensor.h>

namespace reel::distributed::detail {

/// Whether NCCL sums this device's tensors. At the first CUDA device, all ranks must call it: they load NCCL, or agree
/// to do without it. It serves only that device.
bool uses_nccl(Device device);

/// Waits for the device, and then starts to sum a contiguous tensor in place, beside the device's later work.
void start_nccl_sum(const Tensor& values);
void wait_for_nccl();

}  // namespace reel::distributed::detail
