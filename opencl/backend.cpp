#include <reel/opencl/backend.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <reel/gpu/backend.h>
#include <reel/opencl/blas.h>
#include <reel/opencl/runtime.h>

#include <algorithm>

namespace reel::opencl {
namespace {

template <class T, class Query, class... Keys>
std::vector<T> listed(Query query, Keys... keys) {
  cl_uint count = 0;
  if (query(keys..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<T> items(count);
  if (query(keys..., count, items.data(), nullptr) != CL_SUCCESS) return {};
  return items;
}

Hardware hardware_of(cl_platform_id platform, cl_device_id id) {
  const auto text = [&](cl_device_info key) { return text_info(api().clGetDeviceInfo, id, key); };
  // The version reads "OpenCL MAJOR.MINOR ...".
  if (text(CL_DEVICE_VERSION) < "OpenCL 1.2" || text(CL_DEVICE_PROFILE) != "FULL_PROFILE" ||
      device_info<cl_bool>(id, CL_DEVICE_AVAILABLE) == 0 ||
      device_info<cl_bool>(id, CL_DEVICE_COMPILER_AVAILABLE) == 0 ||
      device_info<cl_bool>(id, CL_DEVICE_ENDIAN_LITTLE) == 0) {
    fail<DeviceError>(text(CL_DEVICE_NAME), " is not an available device with OpenCL 1.2's full profile");
  }
  const auto type = device_info<cl_device_type>(id, CL_DEVICE_TYPE);
  return {
      .platform = platform,
      .id = id,
      .name = text(CL_DEVICE_NAME),
      .driver = message(text_info(api().clGetPlatformInfo, platform, CL_PLATFORM_NAME), " ", text(CL_DRIVER_VERSION)),
      .has_own_memory = device_info<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY) == 0,
      .limits = {.group_size = static_cast<int>(device_info<std::size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE)),
                 .compute_units = static_cast<int>(device_info<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS)),
                 .local_bytes = device_info<cl_ulong>(id, CL_DEVICE_LOCAL_MEM_SIZE),
                 .memory_bytes = device_info<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE),
                 .has_float64 = text(CL_DEVICE_EXTENSIONS).find("cl_khr_fp64") != std::string::npos,
                 .is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0 && (type & CL_DEVICE_TYPE_CPU) == 0,
                 .vendor_minds_offsets = true}};
}

class OpenClBackend final : public gpu::Backend {
 public:
  OpenClBackend() : gpu::Backend(DeviceType::opencl) {
    note_failure([&] {
      for (cl_platform_id platform : listed<cl_platform_id>(api().clGetPlatformIDs)) {
        for (cl_device_id id : listed<cl_device_id>(api().clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL))
          note_failure([&] { add(hardware_of(platform, id)); });
      }
    });
  }

  int device_count() const override { return std::min(static_cast<int>(devices_.size()), 256); }
  std::string why_no_devices() const override { return reason_; }
  bool is_accelerator(int device) const override { return devices_.at(device).limits.is_gpu; }

  std::string describe(int device) const override {
    const Hardware& it = devices_.at(device);
    return message(it.name, ", ", it.limits.is_gpu ? "a GPU" : "not a GPU", ", ", it.limits.memory_bytes >> 20,
                   " MiB, ", it.driver, it.limits.has_float64 ? "" : ", no float64",
                   uses_blas(it.limits) ? ", CLBlast" : ", portable products");
  }

 private:
  std::unique_ptr<gpu::Runtime> open(int device) override { return open_runtime(devices_.at(device)); }

  // Equals keep the driver's order.
  void add(const Hardware& device) {
    const auto merit = [](const Hardware& it) {
      return std::tuple(it.limits.is_gpu, it.has_own_memory, it.limits.memory_bytes);
    };
    devices_.insert(std::ranges::upper_bound(devices_, merit(device), std::greater(), merit), device);
  }

  // One broken driver must not hide the others.
  template <class Action>
  void note_failure(const Action& action) {
    try {
      action();
    } catch (const Error& error) {
      reason_ = error.what();
      logging::info("opencl: " + reason_);
    }
  }

  std::vector<Hardware> devices_;
  std::string reason_ = "no OpenCL driver offers a device; install your GPU's driver, or pocl-opencl-icd for the CPU";
};

}  // namespace

Backend* load_backend() { return new OpenClBackend; }

}  // namespace reel::opencl
