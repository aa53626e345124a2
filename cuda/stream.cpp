#include <reel/cuda/stream.h>

#include <reel/core/internal/log.h>

#include <algorithm>
#include <climits>

namespace reel::cuda {

Stream::Stream(CUdevice device) {
  check(driver().cuDevicePrimaryCtxRetain(&context_, device), "open the device");
  const Current current(*this);
  check(driver().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "make a stream");
}

void Stream::synchronize() const { check(driver().cuStreamSynchronize(stream_), "finish the queued work"); }

void Stream::download(void* to, gpu::Buffer from, std::size_t bytes) const {
  if (bytes != 0) check(driver().cuMemcpyDtoHAsync(to, address_of(from), bytes, stream_), "copy from the device");
  synchronize();
}

void launch_kernel(CUstream stream, void* kernel, const gpu::Grid& grid, std::span<const gpu::Parameter> parameters) {
  std::array<void*, gpu::kParameterBytes / sizeof(std::int32_t)> values;
  std::ranges::transform(parameters, values.begin(), [](const auto& p) { return const_cast<void*>(p.value); });
  // Too many groups must reach the driver as too many, and not wrap around.
  const auto groups = [&](int axis) {
    return static_cast<unsigned>(std::min<std::int64_t>(grid.groups[axis], UINT_MAX));
  };
  check(driver().cuLaunchKernel(static_cast<CUfunction>(kernel), groups(0), groups(1), groups(2), grid.group_size[0],
                                grid.group_size[1], grid.group_size[2], 0, stream, values.data(), nullptr),
        "launch a kernel");
}

Current::Current(const Stream& stream) { check(driver().cuCtxPushCurrent(stream.context_), "select the device"); }

Current::~Current() {
  CUcontext popped = nullptr;
  if (driver().cuCtxPopCurrent(&popped) != CUDA_SUCCESS) logging::warn("cuda: cannot put back the thread's context");
}

}  // namespace reel::cuda
