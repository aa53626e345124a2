#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <initializer_list>
#include <vector>

namespace reel::data {

/// A model's inputs or targets: one tensor, or several as `{a, b}`.
class Tensors {
 public:
  Tensors();
  Tensors(const Tensor& only);
  Tensors(std::initializer_list<Tensor> several);
  Tensors(std::vector<Tensor> several);

  /// All of them, in order.
  const std::vector<Tensor>& list() const { return list_; }
  /// The only tensor; a ValueError if there are none or several.
  operator const Tensor&() const;

 private:
  std::vector<Tensor> list_;
};

/// One sample, with no batch axis: `{image, tensor(label)}`.
struct Sample {
  Tensors x;
  Tensors y = {};      ///< May be left out for `predict`.
  Tensor weight = {};  ///< How much it counts in the loss; one number.
};

/// Several samples, which axis 0 of each tensor counts.
struct Batch {
  Tensors x;
  Tensors y = {};
  Tensor weight = {};

  /// The number of samples.
  std::int64_t size() const;
};

}  // namespace reel::data
