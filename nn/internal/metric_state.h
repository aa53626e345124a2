// What metrics keep. It all lies in tensors that are updated in place, so that an update can be replayed.
#pragma once

#include <reel/core/setting.h>
#include <reel/core/tensor_dict.h>
#include <reel/nn/losses.h>

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace reel::nn::detail {

/// Sums that stay on the device until they are read: float64 on the CPU, and float32 elsewhere.
class Totals {
 public:
  /// The tensor to add to. It is made, or moved to the device, if need be. Only zeros can take another shape.
  const Tensor& on(const char* who, Device device, const Shape& shape);
  static DType dtype_on(Device device) { return device.is_cpu() ? float64 : float32; }
  void reset();

  /// A float64 copy on the CPU; of shape [0] before the first use.
  Tensor read() const;
  /// The sums where they are; undefined before the first use.
  const Tensor& in_place() const { return sums_; }
  void load(const Tensor& stored);

 private:
  void replace(const Tensor& sums);

  Tensor sums_;
  Setting revision_;  // so that a captured step notices another tensor
};

class RunningMean {
 public:
  /// Takes in each element of `values`; or, if that has no axes, the mean of `samples` values.
  void add(const Tensor& values, std::int64_t samples);
  /// Takes in each element as often as `weights`, of the same shape, says.
  void add(const Tensor& values, const Tensor& weights);
  void reset();
  /// `if_empty` is for when nothing was added, or nothing that counts.
  double value(double if_empty = std::numeric_limits<double>::quiet_NaN()) const;

  /// "total" and "count".
  TensorDict state_dict() const;
  /// An error changes nothing.
  void load_state_dict(const TensorDict& state);

 private:
  Totals total_;
  Totals count_;
};

/// What a Metric is a handle to.
class MetricState {
 public:
  explicit MetricState(std::string metric_name) : name(std::move(metric_name)) {}
  virtual ~MetricState() = default;

  /// A copy without the sums.
  virtual std::shared_ptr<MetricState> fresh() const = 0;
  virtual void update(const Tensor& output, const Tensor& target, const Tensor& sample_weight) = 0;
  virtual void reset() = 0;
  virtual double result() const = 0;
  virtual TensorDict state_dict() const = 0;
  virtual void load_state_dict(const TensorDict& state) = 0;

  std::string name;
  bool is_static = true;
  std::optional<bool> should_rise = true;

  OutputKind output_kind = OutputKind::unknown;
  std::optional<std::int64_t> ignore_index;
  Setting revision;  // of those two
};

/// A ValueError unless `state` has just these names.
void expect_entries(const std::string& who, const TensorDict& state, std::initializer_list<const char*> names);

}  // namespace reel::nn::detail
