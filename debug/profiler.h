#pragma once

#include <reel/core/std_handles.h>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace reel::debug {

namespace detail {
struct Measurements;
class Meter;
}  // namespace detail

/// What an op, a layer or a named scope took. A layer's or a scope's figures include those of all inside it.
struct Cost {
  std::string name;  ///< An op's or a scope's name, a layer's path, or a whole model's class.
  std::string type;  ///< A layer's class.
  int depth = 0;     ///< How many layers and scopes are around it.
  std::int64_t calls = 0;
  std::int64_t kernels = 0;    ///< Launched forward and backward.
  double forward = 0;          ///< Seconds outside backward passes.
  double backward = 0;         ///< Seconds in them, which for a layer or a scope are those of its ops' gradients.
  std::int64_t allocated = 0;  ///< Bytes of new results, forward and backward.
  std::int64_t peak = 0;       ///< The most bytes in use on a kernel's device as it ended, by `memory_stats`.
};

/// What a Profiler measured.
class Profile {
 public:
  Profile(const Profile& other);
  Profile& operator=(const Profile& other);
  ~Profile();

  /// From start to stop, without the profiler's own bookkeeping.
  double seconds() const;

  /// The ops that ran kernels, the costliest first.
  const std::vector<Cost>& ops() const;
  /// Layers and named scopes in the order of their first calls, each followed by those inside it.
  const std::vector<Cost>& scopes() const;

  /// A name that does not occur is a ValueError.
  Cost op(const std::string& name) const;
  /// Summed over all the scopes in which it ran; or only over those within the scope `inside`.
  Cost scope(const std::string& name, const std::string& inside = {}) const;

  /// Writes the timeline in Chrome's trace format, atomically. Perfetto and chrome://tracing show it.
  void save_trace(const std::string& path) const;

 private:
  friend class Profiler;
  friend std::string to_string(const Profile& profile);

  explicit Profile(std::shared_ptr<const detail::Measurements> measured);

  std::shared_ptr<const detail::Measurements> measured_;
};

/// A table of the layers and scopes, and one of the ops.
std::string to_string(const Profile& profile);
std::ostream& operator<<(std::ostream& out, const Profile& profile);

/// Options of Profiler.
struct ProfilerOptions {
  /// Lets captured steps, `fit`'s among them, replay, and times the kernels that really run, which belong to no layer.
  /// By default such steps run op by op.
  bool replay = false;
  /// The timeline ends after this many events, of about 64 bytes each. The tables count everything.
  std::int64_t max_events = 1'000'000;
};

/// Measures what this thread does, from its construction to `stop`:
///
///     debug::Profiler profiler;
///     model.fit(x, y);
///     std::cout << profiler.stop();
class Profiler {
 public:
  Profiler();
  explicit Profiler(const ProfilerOptions& options);
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  /// Later calls give the same profile.
  Profile stop();

 private:
  std::unique_ptr<detail::Meter> meter_;
  std::shared_ptr<const detail::Measurements> measured_;
};

}  // namespace reel::debug
