// What the library tells the profiler and the debugging tools, which are in debug/.
#pragma once

#include <reel/core/dispatch.h>
#include <reel/core/internal/thread_state.h>

#include <cstdint>
#include <string>

namespace reel::detail {

/// A stretch of a thread's work. Each kind has its own kind of subject.
enum class Region : std::uint8_t {
  named,     ///< A name, as a C string that lasts only for the call.
  layer,     ///< An nn::Layer.
  backward,  ///< None: a whole backward pass.
  rule,      ///< The Node whose gradient rule runs.
  lenient,   ///< NaN and infinity are intended here. None; or a Tensor, and then only if that holds false.
};

/// A quicker way to run that hides something from observers.
enum class Shortcut : std::uint8_t { captured_step, session, fused_layers };

/// It is an observer too, so that a thread without one pays nothing for it.
class Probe : public Observer {
 public:
  void observe(const Call& /*call*/, const Outputs& /*outputs*/) final {}

  virtual bool allows(Shortcut /*shortcut*/) { return false; }

  /// A probe that came later than `enter` still hears of `leave`. The token tells which region ends.
  virtual void enter(const void* /*token*/, Region /*region*/, const void* /*subject*/) {}
  virtual void leave(const void* /*token*/) noexcept {}

  // The ops that these run are not observed.

  /// Around a kernel, also in a replay. Before it, the outputs that are new have no memory yet.
  virtual void will_launch(const Call& /*call*/, const Outputs& /*outputs*/, Device /*device*/) {}
  virtual void launched(const Call& /*call*/, const Outputs& /*outputs*/, Device /*device*/) {}
  /// Inside a rule's region: the gradients of its op's outputs, and the sums so far for its inputs. Some are undefined.
  virtual void rule_ran(Borrowed<Tensor> /*of_outputs*/, Borrowed<Tensor> /*of_inputs*/) {}
  /// `name` is empty for a layer's only output.
  virtual void layer_gave(const void* /*layer*/, const std::string& /*name*/, const Tensor& /*output*/) {}
};

/// Tells an event to each probe among an observer and those outside it.
template <class Event, class... Arguments>
void tell_probes(Observer* first, Event event, const Arguments&... arguments) {
  for (Observer* each = first; each != nullptr; each = each->outer()) {
    if (auto* probe = dynamic_cast<Probe*>(each)) (probe->*event)(arguments...);
  }
}

bool observers_allow(Shortcut shortcut);

inline bool may_take(Shortcut shortcut) { return thread_state.observer == nullptr || observers_allow(shortcut); }

void enter_region(const void* token, Region region, const void* subject);
void leave_region(const void* token) noexcept;

/// A region that lasts for a scope.
class Probed {
 public:
  explicit Probed(Region region, const void* subject = nullptr) : is_observed_(thread_state.observer != nullptr) {
    if (is_observed_) [[unlikely]]
      enter_region(this, region, subject);
  }
  explicit Probed(const char* name) : Probed(Region::named, name) {}
  Probed(const Probed&) = delete;
  Probed& operator=(const Probed&) = delete;
  ~Probed() {
    if (is_observed_) [[unlikely]]
      leave_region(this);
  }

  bool is_observed() const { return is_observed_; }

 private:
  bool is_observed_;
};

}  // namespace reel::detail
