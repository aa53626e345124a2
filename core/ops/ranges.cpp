// Checks of integers whose range is known only on the device. The op passes its input on, so that a graph keeps it.
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/ranges.h>
#include <reel/core/internal/selection.h>

namespace reel {
namespace {

// An index lies below the size, and a length may also equal it.
void infer_check_range(const Call& call, Outputs& out) {
  if (call.input(0).dtype() != int64) fail<DTypeError>("check_range: takes int64, not ", call.input(0).dtype());
  out.add(call.input(0).shape(), int64);
}

Tensor checked(const char* who, const Tensor& values, Dim size, bool are_lengths, Device device) {
  if (is_floating(values.dtype()) || values.dtype() == bool_) {
    fail<DTypeError>(who, ": the ", are_lengths ? "lengths " : "indices ", values.shape(),
                     " must be integers, but are ", values.dtype(), "; convert them with to(int64)");
  }
  try {
    return apply(detail::op<"check_range">(), {detail::broadcast_positions(who, {values}, device)[0]},
                 {size, are_lengths});
  } catch (IndexError& error) {
    error.add_context(message("in ", who));
    throw;
  }
}

}  // namespace

std::vector<Op> detail::range_ops() {
  return {{.name = "check_range",
           .inputs = 1,
           .attrs = {{"size", kInteger}, {"are_lengths", kInteger}},
           .infer = infer_check_range}};
}

Tensor detail::checked_indices(const char* who, const Tensor& indices, Dim size, Device device) {
  return checked(who, indices, size, false, device);
}

Tensor detail::checked_lengths(const char* who, const Tensor& lengths, Dim steps, Device device) {
  return checked(who, lengths, steps, true, device);
}

}  // namespace reel
