// What a Profile holds.
#pragma once

#include <reel/debug/internal/trail.h>
#include <reel/debug/profiler.h>

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace reel::debug::detail {

/// A bar on the timeline. Times are in nanoseconds.
struct Event {
  enum class Kind : std::uint8_t { scope, backward, rule, kernel };

  Kind kind;
  Device device = {};
  int place = 0;
  const Op* op = nullptr;
  const std::string* inputs = nullptr;  ///< A kernel's, as text.
  std::int64_t start = 0;
  std::int64_t end = 0;
  std::int64_t allocated = 0;
  std::int64_t in_use = 0;
};

struct Measurements {
  double seconds = 0;
  std::vector<Cost> ops;
  std::vector<Cost> scopes;
  Cost outside;               ///< Of every scope.
  bool ran_eagerly = false;   ///< A captured step was kept from replaying.
  bool has_replayed = false;  ///< One was allowed to.

  std::vector<Place> places;
  std::vector<Event> events;     ///< In the order of their starts.
  std::set<std::string> inputs;  ///< Which the events point to.
  std::int64_t dropped_events = 0;
};

/// Adds all figures but the calls.
void add_to(Cost& total, const Cost& part);

void save_chrome_trace(const std::string& path, const Measurements& measured);

}  // namespace reel::debug::detail
