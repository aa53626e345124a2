#pragma once

#include <reel/nn/losses.h>
#include <reel/nn/metrics.h>

#include <cstdint>
#include <string>

namespace reel::nn::detail {

/// A mean whose total stays on the device until it is read.
class RunningMean {
 public:
  /// Takes in each element of `values`; or, if that has no axes, the mean of `samples` values.
  void add(const Tensor& values, std::int64_t samples);
  /// NaN if nothing was added.
  double value() const;

 private:
  Tensor total_;
  std::int64_t count_ = 0;
};

struct MetricState {
  std::string name;
  Metric::Function function;
  OutputKind output_kind = OutputKind::unknown;  // set by compile
  RunningMean mean = {};
};

}  // namespace reel::nn::detail
