// What the library tells a step that is being recorded for replay. graph implements it.
#pragma once

#include <reel/core/dispatch.h>
#include <reel/core/internal/thread_state.h>

#include <cstdint>
#include <utility>

namespace reel::detail {

/// It is an observer too, which keeps the dispatcher's usual path to one check for both.
class Recording : public Observer {
 public:
  enum class Access : std::uint8_t { values, address };

  /// Around a kernel. Before it, the outputs that are new have no memory yet.
  virtual void will_launch(const Call& call, const Outputs& outputs) = 0;
  virtual void launched(const Call& call, const Outputs& outputs, Device device) = 0;
  /// The host is about to fill a new tensor.
  virtual void made_on_host(const Tensor& tensor) = 0;
  /// The host is about to look at a tensor.
  virtual void reads(const Tensor& tensor, Access access, SourceLine where) = 0;

  /// A leaf's gradient is about to be read or added to; or to be replaced without a look.
  virtual void reads_gradient(const Tensor& leaf) = 0;
  virtual void writes_gradient(const Tensor& leaf) = 0;

  virtual void reads_setting(const std::shared_ptr<double>& value) = 0;
  virtual void writes_setting(const std::shared_ptr<double>& value) = 0;

  /// For a change on the host that a replay would leave out. A captured step throws; a session does not replay.
  virtual void refuse(const char* who, const char* advice) = 0;

  /// The number of the last tape node from before the recording.
  std::uint64_t earlier_nodes = 0;
};

/// To be called first by whatever changes state on the host at each call, such as a counter.
inline void expect_not_recording(const char* who, const char* advice = "call it outside the captured step") {
  if (thread_state.recording != nullptr) thread_state.recording->refuse(who, advice);
}

/// Hides what this thread does from observers and from a recording, for a scope.
class Unobserved {
 public:
  Unobserved()
      : observer_(std::exchange(thread_state.observer, nullptr)),
        recording_(std::exchange(thread_state.recording, nullptr)) {}
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
  ~Unobserved() {
    thread_state.observer = observer_;
    thread_state.recording = recording_;
  }

  Observer* observer() const { return observer_; }
  Recording* recording() const { return recording_; }

 private:
  Observer* observer_;
  Recording* recording_;
};

}  // namespace reel::detail
