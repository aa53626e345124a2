// Conditions on a function's values. The op `require` checks them where the values are, so that no GPU has to wait.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>

namespace reel::detail {

/// Graph files hold these numbers.
enum class Requirement : std::uint8_t {
  class_in_range,
  probability,
  rate,
  concentration,
  weight,
  enough_weights,
  repeats,
  answer,
};

/// Has the error thrown for an element of `values` where `holds` is false. `limit` goes into the message.
void require(const Tensor& holds, const Tensor& values, Requirement requirement, Dim limit = 0);

/// For the kernels.
[[noreturn]] void fail_requirement(std::int64_t requirement, Scalar value, std::int64_t limit, const char* note = "");

}  // namespace reel::detail
