#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>

#include <vector>

namespace reel::autograd {

/// Options of `gradcheck`.
struct GradcheckOptions {
  /// 2 checks second derivatives as well, and so on.
  int order = 1;
  double eps = 1e-6;
  double rtol = 1e-4;
  double atol = 1e-6;
};

/// Compares every entry of the Jacobian of `function` with central differences, for each input that requires a
/// gradient; those must be float64. Returns true, or throws a GradientError that names the first wrong entry.
/// The function must give the same result each time; it is called on copies, which keep the inputs' layout.
bool gradcheck(const std::function<Tensor(const std::vector<Tensor>&)>& function, const std::vector<Tensor>& inputs,
               const GradcheckOptions& options = {});

}  // namespace reel::autograd
