#include <reel/opencl/api.h>

#include <dlfcn.h>
#include <reel/core/internal/fail.h>

namespace reel::opencl {
namespace {

Api load() {
  void* library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail<DeviceError>("libOpenCL.so.1 was not found; install an OpenCL loader and a driver");
  Api table;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    // A simulator such as Oclgrind is preloaded, and stands in for the loader.
    void* address = dlsym(RTLD_DEFAULT, name);
    if (address == nullptr) address = dlsym(library, name);
    if (address == nullptr) fail<DeviceError>("libOpenCL.so.1 lacks ", name, "; reel needs OpenCL 1.2");
    function = reinterpret_cast<Function>(address);
  };
#define REEL_FIND(name) find(table.name, #name);
  REEL_OPENCL_FUNCTIONS(REEL_FIND)
#undef REEL_FIND
  return table;
}

}  // namespace

const Api& api() {
  static const Api table = load();
  return table;
}

void check(cl_int status, const char* function) {
  if (status == CL_SUCCESS) return;
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY)
    fail<MemoryError>("out of memory on opencl: ", function, " failed with status ", status);
  fail<DeviceError>("opencl: ", function, " failed with status ", status,
                    status == CL_OUT_OF_RESOURCES ? ", out of resources" : "");
}

}  // namespace reel::opencl
