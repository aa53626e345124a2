// One run of a row: drawing a sample's values, placing them in tensors, and judging the result.
#pragma once

#include <string>
#include <vector>

#include "tests/ops/placement.h"
#include "tests/ops/table.h"

namespace reel::test {

/// Values that `dtype` holds exactly. The same arguments always draw the same values.
Array draw(const Arg& arg, DType dtype, std::uint64_t seed);
Arrays draw(const Sample& sample, DType dtype);

/// The elements in all of a sample's inputs.
std::int64_t weight_of(const Sample& sample);
bool has_empty_input(const Sample& sample);
std::string label_of(const Sample& sample, DType dtype);

/// A sample's values as tensors, each with its own placement.
class Trial {
 public:
  /// Inputs beyond the end of `placements` are contiguous.
  Trial(const Sample& sample, const Arrays& values, DType dtype, const std::vector<Placement>& placements = {});

  const Tensors& inputs() const { return inputs_; }
  /// Makes the inputs that can have a gradient require one, and returns them.
  Tensors require_gradients() const;
  /// What was written that should not have been; empty if nothing.
  std::string stray_writes() const;

 private:
  const Sample& sample_;
  std::vector<Placed> placed_;
  Tensors inputs_;
};

/// The first way in which `got` differs from `want` by more than `accuracy` allows in `dtype`; empty if none.
std::string difference(const Array& got, const Array& want, DType dtype, const Accuracy& accuracy);

/// `x + scale * direction`.
Array moved(const Array& x, const Array& direction, double scale);
double dot(const Array& a, const Array& b);

}  // namespace reel::test
