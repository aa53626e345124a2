#include <reel/gpu/faults.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/requirements.h>

#include <bit>

namespace reel::gpu {

void throw_fault(const Fault& fault) {
  constexpr const char* kLate =
      "\n  an op since the last read met this on the device; optimizers have skipped their steps since";
  const auto [value, second, third] = fault.values;
  switch (fault.kind) {
    case FaultKind::index: fail<IndexError>("index ", value, " is out of range for an axis of size ", second, kLate);
    case FaultKind::cross_entropy_class:
    case FaultKind::nll_class:
      fail<IndexError>(
          fault.kind == FaultKind::nll_class ? "nll_loss" : "cross_entropy", ": class ", value, " of sample ", second,
          " is out of range for ", third, " classes, which are 0 to ", third - 1, kLate,
          fault.kind == FaultKind::nll_class ? "\n  it may also have been a metric's check of its classes" : "");
    case FaultKind::probability:
    case FaultKind::target: {
      const bool is_target = fault.kind == FaultKind::target;
      const double real =
          third == 8 ? std::bit_cast<double>(value) : std::bit_cast<float>(static_cast<std::uint32_t>(value));
      fail<ValueError>("binary_cross_entropy: ", is_target ? "targets" : "probabilities",
                       " must lie from 0 to 1, but element ", second, " is ", real,
                       is_target ? "" : "\n  for logits, use binary_cross_entropy_with_logits", kLate);
    }
    case FaultKind::nonzero_count:
      fail<ValueError>("nonzero: there are ", value, " such elements, not ", second, kLate);
    case FaultKind::requirement: {
      const auto dtype = static_cast<DType>(second & 0xff);
      Scalar found = value;
      if (dtype == float64) found = std::bit_cast<double>(value);
      if (dtype == float32) found = std::bit_cast<float>(static_cast<std::uint32_t>(value));
      detail::fail_requirement(second >> 8, found, third, kLate);
    }
    case FaultKind::sequence_length:
      fail<IndexError>("length ", value, " is out of range for sequences of ", second, " steps", kLate);
    default: fail<DeviceError>("the device's error word holds the unknown code ", static_cast<int>(fault.kind));
  }
}

}  // namespace reel::gpu
