#include <reel/cuda/stream.h>

#include <reel/core/internal/log.h>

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

Current::Current(const Stream& stream) { check(driver().cuCtxPushCurrent(stream.context_), "select the device"); }

Current::~Current() {
  CUcontext popped = nullptr;
  if (driver().cuCtxPopCurrent(&popped) != CUDA_SUCCESS) logging::warn("cuda: cannot put back the thread's context");
}

}  // namespace reel::cuda
