#pragma once

namespace reel::nn::detail {

/// Catches one Ctrl-C for as long as it lives; a second does what it would have done. A process that ignores SIGINT
/// goes on doing so. Watches may overlap, also on different threads.
class InterruptWatch {
 public:
  InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;
  ~InterruptWatch();

  bool has_fired() const;

 private:
  unsigned caught_before_;
};

}  // namespace reel::nn::detail
