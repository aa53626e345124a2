#include <reel/nn/layers/dropout.h>

#include <reel/core/ops/random.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/blueprint.h>

namespace reel::nn {

Dropout::Dropout(double p) : p_(p) {
  declare_static();
  detail::keep_arguments(*this, {{"p", p}});
  detail::expect_fraction("Dropout", "p", p);
}

Tensor Dropout::forward(const Tensor& x) { return dropout(x, p_, training()); }

}  // namespace reel::nn
