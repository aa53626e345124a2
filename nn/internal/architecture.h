// A model's layers and their arguments, as JSON.
#pragma once

#include <reel/nn/layers/sequential.h>

#include <cstdint>
#include <string>

namespace reel::nn::detail {

/// A ValueError names any layer that is not built in.
std::string architecture_of(const Sequential& model);

/// Makes the layers, unbuilt. `stored_elements` is how many numbers come with them, which bounds what is allocated.
Sequential from_architecture(const std::string& text, std::int64_t stored_elements);

}  // namespace reel::nn::detail
