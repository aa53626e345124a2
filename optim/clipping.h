// Both change the gradients in place, and neither waits for the device.
#pragma once

#include <reel/optim/optimizer.h>

namespace reel::optim {

/// Scales all gradients alike, so that their joint norm is at most `max_norm`. Returns the norm that they had.
/// `norm_type` is above 0, and may be infinity.
Tensor clip_grad_norm_(const Parameters& parameters, double max_norm, double norm_type = 2);

/// Holds each element of each gradient between `-limit` and `limit`.
void clip_grad_value_(const Parameters& parameters, double limit);

}  // namespace reel::optim
