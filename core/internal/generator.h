// Each op that draws is a pure function of a key, which is its first input.
#pragma once

#include <reel/core/op.h>

#include <cstdint>

namespace reel::detail {

/// A copy of the device's generator, which moves on by one draw. For a symbolic shape, that is the meta device's.
Tensor next_key(const Shape& shape, Device device);

void expect_key(const Call& call);

/// For the CPU's kernel: copies a generator's state to `key` and moves it on, in one step, since threads share it.
void take_draw(std::int64_t* state, std::int64_t* key);

/// The CPU's generator, as it was when this was made.
class DrawMark {
 public:
  DrawMark();

  /// In the form of `generator_state`.
  Tensor state() const;
  /// Whether no other thread has drawn or set the seed since.
  bool is_undisturbed() const;
  /// Takes back the draws made since, unless that would have another thread's come up again.
  void go_back() const noexcept;

 private:
  bool is_undisturbed_locked() const;

  Tensor generator_;
  bool is_local_;
  std::int64_t seed_ = 0;
  std::int64_t draws_ = 0;
  std::uint64_t uses_elsewhere_ = 0;
};

}  // namespace reel::detail
