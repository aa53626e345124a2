// Initialisers, with PyTorch's names and ranges: `init::kaiming_normal_(dense.weight())`. Each overwrites a tensor
// without recording, and returns it. Values are drawn on the CPU, so a seed gives one model on every device.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <string>

namespace reel::nn::init {

/// One value everywhere.
Tensor constant_(const Tensor& tensor, double value);
Tensor zeros_(const Tensor& tensor);
Tensor ones_(const Tensor& tensor);
/// For a matrix, which need not be square.
Tensor eye_(const Tensor& tensor);

/// Draws from [low, high).
Tensor uniform_(const Tensor& tensor, double low = 0, double high = 1);
/// Draws from a normal distribution.
Tensor normal_(const Tensor& tensor, double mean = 0, double stddev = 1);
/// The part of that normal distribution from `low` to `high`, which are values and not multiples of `stddev`.
Tensor trunc_normal_(const Tensor& tensor, double mean = 0, double stddev = 1, double low = -2, double high = 2);

/// The gain that suits "linear", "sigmoid", "tanh", "relu", "leaky_relu" or "selu" after a layer.
double calculate_gain(const std::string& nonlinearity, double negative_slope = 0.01);

// The rest take a weight [out, in, ...]. Its fan-in is `in`, and its fan-out `out`, times the window's size.

/// Glorot's: the standard deviation is gain * sqrt(2 / (fan-in + fan-out)).
Tensor xavier_uniform_(const Tensor& tensor, double gain = 1);
Tensor xavier_normal_(const Tensor& tensor, double gain = 1);

/// Which of the two counts sets the scale.
enum class Fan : std::uint8_t { in, out };

/// Options of `kaiming_uniform_` and `kaiming_normal_`.
struct KaimingOptions {
  Fan mode = Fan::in;
  double gain = 1.4142135623730951;  ///< ReLU's, the root of 2.
};

/// He's: the standard deviation is gain / sqrt(fan).
Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options = {});
Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options = {});

/// As a matrix with `out` rows, its rows or its columns, whichever are fewer, are orthogonal and have length `gain`.
Tensor orthogonal_(const Tensor& tensor, double gain = 1);

}  // namespace reel::nn::init
