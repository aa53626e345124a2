// A user's shared library, which declares an op as it is loaded.
#include <reel/core/ops/arithmetic.h>
#include <reel/runtime/custom_op.h>

namespace {

[[maybe_unused]] const reel::Op& cube = reel::declare_pointwise_op({
    .name = "plugin.cube",
    .cpu = [](auto x) { return x * x * x; },
    .gpu = "x * x * x",
    .gradient = [](reel::Backward& b) { b.set(0, 3 * b.input(0) * b.input(0) * b.grad()); },
});

}  // namespace
