#include <reel/cuda/compiler.h>

#include <reel/core/internal/fail.h>
#include <reel/cuda/api.h>

#include <algorithm>
#include <memory>
#include <vector>

namespace reel::cuda {
namespace {

const Nvrtc& nvrtc() { return loaded<Nvrtc>(); }

void check(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) fail<DeviceError>("cuda: NVRTC failed: ", nvrtc().nvrtcGetErrorString(status));
}

template <class Measure, class Get>
std::string fetch(nvrtcProgram program, Measure measure, Get get) {
  std::size_t size = 0;
  check(measure(program, &size));
  std::string bytes(size, '\0');
  check(get(program, bytes.data()));
  return bytes;
}

}  // namespace

Compiler::Compiler(int architecture) {
  int count = 0;
  check(nvrtc().nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(nvrtc().nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [&](int other) { return other > architecture; });
  if (known.empty()) fail<DeviceError>("NVRTC ", version(), " cannot compile for a GPU as old as sm_", architecture);
  const int nearest = std::ranges::max(known);
  is_native_ = nearest == architecture;
  option_ = message("--gpu-architecture=", is_native_ ? "sm_" : "compute_", nearest);
}

std::string Compiler::version() {
  int major = 0;
  int minor = 0;
  check(nvrtc().nvrtcVersion(&major, &minor));
  return message(major, ".", minor);
}

std::string Compiler::compile(const std::string& source) const {
  const Nvrtc& api = nvrtc();
  nvrtcProgram program = nullptr;
  check(api.nvrtcCreateProgram(&program, source.c_str(), "reel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(&program, api.nvrtcDestroyProgram);

  const char* option = option_.c_str();
  if (const nvrtcResult status = api.nvrtcCompileProgram(program, 1, &option); status != NVRTC_SUCCESS) {
    const std::string log = fetch(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
    fail<DeviceError>("cuda: a kernel does not compile: ", api.nvrtcGetErrorString(status), "\n",
                      log.substr(0, log.find('\0')));
  }
  return is_native_ ? fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
                    : fetch(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX);
}

}  // namespace reel::cuda
