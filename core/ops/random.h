// Random tensors from Philox 4x32-10. A draw depends only on the seed, on how many draws the device has made and on
// each element's position, so it is the same at any thread count.
#pragma once

#include <reel/core/ops/creation.h>

#include <concepts>
#include <cstdint>

namespace reel {

/// Restarts every device's generator. A program that never calls this gets seed 0.
void manual_seed(std::uint64_t seed);

/// A device's generator, as the int64 tensor [seed, draws made]. Copy from and to it to save and restore the state.
Tensor generator_state(Device device = {});

/// Uniform on [0, 1).
Tensor rand(const Shape& shape, const TensorOptions& options = {});
/// Standard normal.
Tensor randn(const Shape& shape, const TensorOptions& options = {});
/// The same with `model`'s shape, dtype and device.
Tensor rand_like(const Tensor& model);
Tensor randn_like(const Tensor& model);
/// Uniform integers from `low` up to but not including `high`; int64 by default.
Tensor randint(std::int64_t low, Dim high, const Shape& shape, const TensorOptions& options = {});
Tensor randint(Dim high, const Shape& shape, const TensorOptions& options = {});
/// The integers below `count`, shuffled.
Tensor randperm(Dim count, const TensorOptions& options = {});

/// Zeroes each element with probability `p` and scales the rest by 1 / (1 - p). Returns `x` if not `training`.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);
/// Stops `dropout(x, training)`, whose flag would be taken for `p`.
template <std::same_as<bool> Flag>
Tensor dropout(const Tensor& x, Flag training) = delete;

}  // namespace reel
