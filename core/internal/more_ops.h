// Families of ops that the catalogue lists besides those of builtin.h.
#pragma once

#include <reel/core/op.h>

#include <vector>

namespace reel::detail {

std::vector<Op> arranging_ops();
std::vector<Op> gathering_ops();
std::vector<Op> interpolation_ops();

}  // namespace reel::detail
