// Autocast is applied by the public functions, so that the dispatcher knows nothing of it.
#pragma once

#include <reel/core/autocast.h>
#include <reel/core/internal/thread_state.h>
#include <reel/core/tensor.h>

namespace reel::detail {

[[gnu::tls_model("initial-exec")]] extern constinit thread_local bool autocast_is_on;

/// Whether an Autocast is in force. A recording is told of the question, whatever the answer.
inline bool autocasts() { return (autocast_is_on || thread_state.recording != nullptr) && autocast_dtype(); }

/// An input of a product or convolution, converted if an Autocast says so. It may be undefined.
Tensor autocast(const Tensor& x);

}  // namespace reel::detail
