// The checks that every estimator makes. `who` names it.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <string>

namespace reel::ml::detail {

/// Samples to fit: at least `least` finite rows. They come back with no history, as float32 unless they are float64.
Tensor samples_to_fit(const std::string& who, const Tensor& x, std::int64_t least);

/// Samples for a fitted estimator, in the dtype of what it has learnt.
Tensor samples_to_use(const std::string& who, const Tensor& x, Dim columns, DType dtype);

/// `learnt` itself, if it is defined.
const Tensor& fitted(const std::string& who, const Tensor& learnt);

}  // namespace reel::ml::detail
