// A stand-in for two NVIDIA GPUs, which reel loads in place of NVIDIA's libraries when REEL_CUDA_PATH names its folder.
// It is as awkward as the documentation allows: nothing runs until the host waits for it, device addresses are not
// mapped, and new memory holds NaN. What a driver would report comes back as its status; what would silently give
// wrong results ends the process. Calls that need no GPU go on to the real NVRTC, cuBLASLt and cuDNN.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace reel::test::fake {

/// What a test may set and see, while no other thread is using the GPUs.
struct Controls {
  int driver_version = 13000;
  std::vector<int> architectures = {90, 75};
  std::size_t capacity = std::size_t{8} << 30;  ///< Of each GPU.
  bool relu_keeps_nan = true;                   ///< In cuBLASLt's epilogue, for algorithms chosen from now on.

  struct Failure {
    int status = 0;
    int times = 1;
  };
  std::map<std::string, Failure> failures;  ///< What the next calls of a function return, by its name in the library.

  std::map<std::string, int> calls;
  int waits = 0;  ///< Times that the host stood still for unfinished work.
  std::size_t device_bytes = 0;
  std::size_t pinned_bytes = 0;
  int graphs = 0;                 ///< That have not been destroyed, executable or not.
  std::set<int> numerical_notes;  ///< Of the cuDNN engines that have run.

  void (*during_capture)() = nullptr;  ///< Called when a capture has begun, with no lock held.

  bool (*has_current_context)() = nullptr;  ///< On the calling thread.
  bool (*can_plan_convolutions)() = nullptr;
};

}  // namespace reel::test::fake

extern "C" reel::test::fake::Controls* fake_cuda_controls();
