#pragma once

#include <reel/core/tensor_dict.h>

#include <unordered_set>
#include <vector>

namespace reel::optim::detail {

/// The gradients that exist; that of a tied parameter once.
inline std::vector<Tensor> gradients_of(const TensorDict& parameters) {
  std::vector<Tensor> gradients;
  std::unordered_set<const void*> seen;
  for (const auto& [name, parameter] : parameters) {
    if (seen.insert(&parameter.impl()).second && parameter.grad().defined()) gradients.push_back(parameter.grad());
  }
  return gradients;
}

}  // namespace reel::optim::detail
