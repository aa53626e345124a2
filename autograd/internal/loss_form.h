#pragma once

#include <reel/autograd/internal/node.h>
#include <reel/autograd/reducer.h>

#include <cstdint>
#include <vector>

namespace reel::detail {

/// Notes on the tape that `output` is what a model made of `rows` samples.
void mark_samples(const Tensor& output, std::int64_t rows);

/// `nodes` are those behind the loss, as `nodes_behind` gives them.
autograd::LossForm form_of_loss(const std::vector<Node*>& nodes);

}  // namespace reel::detail
