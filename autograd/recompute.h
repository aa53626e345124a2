#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>

#include <vector>

namespace reel::autograd {

/// `function(x)`, without keeping the values that its gradient needs. Backward calls it again to get them:
///
///     x = autograd::recompute([this](const Tensor& h) { return block(h); }, x);
///
/// The function may use parameters and other tensors, draw random numbers and update buffers; the second call sees them
/// as the first did, and leaves no trace. Whatever it refers to must live until backward.
Tensor recompute(const std::function<Tensor(const Tensor&)>& function, const Tensor& x);

/// The same for several inputs and outputs.
std::vector<Tensor> recompute(std::function<std::vector<Tensor>(const std::vector<Tensor>&)> function,
                              const std::vector<Tensor>& inputs);

}  // namespace reel::autograd
