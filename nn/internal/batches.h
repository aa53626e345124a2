#pragma once

#include <reel/nn/layer.h>

#include <cstdint>
#include <vector>

namespace reel::nn::detail {

/// Inputs and, if there are any, targets.
struct Batch {
  std::vector<Tensor> x;
  Tensor y;

  std::int64_t size() const { return x.front().size(0); }
  /// A view of some of the samples.
  Batch narrow(std::int64_t start, std::int64_t count) const;
};

/// A caller's inputs without their history, after a check that all have the same number of samples.
Batch checked_inputs(const char* who, const Tensors& x);
/// The same with targets, and at least one sample.
Batch checked_samples(const char* who, const Tensors& x, const Tensor& y);

/// Where a model computes: on its own device, or on the samples' if it has none yet.
Device device_for(const Layer& model, const Batch& samples);

/// Samples cut into batches, which are moved to a device as they are asked for. The last may be smaller.
class Batches {
 public:
  Batches(const char* who, Batch samples, std::int64_t batch_size, Device device);

  const Batch& samples() const { return samples_; }
  std::int64_t count() const;
  Batch operator[](std::int64_t index) const;

  /// Copies all samples to the device, if it has room to spare and they have changed since the last call.
  void keep_on_device();

  /// Draws a new order.
  void shuffle();

 private:
  const Batch& source() const { return kept_.x.empty() ? samples_ : kept_; }

  Batch samples_;
  Batch kept_;  // their copy on the device, if there is one
  std::uint64_t kept_version_ = 0;
  std::int64_t batch_size_;
  Device device_;
  Tensor order_;  // undefined until shuffled
};

}  // namespace reel::nn::detail
