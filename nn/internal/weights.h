// What the built-in layers share in making their weights.
#pragma once

#include <reel/core/tensor_dict.h>

namespace reel::nn::detail {

/// A weight [out, in, ...], uniform within 1 / sqrt(fan-in) as in PyTorch, in the layout that the kernels prefer.
/// It is drawn on the CPU in float32, so that a seed gives the same model on every device.
Tensor initial_weight(const Shape& shape);
/// The bias for such a weight, from the same range.
Tensor initial_bias(const Shape& weight_shape);
/// The same for a transposed convolution, which has another number of outputs.
Tensor initial_bias(const Shape& weight_shape, Dim outputs);

/// The shape of a stored tensor, which must be there and have this many axes.
const Shape& stored_shape(const TensorDict& stored, const char* name, int ndim);
/// Checks a stored tensor before a layer of that size is made.
void expect_stored_as(const TensorDict& stored, const char* name, const Shape& own);

}  // namespace reel::nn::detail
