// Draws from other distributions than those of random.h, on the same generator. No gradient passes through a draw.
// A parameter outside its range is a ValueError; on a GPU, one that is in a tensor is reported at the next read.
#pragma once

#include <reel/core/ops/creation.h>

namespace reel {

/// On [low, high).
Tensor uniform(double low, double high, const Shape& shape, const TensorOptions& options = {});
/// With this mean and standard deviation.
Tensor normal(double mean, double stddev, const Shape& shape, const TensorOptions& options = {});
/// That normal distribution, restricted to [low, high]. The bounds may be infinite, or far out in a tail.
Tensor truncated_normal(double mean, double stddev, double low, double high, const Shape& shape,
                        const TensorOptions& options = {});
/// With mean 1 / rate, and never 0.
Tensor exponential(double rate, const Shape& shape, const TensorOptions& options = {});
/// 1 with probability `p`, and else 0; float32 by default.
Tensor bernoulli(double p, const Shape& shape, const TensorOptions& options = {});

// These draw once for each element of floating-point parameters, in their dtype and on their device.

/// 1 with each probability, and else 0.
Tensor bernoulli(const Tensor& probabilities);
/// Counts with these means.
Tensor poisson(const Tensor& rates);
/// The gamma distribution with scale 1. This and the next two refuse parameters that require a gradient.
Tensor rand_gamma(const Tensor& concentrations);
/// The beta distribution.
Tensor rand_beta(const Tensor& alpha, const Tensor& beta);
/// Each row along the last axis is one draw, and sums to 1.
Tensor rand_dirichlet(const Tensor& concentrations);

/// `count` positions along the last axis for each row of `weights`, drawn in proportion to them.
Tensor multinomial(const Tensor& weights, Dim count, bool replacement = false);

}  // namespace reel
