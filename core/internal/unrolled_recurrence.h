// The `recurrence` op and its backward op in plain ops, a step at a time.
#pragma once

#include <reel/core/op.h>

namespace reel::detail {

Outputs unrolled_recurrence(const Call& call);

/// `saved_grad` may be undefined. It is the gradient of the saved values, which a second derivative reaches.
Outputs unrolled_recurrence_backward(const Call& call, const Tensor& saved_grad);

}  // namespace reel::detail
