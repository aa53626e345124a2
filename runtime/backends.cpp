// The one place that knows every back end. Each is made on first use and never destroyed.
#include <reel/core/backend.h>
#include <reel/core/cuda_library.h>
#include <reel/core/error.h>
#include <reel/cpu/backend.h>

#ifdef REEL_WITH_CUDA
#include <reel/cuda/backend.h>
#endif
#ifdef REEL_WITH_OPENCL
#include <reel/opencl/backend.h>
#endif

namespace reel {
namespace {

template <Backend* (*Load)()>
Backend* loaded() {
  static Backend* const backend = Load();
  return backend;
}

}  // namespace

Backend* find_backend(DeviceType type) {
  if (type == DeviceType::cpu) return loaded<cpu::load_backend>();
#ifdef REEL_WITH_CUDA
  if (type == DeviceType::cuda) return loaded<cuda::load_backend>();
#endif
#ifdef REEL_WITH_OPENCL
  if (type == DeviceType::opencl) return loaded<opencl::load_backend>();
#endif
  return nullptr;
}

void* find_cuda_function(const std::string& library, [[maybe_unused]] const std::string& name) {
#ifdef REEL_WITH_CUDA
  return cuda::find_function(library, name);
#else
  throw DeviceError(library + " cannot be loaded, as this build of reel has no CUDA");
#endif
}

}  // namespace reel
