#pragma once

#include <array>
#include <bitset>
#include <cstdint>

namespace reel::cpu {

/// Finds out whether a thread's repeating sequence of loops, such as a training step, is quicker with no other threads.
/// No grain can tell that beforehand: it depends on how far apart the cores' caches are, and on what else they run.
///
/// A lap is a whole number of repeats. After three equal laps, the other way gets a few, and the better way stays.
class Governor {
 public:
  using Clock = std::int64_t (*)();  // in nanoseconds

  /// Laps are timed by `clock`, which should stand still while the thread is asleep.
  explicit constexpr Governor(Clock clock) : clock_(clock) {}

  /// Whether to share the next loop among threads. Loops that do the same work have the same `signature`.
  bool shares(std::uint64_t signature);

  /// Notes how long that loop took on one thread, or would have, going by the caller's part of it.
  void add_work(std::int64_t nanoseconds);

 private:
  using Filter = std::bitset<512>;  // Bloom's, of signatures

  struct Lap {
    Filter members;
    std::uint64_t loops = 0;
    std::uint64_t signatures = 0;  // their sum
    std::int64_t work = 0;
  };

  void end_repeat();
  double usual_pace() const;
  void weigh_lap(double pace, std::int64_t now);
  void judge_trial(double pace, std::int64_t now);
  void restart();

  Clock clock_;
  std::uint64_t context_ = 0;  // a hash of the last 16 signatures
  std::uint64_t anchor_ = 0;   // the context at which a repeat begins
  std::uint64_t loops_since_anchor_ = 0;
  std::uint64_t patience_ = 0;  // for the anchor to come again
  std::int64_t repeats_ = 0;    // in this lap
  std::int64_t repeats_wanted_ = 1;
  std::int64_t lap_start_ = 0;
  Lap lap_;
  Lap last_lap_;

  bool alone_ = false;
  std::int64_t alone_since_ = 0;  // when that won its trial
  Filter tried_;                  // any other loop is always shared
  bool on_trial_ = false;
  bool are_workers_cold_ = false;
  std::array<double, 3> paces_{};  // of the last laps outside a trial, in nanoseconds a loop
  double best_pace_ = 0;           // since the last trial
  int steady_laps_ = 0;
  int uneven_laps_ = 0;  // since a trial fell due
  int wins_ = 0;
  int losses_ = 0;
  std::int64_t last_trial_ = 0;  // when it ended
  std::int64_t next_trial_ = 0;  // of the same loops
};

}  // namespace reel::cpu
