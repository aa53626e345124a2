#include <reel/cpu/governor.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace reel::cpu {
namespace {

constexpr std::int64_t kShortestLap = 200'000;
constexpr std::int64_t kMostWork = 20'000'000;  // in a lap; a longer one is never tried alone
constexpr std::int64_t kShortestRest = 4'000'000;
constexpr std::int64_t kLongestRest = 5'000'000'000;
constexpr double kRestPerLoss = 100;  // so that trials cost about 1%
constexpr double kMargin = 0.98;      // by which the other way must win
constexpr double kMostNoise = 1.5;    // of a usual lap over the best one
constexpr double kMostColdPace = 3;   // over the usual one
constexpr int kMostUnevenLaps = 8;
constexpr std::uint64_t kLeastPatience = 16;
constexpr std::uint64_t kMostPatience = 1 << 14;

}  // namespace

bool Governor::shares(std::uint64_t signature) {
  const std::uint64_t hash = (signature ^ signature >> 29) * 0x9E3779B97F4A7C15;
  const std::size_t first = hash >> 55;
  const std::size_t second = hash >> 46 & 511;
  context_ = (context_ << 4) + (hash >> 24 | 1);
  if (context_ == anchor_) {
    end_repeat();
  } else if (++loops_since_anchor_ > patience_) {
    restart();
  }
  ++lap_.loops;
  lap_.signatures += hash;
  lap_.members[first] = lap_.members[second] = true;
  return !(alone_ && tried_[first] && tried_[second]);
}

void Governor::add_work(std::int64_t nanoseconds) {
  lap_.work += nanoseconds;
  if (alone_ && lap_.work > 2 * kMostWork) restart();  // these are other loops, which only look like those tried
}

// Looks for a new cycle by Brent's method, which waits twice as long each time.
void Governor::restart() {
  Governor fresh(clock_);
  fresh.anchor_ = fresh.context_ = context_;
  fresh.patience_ = patience_ < kMostPatience ? std::max(2 * patience_, kLeastPatience) : kLeastPatience;
  fresh.lap_start_ = clock_();
  fresh.last_trial_ = on_trial_ ? fresh.lap_start_ : last_trial_;
  if (!alone_ && !on_trial_) {  // should the same cycle come back, it need not be tried again yet
    fresh.tried_ = tried_;
    fresh.best_pace_ = best_pace_;
    fresh.next_trial_ = next_trial_;
  }
  *this = fresh;
}

void Governor::end_repeat() {
  const std::uint64_t length = std::exchange(loops_since_anchor_, 0) + 1;
  if (++repeats_ < repeats_wanted_) return;
  const std::int64_t now = clock_();
  const std::int64_t time = now - lap_start_;
  if (time < kShortestLap) {
    repeats_wanted_ *= 2;
    return;
  }
  const bool is_like_last = lap_.signatures * last_lap_.loops == last_lap_.signatures * lap_.loops;
  last_lap_ = std::exchange(lap_, {});
  lap_start_ = now;
  repeats_ = 0;
  if (time > 4 * kShortestLap) repeats_wanted_ = 1;
  if (is_like_last) {
    if (steady_laps_ >= 2) patience_ = std::max(2 * length, kLeastPatience);
    const double pace = static_cast<double>(time) / static_cast<double>(last_lap_.loops);
    return on_trial_ ? judge_trial(pace, now) : weigh_lap(pace, now);
  }
  if (std::exchange(on_trial_, false)) alone_ = !alone_;
  steady_laps_ = 0;
  if (now >= next_trial_ && ++uneven_laps_ > kMostUnevenLaps) anchor_ = 0;  // it marks no cycle, so another is sought
}

double Governor::usual_pace() const {
  return std::clamp(paces_[0], std::min(paces_[1], paces_[2]), std::max(paces_[1], paces_[2]));
}

void Governor::weigh_lap(double pace, std::int64_t now) {
  steady_laps_ = std::min(steady_laps_ + 1, 3);
  paces_ = {paces_[1], paces_[2], pace};
  if (steady_laps_ < 3 || last_lap_.work > kMostWork) return;
  // The work overstates the time of a lap alone, since it includes fetching data from other cores.
  const double most_loss = static_cast<double>(last_lap_.work) - pace * static_cast<double>(last_lap_.loops);
  const bool is_new = last_lap_.members != tried_;
  best_pace_ = std::min(best_pace_, usual_pace());
  const bool is_due = is_new ? static_cast<double>(now - last_trial_) >= kRestPerLoss * most_loss
                             : now >= next_trial_ || usual_pace() > 2 * best_pace_;
  if (!is_due) return;
  alone_ = is_new || !alone_;
  tried_ = last_lap_.members;
  on_trial_ = true;
  are_workers_cold_ = !alone_;
  wins_ = losses_ = 0;
}

void Governor::judge_trial(double pace, std::int64_t now) {
  // Leaving the threads by mistake costs the most, so their best lap must be beaten, unless the others are far slower.
  const double usual = alone_ ? std::max(std::ranges::min(paces_), usual_pace() / kMostNoise) : usual_pace();
  const bool wins = pace < kMargin * usual;
  // A first shared lap pays for waking the workers and filling their caches, which cannot explain a far longer one.
  if (std::exchange(are_workers_cold_, false) && !wins && pace < kMostColdPace * usual) return;
  ++(wins ? wins_ : losses_);
  if (wins_ < 2 && losses_ < 2) return;
  if (losses_ == 2) alone_ = !alone_;
  on_trial_ = false;
  steady_laps_ = uneven_laps_ = 0;
  // The next trial of the worse way will lose about this much in its two laps. A win is checked sooner.
  const double loss = 2 * std::abs(pace - usual) * static_cast<double>(last_lap_.loops);
  double rest = loss * (wins_ == 2 ? kRestPerLoss / 4 : kRestPerLoss);
  // What made threads slow may pass, and the longer it has lasted, the less likely that is.
  if (alone_ && wins_ == 2) alone_since_ = now;
  if (alone_) rest = std::min(rest, static_cast<double>(now - alone_since_));
  best_pace_ = wins_ == 2 ? pace : usual_pace();
  last_trial_ = now;
  next_trial_ = now + std::clamp(static_cast<std::int64_t>(rest), kShortestRest, kLongestRest);
}

}  // namespace reel::cpu
