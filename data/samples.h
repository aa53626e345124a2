#pragma once

#include <reel/core/tensor.h>

namespace reel::data {

/// Inputs and their targets, one of each for every position along the first axis.
struct Samples {
  Tensor x;
  Tensor y;
};

/// A data set in two parts: `auto [train, test] = data::mnist();`.
struct Split {
  Samples train;
  Samples test;
};

}  // namespace reel::data
