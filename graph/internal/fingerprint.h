#pragma once

#include <reel/graph/internal/program.h>

#include <string>

namespace reel::graph::detail {

/// Equal for two recordings that run the same kernels with the same constants on the same tensors from outside.
std::string fingerprint_of(Program program);

}  // namespace reel::graph::detail
