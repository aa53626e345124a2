#pragma once

#include <reel/cuda/api.h>
#include <reel/cuda/compiler.h>
#include <reel/gpu/runtime.h>

#include <memory>

namespace reel::cuda {

/// What is known of a GPU before it is opened.
struct Card {
  CUdevice handle = 0;
  std::string name;
  int architecture = 0;
  gpu::Limits limits;
  Compiler compiler;
};

std::unique_ptr<gpu::Runtime> open_runtime(Device device, const Card& card);

}  // namespace reel::cuda
