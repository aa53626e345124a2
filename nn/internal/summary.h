#pragma once

#include <reel/nn/internal/run.h>

#include <string>
#include <vector>

namespace reel::nn::detail {

/// The table that `Layer::summary` returns. A layer that is not among `outputs` shows no shape.
std::string format_summary(const Layer& model, const std::vector<Run::Output>& outputs);

}  // namespace reel::nn::detail
