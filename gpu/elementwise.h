// Element-by-element work that any kernel may queue, on any strides and any rank.
#pragma once

#include <reel/gpu/queue.h>

namespace reel::gpu {

/// Converts `from`, broadcast to the shape of `to`. They must not overlap.
void copy(Queue& queue, const View& to, const View& from);

/// The kernel of a pointwise op that a user has declared. The formula is one line, for floats and doubles.
void run_own_formula(const KernelCall& call, const char* formula);

void fill_with_zeros(Queue& queue, const View& to);

/// y = relu(y + bias) in place, for a library that cannot fuse them. `bias` broadcasts, and its buffer may be null.
void add_bias(Queue& queue, const View& y, const View& bias, bool relu);

}  // namespace reel::gpu
