#include <reel/cuda/runtime.h>

#include <reel/core/internal/environment.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <reel/cuda/launch_graph.h>
#include <reel/cuda/libraries.h>
#include <reel/cuda/staging.h>

#include <algorithm>
#include <mutex>
#include <vector>

namespace reel::cuda {
namespace {

// A library that is opened when its kind of work first comes. Without it, the portable kernels do that work.
template <class Work>
class OptionalVendor {
 public:
  using Open = std::unique_ptr<Vendor<Work>> (*)(const Setting&);

  OptionalVendor(const char* work, Open open, const Setting& setting, std::mutex& mutex)
      : work_(work), open_(open), setting_(setting), mutex_(mutex) {}

  std::optional<std::size_t> workspace_for(const Work& work) {
    const std::scoped_lock lock(mutex_);
    const Current current(setting_.stream);
    if (!tried_) {
      try {
        vendor_ = open_(setting_);
      } catch (const DeviceError& error) {
        logging::warn(message(work_, " on ", setting_.device, " will use reel's own, slower kernels: ", error.what()));
      }
      tried_ = true;
    }
    return vendor_ != nullptr ? vendor_->workspace_for(work) : std::nullopt;
  }

  void run(const Work& work, gpu::Buffer workspace) {
    const std::scoped_lock lock(mutex_);
    const Current current(setting_.stream);
    vendor_->run(work, workspace);
  }

 private:
  const char* work_;
  Open open_;
  Setting setting_;
  std::mutex& mutex_;
  bool tried_ = false;
  std::unique_ptr<Vendor<Work>> vendor_;
};

class Runtime final : public gpu::Runtime {
 public:
  Runtime(Device device, const Card& card)
      : card_(card), stream_(card.handle), setting_{device, *this, stream_, environment("REEL_ALLOW_TF32") == "1"} {}

  const gpu::Limits& limits() const override { return card_.limits; }

  void* allocate(std::size_t bytes) override {
    const Current current(stream_);
    CUdeviceptr address = 0;
    const CUresult status = driver().cuMemAlloc(&address, std::max<std::size_t>(bytes, 1));
    if (status == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    check(status, "allocate memory");
    return pointer_to(address);
  }

  void free(void* handle) noexcept override {
    try {
      const Current current(stream_);
      stream_.synchronize();  // which cuMemFree may do, but does not promise
      check(driver().cuMemFree(address_of({handle})), "free memory");
    } catch (const Error& error) {
      // The driver has shut down with the process, or the device has failed, which its next use will report.
      logging::debug(error.what());
    }
  }

  void upload(gpu::Buffer to, const void* from, std::size_t bytes) override {
    const Current current(stream_);
    staging_.upload(to, from, bytes);
  }

  void download(void* to, gpu::Buffer from, std::size_t bytes) override {
    const Current current(stream_);
    stream_.download(to, from, bytes);
  }

  void synchronize() override {
    const Current current(stream_);
    stream_.synchronize();
  }

  std::string compiler_identity() const override {
    return message("NVRTC ", Compiler::version(), " ", card_.compiler.option());
  }

  std::string compile(const std::string& source) override { return card_.compiler.compile(source); }

  void* load(const std::string& binary) override {
    const Current current(stream_);
    CUmodule module = nullptr;
    const CUresult status = driver().cuModuleLoadData(&module, binary.c_str());
    if (status == CUDA_ERROR_INVALID_IMAGE || status == CUDA_ERROR_NO_BINARY_FOR_GPU ||
        status == CUDA_ERROR_INVALID_PTX) {
      return nullptr;
    }
    check(status, "load a kernel");
    return module;
  }

  void* find_kernel(void* module, const char* name) override {
    const Current current(stream_);
    CUfunction kernel = nullptr;
    check(driver().cuModuleGetFunction(&kernel, static_cast<CUmodule>(module), name), "find a kernel");
    return kernel;
  }

  void launch(void* kernel, const gpu::Grid& grid, std::span<const gpu::Parameter> parameters) override {
    const Current current(stream_);
    launch_kernel(stream_.get(), kernel, grid, parameters);
  }

  std::unique_ptr<LaunchList> list_of(std::vector<gpu::Launch>&& launches) override {
    return make_launch_graph(stream_, libraries_mutex_, std::move(launches));
  }

  std::optional<std::size_t> workspace_for(const gpu::Product& work) override { return cublas_.workspace_for(work); }
  std::optional<std::size_t> workspace_for(const gpu::Convolution& work) override { return cudnn_.workspace_for(work); }
  void multiply(const gpu::Product& work, gpu::Buffer workspace) override { cublas_.run(work, workspace); }
  void convolve(const gpu::Convolution& work, gpu::Buffer workspace) override { cudnn_.run(work, workspace); }

 private:
  Card card_;
  Stream stream_;
  Setting setting_;
  Staging staging_{stream_};
  std::mutex libraries_mutex_;
  OptionalVendor<gpu::Product> cublas_{"products", open_cublas, setting_, libraries_mutex_};
  OptionalVendor<gpu::Convolution> cudnn_{"convolutions", open_cudnn, setting_, libraries_mutex_};
};

}  // namespace

std::unique_ptr<gpu::Runtime> open_runtime(Device device, const Card& card) {
  return std::make_unique<Runtime>(device, card);
}

}  // namespace reel::cuda
