#pragma once

#include <string>

namespace reel {

/// A function of one of NVIDIA's libraries, such as "libnccl.so.2", which is looked for as reel's own are and never
/// unloaded. If either is missing, or this build has no CUDA, that is a DeviceError.
void* find_cuda_function(const std::string& library, const std::string& name);

}  // namespace reel
