// The one way in which an op runs: check, infer, allocate, run the kernel, tell the observers, record.
#pragma once

#include <reel/core/op.h>

namespace reel {

/// Runs an op that has one output.
Tensor apply(const Op& op, Inputs inputs, Attrs attrs = {});

/// Runs an op that has several outputs, or none.
Outputs apply_all(const Op& op, Inputs inputs, Attrs attrs = {});

/// Runs a pointwise op, or one that updates `target` as its first input, and writes the result into `target`.
void apply_into(const Tensor& target, const Op& op, Inputs inputs, Attrs attrs = {});

/// Sees each op that this thread runs, from its construction to its destruction. Observers nest like scopes.
class Observer {
 public:
  Observer();
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer();

  /// Called once the outputs hold their values. An op that is decomposed is seen as its parts.
  virtual void observe(const Call& call, const Outputs& outputs) = 0;

  /// The observer that was active before this one.
  Observer* outer() const { return outer_; }

 private:
  Observer* outer_;
};

}  // namespace reel
