#include <reel/debug/internal/clock.h>

#include <reel/debug/scope.h>

#include <chrono>

namespace reel::debug {
namespace {

struct Stops {
  int depth = 0;
  std::int64_t since = 0;   // when the outermost began
  std::int64_t before = 0;  // the length of all earlier ones
};

thread_local Stops stops;

std::int64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

}  // namespace

std::int64_t detail::timed_nanoseconds() { return (stops.depth > 0 ? stops.since : now()) - stops.before; }

Untimed::Untimed() {
  if (stops.depth++ == 0) stops.since = now();
}

Untimed::~Untimed() {
  if (--stops.depth == 0) stops.before += now() - stops.since;
}

}  // namespace reel::debug
