// What a recording took for granted, and what it did on the host. A replay checks the first and repeats the second.
#pragma once

#include <reel/graph/internal/program.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace reel::graph::detail {

/// The type, strides and device of a tensor that is given anew for each run.
class Form {
 public:
  /// With `by_identity`, only that very tensor fits. Whoever makes the form keeps it alive.
  explicit Form(const Tensor& tensor, bool by_identity = false);

  bool fits(const Tensor& tensor) const;
  /// Of a tensor that fits: whether it takes part in the tape in the same way.
  bool agrees_on_gradient(const Tensor& tensor) const;

 private:
  const TensorImpl* identity_ = nullptr;
  bool defined_;
  bool requires_grad_ = false;
  Device device_;
  Value value_;
};

/// Whether a gradient can flow through an argument to a leaf, so that it matters which tensor it is.
bool is_trained(const Tensor& argument);

enum class Verdict : std::uint8_t { holds, differs, lost /* can never hold again */ };

/// A captured step's own handle to a tensor, which does not count as a sign that anyone still uses it.
class Held {
 public:
  Held() = default;
  explicit Held(Tensor tensor);
  Held(Held&& other) noexcept = default;
  Held& operator=(Held&& other) noexcept;
  ~Held();

  const Tensor& operator*() const { return tensor_; }

 private:
  Tensor tensor_;
};

/// A tensor from outside that a step uses.
class Watch {
 public:
  explicit Watch(Tensor tensor);

  Verdict check() {
    const TensorImpl& self = (*held_).impl();
    // If only captured steps hold it, whatever variable held it has been given another tensor.
    if (__atomic_load_n(&self.references, __ATOMIC_RELAXED) == __atomic_load_n(&self.watchers, __ATOMIC_RELAXED))
      return Verdict::lost;
    return self.epoch == epoch_ ? Verdict::holds : check_closely();
  }

 private:
  Verdict check_closely();

  Held held_;
  std::uint64_t epoch_;
  Tensor memory_;  // as it was
  bool requires_grad_;
  bool had_hooks_;
};

/// A leaf whose gradient the step touches.
struct GradientLink {
  Tensor* slot;          ///< In a leaf that is watched.
  bool is_read = false;  ///< As it was before the step.
  Form before = Form(Tensor());
  int argument = kAbsent;  ///< The program's argument that it is then.
  bool is_replaced = false;
  int result = kAbsent;  ///< The program's result that replaces it; none if it is cleared.
};

struct SettingValue {
  std::shared_ptr<double> setting;
  double value;
};

struct Conditions {
  /// Notes how a step is called, before it runs.
  void note_call(const std::vector<Tensor>& given);

  Verdict check(const std::vector<const Tensor*>& given);
  Verdict check_tensors();

  std::vector<Form> arguments;
  bool grad_enabled = true;
  std::optional<DType> autocast;
  std::vector<Watch> tensors;
  std::vector<GradientLink> gradients;
  std::vector<SettingValue> settings_read;
  std::vector<SettingValue> settings_written;
};

}  // namespace reel::graph::detail
