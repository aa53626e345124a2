#include <reel/cpu/backend.h>

#include <reel/core/internal/log.h>
#include <reel/core/threads.h>
#include <reel/cpu/blas.h>
#include <reel/cpu/host_memory.h>
#include <reel/cpu/kernels/kernels.h>

#include <fstream>

namespace reel::cpu {
namespace {

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

class HostBackend final : public Backend {
 public:
  int device_count() const override { return 1; }

  std::string describe(int /*device*/) const override {
    return message(processor_name(), ", ", num_threads(), num_threads() == 1 ? " thread" : " threads", ", SIMD ",
                   simd::loaded->target, ", ", blas_description());
  }

  void* allocate(int /*device*/, std::size_t bytes) override { return allocate_host_memory(bytes); }
  void free(int /*device*/, void* handle) noexcept override { free_host_memory(handle); }
};

}  // namespace

Backend* load_backend() {
  logging::debug("cpu: using SIMD " + simd::load().target);
  for (const auto family :
       {register_attention,  register_convolution,   register_copies,       register_distributions,
        register_extremes,   register_fused,         register_gathering,    register_interpolation,
        register_linalg,     register_normalization, register_pointwise,    register_pooling,
        register_products,   register_quantized,     register_random,       register_ranges,
        register_recurrence, register_reductions,    register_requirements, register_scans,
        register_selection,  register_softmax,       register_sorting,      register_standardization,
        register_updates}) {
    family();
  }
  return new HostBackend;
}

}  // namespace reel::cpu
