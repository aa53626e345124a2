#pragma once

namespace reel {

/// Whether this thread records ops for backward.
bool is_grad_enabled();

/// Turns recording on or off for this thread, until the end of the scope.
class GradMode {
 public:
  [[nodiscard]] explicit GradMode(bool enabled);
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode();

 private:
  bool previous_;
};

/// `NoGrad no_grad;` stops recording until the end of the scope.
class NoGrad : public GradMode {
 public:
  [[nodiscard]] NoGrad() : GradMode(false) {}
};

}  // namespace reel
