// The op `fused`: a chain of pointwise ops that is computed in one pass over memory. Only a graph's passes make it.
//
// Its inputs broadcast to one shape, which all of its outputs have. They may have any dtype and strides, and on any
// device may be 0-d CPU tensors. Each is converted to the arithmetic's dtype, float32 or float64, in which comparisons
// give 0 or 1. The last step's output may lie on inputs that have the same strides, as a write in place does.
#pragma once

#include <reel/core/internal/kept_attrs.h>

#include <array>
#include <cstdint>
#include <vector>

namespace reel::detail {

inline constexpr int kMostFusedInputs = 8;
inline constexpr int kMostFusedSteps = kMaxRank;

/// The ops that a chain may hold. The first is `copy`, which passes its operand on. The others have a formula.
const std::vector<const Op*>& fusable_ops();
/// The op's place among those, or -1.
int fusable_number(const Op& op);

/// Values are numbered: first the inputs, and then each step's result.
struct FusedStep {
  std::uint16_t op = 0;
  std::array<std::uint8_t, 3> operands = {};  ///< As many count as the op has inputs.
  std::uint8_t slot = 0;                      ///< Steps share one if their results are not needed at the same time.
  std::int8_t output = -1;                    ///< Which output takes the result, if any. They come in rising order.
  DType dtype = float32;                      ///< Of that output.
};

inline DType fused_arithmetic(Attrs attrs) { return attrs[0].dtype(); }
inline int fused_step_count(Attrs attrs) { return attrs[1].ints().size(); }
inline FusedStep fused_step(Attrs attrs, int i) { return __builtin_bit_cast(FusedStep, attrs[1].ints().begin()[i]); }

/// The attributes for these steps, whose slots it chooses.
KeptAttrs fused_attrs(DType arithmetic, int inputs, std::vector<FusedStep> steps);

}  // namespace reel::detail
