#pragma once

#include <reel/gpu/runtime.h>
#include <reel/opencl/api.h>

#include <memory>
#include <string>

namespace reel::opencl {

struct Hardware {
  cl_platform_id platform = nullptr;
  cl_device_id id = nullptr;
  std::string name;
  std::string driver;
  bool has_own_memory = false;
  gpu::Limits limits;
};

/// Makes a context and an in-order queue.
std::unique_ptr<gpu::Runtime> open_runtime(const Hardware& hardware);

}  // namespace reel::opencl
