// Turns the kernels that this thread runs into a placed program.
#pragma once

#include <reel/core/internal/recording.h>
#include <reel/graph/internal/conditions.h>
#include <reel/graph/internal/memory_map.h>
#include <reel/graph/internal/program.h>

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

namespace reel::graph::detail {

/// The most elements that an input may have if its values decide a shape.
inline constexpr std::int64_t kLargestDeciding = 64;

struct Recorded {
  Program program;
  Conditions conditions;
  std::vector<Tensor> results;  ///< Of this run.
  std::string obstacle;         ///< Why the program must not be replayed; empty if it may be.
  bool was_refused = false;     ///< The obstacle is one that every run will meet.
  std::vector<bool> deciding;   ///< For each argument, whether the host has read what depends on it.
};

class Recorder final : public reel::detail::Recording {
 public:
  enum class Purpose : std::uint8_t {
    session,  ///< What comes from outside is constant, and small arguments may be read.
    step
  };

  Recorder(Purpose purpose, SourceLine where);
  ~Recorder() override;

  /// What to pass on in place of an argument: the same elements, told apart from other tensors on that memory.
  Tensor argument(const Tensor& given);
  /// Takes the only handles that the caller has to the results, once it has dropped what `argument` gave.
  Recorded finish(std::vector<Tensor> results);

 private:
  struct Seen {
    Tensor tensor;
    int buffer = kAbsent;
  };
  struct Gradient {
    GradientLink link;
    Tensor before = {};
  };
  // What a buffer's values depend on.
  struct Sources {
    std::vector<bool> arguments = {};
    bool vary = false;  // from run to run, by more than the arguments
    bool is_written = false;
  };

  void observe(const Call& call, const Outputs& outputs) override;
  void will_launch(const Call& call, const Outputs& outputs) override;
  void launched(const Call& call, const Outputs& outputs, Device device) override;
  void made_on_host(const Tensor& tensor) override;
  void reads(const Tensor& tensor, Access access, SourceLine where) override;
  void reads_gradient(const Tensor& leaf) override;
  void writes_gradient(const Tensor& leaf) override;
  void reads_setting(const std::shared_ptr<double>& value) override;
  void writes_setting(const std::shared_ptr<double>& value) override;
  void refuse(const char* who, const char* advice) override;

  int add_buffer(Role role, const Tensor& tensor);
  int add_argument(const Tensor& tensor);
  int buffer_for(const Tensor& tensor);
  int value_for(const Tensor& tensor);
  void watch(const Tensor& tensor, int buffer);
  Gradient& gradient_of(const Tensor& leaf);
  void pass_on_sources(const Node& node);
  std::string context() const;

  void release_stand_ins();
  Tensor claim(Tensor result);
  void forget_dropped_tensors();
  void link_gradients(Recorded& recorded, std::vector<const Tensor*>& claimed);
  void settle_buffers();
  std::string find_obstacle(const std::vector<const Tensor*>& claimed) const;

  Purpose purpose_;
  SourceLine where_;
  Program program_;
  MemoryMap memory_;
  std::vector<Sources> sources_;
  std::map<int, Tensor> host_made_;  // with the values that each had at its first use
  std::map<int, std::int64_t> argument_offsets_;
  std::vector<Tensor> stand_ins_;
  std::vector<const reel::detail::Node*> histories_;  // that the stand-ins began with
  std::vector<bool> deciding_;
  std::unordered_map<const TensorImpl*, Seen> seen_;
  std::vector<const TensorImpl*> leaves_;  // in the order in which their gradients were first touched
  std::unordered_map<const TensorImpl*, Gradient> gradients_;
  std::map<std::shared_ptr<double>, double> settings_read_;
  std::map<std::shared_ptr<double>, double> settings_written_;
  std::string obstacle_;
  bool only_runs_ = false;  // a session has given up on a plan, so anything may be read
  bool outputs_existed_ = false;
};

}  // namespace reel::graph::detail
