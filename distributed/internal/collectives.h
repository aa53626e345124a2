// Exchanges through the host, which a captured step cannot replay.
#pragma once

#include <reel/core/tensor_dict.h>

#include <string>
#include <vector>

namespace reel::distributed::detail {

// See nn::Replicas.
std::vector<double> sum_numbers(const std::string& occasion, std::vector<double> values);
TensorDict sum_tables(const std::string& occasion, const TensorDict& tables);
void broadcast_all(const std::string& occasion, const std::vector<Tensor>& tensors);

}  // namespace reel::distributed::detail
