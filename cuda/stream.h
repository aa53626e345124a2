// One device's context and stream, which the rest of the back end shares.
#pragma once

#include <reel/cuda/api.h>
#include <reel/gpu/runtime.h>

#include <cstdint>

namespace reel::cuda {

/// All of a device's work goes to one stream, so a block may be reused as soon as the host has freed it. It is not
/// the default stream, which waits for a program's other streams.
class Stream {
 public:
  /// Uses the device's primary context, as cuBLAS, cuDNN and a program's own CUDA code do.
  explicit Stream(CUdevice device);

  CUstream get() const { return stream_; }

  // The context must be current for these.
  void synchronize() const;
  void download(void* to, gpu::Buffer from, std::size_t bytes) const;

 private:
  friend class Current;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
};

/// Makes a stream's context current on this thread, and then puts back the one that the program had.
class Current {
 public:
  explicit Current(const Stream& stream);
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();
};

/// The context must be current.
void launch_kernel(CUstream stream, void* kernel, const gpu::Grid& grid, std::span<const gpu::Parameter> parameters);

inline CUdeviceptr address_of(gpu::Buffer buffer) {
  return reinterpret_cast<CUdeviceptr>(buffer.handle) + buffer.offset;
}

inline void* pointer_to(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): the host never reads through it
}
inline void* pointer_to(gpu::Buffer buffer) { return pointer_to(address_of(buffer)); }

/// The alignment that the libraries may assume at an offset into a block. Their widest loads need 16 bytes.
inline std::int64_t alignment_of(std::int64_t offset) { return (offset | 16) & -(offset | 16); }

}  // namespace reel::cuda
