// Uses OpenCL in the ways that only a whole process can show. Usage: opencl_probe list|compute|exit|fill
#include <reel/core/core.h>
#include <reel/gpu/queue.h>

#include <iostream>
#include <string>

using namespace reel;

namespace {

Tensor outlives_main;

// Takes memory until there is none, and then goes on.
void fill(Device device) {
  const auto eighth = static_cast<std::int64_t>(memory_stats(device).capacity / 8);
  try {
    std::vector<Tensor> blocks(9);
    for (Tensor& block : blocks) block = empty({eighth}, {.dtype = uint8, .device = device});
  } catch (const MemoryError& error) {
    std::cout << error.what() << '\n';
  }
  // Another size, for which the cache has to give up the old blocks.
  std::cout << empty({eighth / 2 * 3}, {.dtype = uint8, .device = device}).device() << " went on\n";
}

}  // namespace

int main(int argc, char** argv) {
  const std::string task = argc > 1 ? argv[1] : "";
  try {
    const Device device("opencl");
    if (task == "list") {
      for (const Device each : devices()) std::cout << each << ": " << describe(each) << '\n';
    } else if (task == "fill") {
      fill(device);
    } else {
      outlives_main = arange(4, {.device = device});
      if (task == "exit") return 0;  // with that still queued
      std::cout << outlives_main[3].item<int>() << " after " << gpu::queue_of(device).counters().compilations << '\n';
    }
  } catch (const DeviceError& error) {
    std::cout << error.what() << '\n';
  }
  if (task == "list") std::cout << "auto is " << ones({}, {.device = "auto"}).device() << '\n';
}
