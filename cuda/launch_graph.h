// Kept launches as a CUDA graph, which costs the host one call however many kernels it has.
#pragma once

#include <reel/cuda/stream.h>
#include <reel/gpu/launches.h>

#include <mutex>

namespace reel::cuda {

/// `libraries` is what threads hold to use the device's cuBLAS or cuDNN.
std::unique_ptr<LaunchList> make_launch_graph(const Stream& stream, std::mutex& libraries,
                                              std::vector<gpu::Launch> launches);

}  // namespace reel::cuda
