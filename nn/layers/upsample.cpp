#include <reel/nn/layers/upsample.h>

#include <reel/core/internal/fail.h>
#include <reel/nn/internal/blueprint.h>

namespace reel::nn {

Upsample::Upsample(const InterpolateOptions& options) : options_(options) {
  declare_static();
  const ScaleFactors& factors = options.scale_factor;
  if (options.size.empty() == (factors.count == 0)) fail<ValueError>("Upsample: give either size or scale_factor");
  if (factors.count < 0 || factors.count > 3) fail<ValueError>("Upsample: there are ", factors.count, " scale factors");
  Ints size;
  for (const Dim length : options.size) size.push_back(length);
  detail::keep_arguments(*this, {{"size", size},
                                 {"scale_factors", factors.count},
                                 {"scale_factor_0", factors.values[0]},
                                 {"scale_factor_1", factors.values[1]},
                                 {"scale_factor_2", factors.values[2]},
                                 {"mode", options.mode},
                                 {"align_corners", options.align_corners}});
}

Tensor Upsample::forward(const Tensor& x) { return interpolate(x, options_); }

}  // namespace reel::nn
