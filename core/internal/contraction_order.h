// The search for the order in which to contract a network of tensors, two at a time.
#pragma once

#include <reel/core/internal/einsum_equation.h>

#include <compare>
#include <cstdint>
#include <memory>

namespace reel::detail {

/// A label occurs once in an operand at most, and occurs in another operand or in the output too.
struct Network {
  std::vector<Labels> operands;
  Labels output;
  std::vector<std::int64_t> sizes;

  auto operator<=>(const Network&) const = default;
};

/// Up to this many operands get the order with the fewest multiplications, and more get a good one.
inline constexpr int kMostOperandsForBestOrder = 14;

/// The answers for recent networks are kept. Any thread may call it.
std::shared_ptr<const EinsumPath> contraction_order(const Network& network);

}  // namespace reel::detail
