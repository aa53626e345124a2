#pragma once

#include <reel/nn/callbacks.h>

#include <vector>

namespace reel::nn::detail {

/// Finds what `fit` should train, but gives no gradient in any batch of its first epoch.
class Unreached {
 public:
  explicit Unreached(const Training& training) : training_(training) {}

  /// To be called after each step, while its gradients are there.
  void note_step() {
    if (!has_started_ || !parameters_.empty()) [[unlikely]]
      strike_off();
  }

  void warn_once();

 private:
  void strike_off();

  const Training& training_;
  std::vector<TensorDict::Entry> parameters_;
  bool has_started_ = false;
  bool has_warned_ = false;
};

}  // namespace reel::nn::detail
