#pragma once

#include <reel/core/op.h>

namespace reel::detail {

/// What the engine tells the built-in rules, beyond what it tells any rule.
class OwningBackward : public Backward {
 public:
  /// Whether nothing else can see the gradient of the first output, so that the rule may overwrite it.
  virtual bool owns_grad() const = 0;

 protected:
  ~OwningBackward() = default;
};

inline bool owns_grad(const Backward& b) {
  const auto* const owning = dynamic_cast<const OwningBackward*>(&b);
  return owning != nullptr && owning->owns_grad();
}

}  // namespace reel::detail
