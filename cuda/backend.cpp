#include <reel/cuda/backend.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <reel/cuda/libraries.h>
#include <reel/cuda/runtime.h>
#include <reel/gpu/backend.h>

#include <array>
#include <vector>

namespace reel::cuda {
namespace {

constexpr const char* kAsking = "ask the driver about its GPUs";

std::string version_text(int version) { return message(version / 1000, ".", version % 1000 / 10); }

Card card_at(int ordinal) {
  CUdevice handle = 0;
  check(driver().cuDeviceGet(&handle, ordinal), kAsking);
  const auto attribute = [&](CUdevice_attribute name) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, name, handle), kAsking);
    return value;
  };
  std::array<char, 256> name = {};
  check(driver().cuDeviceGetName(name.data(), name.size() - 1, handle), kAsking);
  const int architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                           attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  // A block may have 1024 threads, but only 256 fit whatever a kernel's use of registers.
  gpu::Limits limits{
      .group_size = 256,
      .compute_units = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .local_bytes = static_cast<std::size_t>(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK))};
  check(driver().cuDeviceTotalMem(&limits.memory_bytes, handle), kAsking);
  return {handle, name.data(), architecture, limits, Compiler(architecture)};
}

std::string library_text(const char* name, std::string (*version)()) {
  try {
    return message(name, " ", version());
  } catch (const DeviceError&) {
    return message("no ", name);
  }
}

class Backend final : public gpu::Backend {
 public:
  Backend() : gpu::Backend(DeviceType::cuda) {
    try {
      find_cards();
    } catch (const Error& error) {
      obstacle_ = error.what();
    }
  }

  int device_count() const override { return static_cast<int>(cards_.size()); }
  std::string why_no_devices() const override { return obstacle_; }

  std::string describe(int device) const override {
    const Card& card = cards_.at(device);
    return message(card.name, ", sm_", card.architecture, ", ", card.limits.memory_bytes >> 20,
                   " MiB; driver for CUDA ", version_text(driver_version_), ", NVRTC ", Compiler::version(), ", ",
                   library_text("cuBLAS", cublas_version), ", ", library_text("cuDNN", cudnn_version));
  }

 private:
  void find_cards() {
    const CUresult status = driver().cuInit(0);
    if (status == CUDA_ERROR_NO_DEVICE) return;
    if (status == CUDA_ERROR_STUB_LIBRARY) fail<DeviceError>("libcuda.so.1 is the toolkit's stub, not NVIDIA's driver");
    check(status, "start the driver");
    check(driver().cuDriverGetVersion(&driver_version_), kAsking);
    if (driver_version_ / 1000 < CUDA_VERSION / 1000) {
      fail<DeviceError>("NVIDIA's driver is for CUDA ", version_text(driver_version_),
                        ", and this build of reel needs ", CUDA_VERSION / 1000, " or later; update the driver");
    }
    int count = 0;
    check(driver().cuDeviceGetCount(&count), kAsking);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      try {
        cards_.push_back(card_at(ordinal));
      } catch (const DeviceError& error) {
        obstacle_ = error.what();
        logging::warn(message("NVIDIA GPU ", ordinal, " is left out: ", obstacle_));
      }
    }
  }

  std::unique_ptr<gpu::Runtime> open(int device) override {
    return open_runtime(Device(DeviceType::cuda, device), cards_.at(device));
  }

  std::vector<Card> cards_;
  int driver_version_ = 0;
  std::string obstacle_ = "NVIDIA's driver finds no GPU";
};

}  // namespace

reel::Backend* load_backend() { return new Backend; }

void* find_function(const std::string& library, const std::string& name) {
  struct AnyLibrary : Library {
    explicit AnyLibrary(const std::string& file) : Library(file.c_str(), file) {}
    using Library::find;
  };
  return AnyLibrary(library).find<void*>(name.c_str());
}

}  // namespace reel::cuda
