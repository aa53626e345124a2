#pragma once

#include <reel/core/tensor.h>

#include <vector>

namespace reel::distributed::detail {

/// Throws on all ranks unless they have the same parameters and gradients, and the same `state` if all give one.
/// It can be captured.
void expect_agreement(const std::vector<Tensor>& parameters, const std::vector<Tensor>& state);

}  // namespace reel::distributed::detail
