#pragma once

#include <reel/data/batch.h>

#include <cstdint>
#include <vector>

namespace reel::data::detail {

/// Stacks samples that are alike. An error names the two that differ by their `indices` in the data set.
Batch stacked(const std::vector<Sample>& samples, const std::vector<std::int64_t>& indices);

}  // namespace reel::data::detail
