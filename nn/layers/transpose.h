#pragma once

#include <reel/nn/layer.h>

#include <cstdint>

namespace reel::nn {

/// Exchanges two axes. By default it turns a sequence [N, T, C] into the [N, C, T] that convolutions, losses and
/// metrics take, or the other way round.
class Transpose : public Layer {
 public:
  explicit Transpose(std::int64_t first = 1, std::int64_t second = -1);

 protected:
  Tensor forward(const Tensor& x) override;

 private:
  std::int64_t first_;
  std::int64_t second_;
};

}  // namespace reel::nn
