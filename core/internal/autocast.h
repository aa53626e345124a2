// Autocast is applied by the public functions, so that the dispatcher knows nothing of it.
#pragma once

#include <reel/core/autocast.h>
#include <reel/core/tensor.h>

namespace reel::detail {

/// A captured step is recorded for one mode, as it is for one GradMode.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local std::optional<DType> autocast_mode;

inline bool autocasts() { return autocast_mode.has_value(); }

/// An input of a product or convolution, converted if an Autocast says so. It may be undefined.
Tensor autocast(const Tensor& x);

}  // namespace reel::detail
