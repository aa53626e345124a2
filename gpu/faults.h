// Bad labels and indices. A kernel that meets one records it on the device, so that nothing has to wait for a check.
// Optimizer updates do nothing while a fault is recorded. The next read throws it, and clears it.
#pragma once

#include <cstdint>

namespace reel::gpu {

/// Each with the three values that `record_fault` takes. kernels/prelude.cl has the same numbers, as FAULT_INDEX etc.
enum class FaultKind : std::int32_t {
  none,
  index,                ///< the index, the size of the axis
  cross_entropy_class,  ///< the class, the sample, the number of classes
  nll_class,            ///< likewise
  probability,          ///< the value's bits, the element, the value's size in bytes (4 or 8)
  target,               ///< likewise
  nonzero_count,        ///< how many there are, how many were expected
  requirement,          ///< the value's bits, the Requirement above a byte with their dtype, the limit
  sequence_length,      ///< the length, the number of steps
};

/// The device's error word. The first fault stays.
struct Fault {
  FaultKind kind = FaultKind::none;
  std::int32_t unused = 0;
  std::int64_t values[3] = {};
};

/// Throws the error that the CPU's kernel would have thrown.
[[noreturn]] void throw_fault(const Fault& fault);

}  // namespace reel::gpu
