// The OpenCL 1.2 functions that reel calls, found in the system's loader on first use.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <string>

namespace reel::opencl {

// clang-format off
#define REEL_OPENCL_FUNCTIONS(F) \
  F(clGetPlatformIDs) F(clGetPlatformInfo) F(clGetDeviceIDs) F(clGetDeviceInfo) \
  F(clCreateContext) F(clReleaseContext) F(clCreateCommandQueue) F(clFlush) F(clFinish) \
  F(clCreateBuffer) F(clGetMemObjectInfo) F(clReleaseMemObject) F(clEnqueueMigrateMemObjects) \
  F(clEnqueueReadBuffer) F(clEnqueueWriteBuffer) \
  F(clGetEventInfo) F(clWaitForEvents) F(clReleaseEvent) \
  F(clCreateProgramWithSource) F(clCreateProgramWithBinary) F(clBuildProgram) \
  F(clGetProgramInfo) F(clGetProgramBuildInfo) F(clReleaseProgram) \
  F(clCreateKernel) F(clSetKernelArg) F(clEnqueueNDRangeKernel)
// clang-format on

struct Api {
#define REEL_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses): a declarator
  REEL_OPENCL_FUNCTIONS(REEL_DECLARE)
#undef REEL_DECLARE
};

/// A loader that is missing or too old is a DeviceError.
const Api& api();

/// Throws a MemoryError or a DeviceError that names the function, unless the status is CL_SUCCESS.
void check(cl_int status, const char* function);

/// A text from one of the clGet...Info functions; empty if there is none.
template <class Query, class... Keys>
std::string text_info(Query query, Keys... keys) {
  std::size_t size = 0;
  if (query(keys..., 0, nullptr, &size) != CL_SUCCESS) return {};
  std::string text(size, '\0');
  if (query(keys..., size, text.data(), nullptr) != CL_SUCCESS) return {};
  return text.erase(text.find_last_not_of(std::string(" \n\0", 3)) + 1);
}

template <class T>
T device_info(cl_device_id device, cl_device_info key) {
  T value{};
  check(api().clGetDeviceInfo(device, key, sizeof value, &value, nullptr), "clGetDeviceInfo");
  return value;
}

}  // namespace reel::opencl
