// The work that NVIDIA's libraries take over from the portable kernels.
#pragma once

#include <reel/cuda/stream.h>
#include <reel/gpu/launches.h>

#include <memory>
#include <optional>
#include <string>

namespace reel::cuda {

struct Setting {
  Device device;
  gpu::Runtime& runtime;
  const Stream& stream;
  bool allow_tf32 = false;

  /// Makes a library's call on the stream now, or hands it to the thread's Keeper. So it must own all that it uses.
  template <class Call>
  void submit(const Call& call) const {
    if (gpu::Keeper* keeper = gpu::Keeper::of(runtime)) {
      keeper->launches.emplace_back([call](void* chosen) { call(static_cast<CUstream>(chosen)); });
    } else {
      call(stream.get());
    }
  }
};

/// A library on one device. The caller makes the context current, and lets in one thread at a time.
template <class Work>
class Vendor {
 public:
  /// With more plans than this, they are all dropped, and made again as they are needed.
  static constexpr std::size_t kMostPlans = 4096;

  virtual ~Vendor() = default;
  /// As in gpu::Runtime.
  virtual std::optional<std::size_t> workspace_for(const Work& work) = 0;
  virtual void run(const Work& work, gpu::Buffer workspace) = 0;
};

// Each is a DeviceError if the library cannot be loaded or started.
std::unique_ptr<Vendor<gpu::Product>> open_cublas(const Setting& setting);
std::unique_ptr<Vendor<gpu::Convolution>> open_cudnn(const Setting& setting);
std::string cublas_version();
std::string cudnn_version();

}  // namespace reel::cuda
