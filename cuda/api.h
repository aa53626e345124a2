// NVIDIA's libraries, each behind a table of functions that is filled on first use.
#pragma once

#include <cuda.h>
#include <nvrtc.h>

#include <string>

// A member named and typed as the library's function. Some of cuda.h's names are macros that add a version, so the
// name is expanded before it is quoted.
#define REEL_QUOTE(name) #name
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name
#define REEL_FUNCTION(name) decltype(&::name) name = find<decltype(&::name)>(REEL_QUOTE(name))

namespace reel::cuda {

/// A shared library, which is never unloaded. A missing library or function is a DeviceError.
class Library {
 protected:
  /// Looks in the folders of REEL_CUDA_PATH, where the system looks, in the toolkit and among Python's packages.
  Library(const char* title, const std::string& file);

  template <class Function>
  Function find(const char* name) const {
    return reinterpret_cast<Function>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  std::string file_;
  void* handle_ = nullptr;
};

/// The file name of one of the toolkit's libraries, in the major version whose headers reel was built with.
inline std::string toolkit_file(const std::string& name) {
  return "lib" + name + ".so." + std::to_string(CUDA_VERSION / 1000);
}

struct Driver : Library {
  Driver() : Library("NVIDIA's driver", "libcuda.so.1") {}

  REEL_FUNCTION(cuInit);
  REEL_FUNCTION(cuGetErrorName);
  REEL_FUNCTION(cuGetErrorString);
  REEL_FUNCTION(cuDriverGetVersion);
  REEL_FUNCTION(cuDeviceGetCount);
  REEL_FUNCTION(cuDeviceGet);
  REEL_FUNCTION(cuDeviceGetName);
  REEL_FUNCTION(cuDeviceGetAttribute);
  REEL_FUNCTION(cuDeviceTotalMem);
  REEL_FUNCTION(cuDevicePrimaryCtxRetain);
  REEL_FUNCTION(cuCtxPushCurrent);
  REEL_FUNCTION(cuCtxPopCurrent);
  REEL_FUNCTION(cuStreamCreate);
  REEL_FUNCTION(cuStreamDestroy);
  REEL_FUNCTION(cuStreamSynchronize);
  REEL_FUNCTION(cuStreamBeginCapture);
  REEL_FUNCTION(cuStreamEndCapture);
  REEL_FUNCTION(cuEventCreate);
  REEL_FUNCTION(cuEventRecord);
  REEL_FUNCTION(cuEventQuery);
  REEL_FUNCTION(cuEventSynchronize);
  REEL_FUNCTION(cuMemAlloc);
  REEL_FUNCTION(cuMemFree);
  REEL_FUNCTION(cuMemHostAlloc);
  REEL_FUNCTION(cuMemcpyHtoDAsync);
  REEL_FUNCTION(cuMemcpyDtoHAsync);
  REEL_FUNCTION(cuModuleLoadData);
  REEL_FUNCTION(cuModuleGetFunction);
  REEL_FUNCTION(cuLaunchKernel);
  REEL_FUNCTION(cuGraphInstantiateWithFlags);
  REEL_FUNCTION(cuGraphLaunch);
  REEL_FUNCTION(cuGraphDestroy);
  REEL_FUNCTION(cuGraphExecDestroy);
};

struct Nvrtc : Library {
  Nvrtc() : Library("NVRTC", toolkit_file("nvrtc")) {}

  REEL_FUNCTION(nvrtcVersion);
  REEL_FUNCTION(nvrtcGetErrorString);
  REEL_FUNCTION(nvrtcGetNumSupportedArchs);
  REEL_FUNCTION(nvrtcGetSupportedArchs);
  REEL_FUNCTION(nvrtcCreateProgram);
  REEL_FUNCTION(nvrtcDestroyProgram);
  REEL_FUNCTION(nvrtcCompileProgram);
  REEL_FUNCTION(nvrtcGetProgramLogSize);
  REEL_FUNCTION(nvrtcGetProgramLog);
  REEL_FUNCTION(nvrtcGetCUBINSize);
  REEL_FUNCTION(nvrtcGetCUBIN);
  REEL_FUNCTION(nvrtcGetPTXSize);
  REEL_FUNCTION(nvrtcGetPTX);
};

/// A library's one table. If it cannot be loaded, each call tries again and throws.
template <class Table>
const Table& loaded() {
  static const auto* const table = new Table;  // never destroyed, since users' global tensors may go after it
  return *table;
}

inline const Driver& driver() { return loaded<Driver>(); }

/// Throws unless the driver's call succeeded: a MemoryError if memory ran out, and otherwise a DeviceError.
void check(CUresult status, const char* action);

}  // namespace reel::cuda
