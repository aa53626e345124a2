#pragma once

#include <reel/nn/layer.h>

#include <cstdint>
#include <vector>

namespace reel::nn::detail {

/// Copies of tensors that may have to be put back. Only those that have been written are copied, either way.
class Snapshot {
 public:
  void add(const Tensor& tensor);
  /// Adds the buffers of a layer and all inside it.
  void add_buffers(const Layer& layer);

  /// Takes the present values as the ones to go back to.
  void refresh();
  void restore();

 private:
  struct Saved {
    Tensor tensor;
    Tensor copy;
    std::uint64_t version;
  };

  std::vector<Saved> saved_;
};

}  // namespace reel::nn::detail
