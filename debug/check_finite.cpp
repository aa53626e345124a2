// Forward, each kernel's results are checked against its inputs. Backward, only what a whole gradient rule hands on is
// checked, since a rule may compute anything in a branch that it then drops.
#include <reel/debug/check_finite.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/allocator.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/recording.h>
#include <reel/core/internal/text_table.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/reductions.h>
#include <reel/debug/internal/trail.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace reel::debug {
namespace detail {
namespace {

// These compute nothing, so a NaN in their results is one that they were given: a missing value, or memory not yet set.
constexpr auto kMovers = std::to_array<std::string_view>(
    {"cat", "copy", "full", "full_like", "put", "strided_write", "take", "transfer", "unslice", "where"});

bool has_values(const Tensor& x) { return x.defined() && !x.device().is_meta(); }
bool has_floats(const Tensor& x) { return has_values(x) && is_floating(x.dtype()); }
bool has_any(const Tensor& mask) { return any(mask).item<bool>(); }
bool has_nan(const Tensor& x) { return has_floats(x) && has_any(isnan(x)); }
bool has_infinity(const Tensor& x) { return has_floats(x) && has_any(isinf(x)); }
bool is_finite(const Tensor& x) { return !has_floats(x) || all(isfinite(x)).item<bool>(); }

// "float32 [2, 3] with 1 NaN, and others from -1 to 2"
std::string describe_values(const Tensor& x) {
  const Tensor values = x.to(Device()).to(float64);
  if (x.ndim() == 0) return message(x.dtype(), " ", values.item<double>());
  std::string text = message(x.dtype(), " ", x.shape());
  const auto nans = sum(isnan(values)).item<std::int64_t>();
  const auto infinities = sum(isinf(values)).item<std::int64_t>();
  if (nans > 0) text += message(" with ", nans, " NaN");
  if (infinities > 0) text += message(nans > 0 ? " and " : " with ", infinities, " infinite");
  if (nans + infinities == x.numel()) return text;
  const Tensor finite = isfinite(values);
  return message(text, nans + infinities > 0 ? ", the rest from " : " from ",
                 min(where(finite, values, HUGE_VAL)).item<double>(), " to ",
                 max(where(finite, values, -HUGE_VAL)).item<double>());
}

// An infinity that came in, such as a mask's, may go out again.
bool makes_infinity(const Op& op, const std::vector<Tensor>& inputs, const Tensor& result) {
  if (!op.pointwise) return has_infinity(result) && std::ranges::none_of(inputs, has_infinity);
  Tensor made = isinf(result);
  for (const Tensor& input : inputs) {
    if (has_floats(input)) made = made & ~isinf(input);
  }
  return has_any(made);
}

}  // namespace

class FiniteProbe final : public Probe {
 public:
  explicit FiniteProbe(const CheckFiniteOptions& options) : options_(options) {}

  void enter(const void* token, Region region, const void* subject) override {
    if (region == Region::lenient && subject != nullptr) {
      const reel::detail::Unobserved aside;
      const auto& is_strict = *static_cast<const Tensor*>(subject);
      if (!has_values(is_strict) || is_strict.item<bool>()) return;
    }
    trail_.enter(token, region, subject);
  }
  void leave(const void* token) noexcept override { trail_.leave(token); }

  void will_launch(const Call& call, const Outputs& outputs, Device /*device*/) override {
    inputs_.clear();
    if (!checks(call.op)) return;
    const NoGrad no_grad;
    for (int i = 0; i < call.inputs.size(); ++i) {
      const Tensor& input = call.input(i);
      const auto is_over_it = [&](const Tensor& output) { return output.impl().storage == input.impl().storage; };
      const bool is_overwritten = has_floats(input) && (mutates(call, i) || std::ranges::any_of(outputs, is_over_it));
      inputs_.push_back(is_overwritten ? input.clone() : input);
    }
  }

  void launched(const Call& call, const Outputs& outputs, Device /*device*/) override {
    if (!checks(call.op)) return;
    const NoGrad no_grad;
    const std::vector<Tensor> inputs = std::exchange(inputs_, {});
    for (int i = 0; i < outputs.size(); ++i) {
      if ((call.op.constant_outputs & bit(i)) == 0) check_result(call.op, inputs, outputs[i], "result");
    }
    for (int i = 0; i < call.inputs.size(); ++i) {
      if (mutates(call, i)) check_result(call.op, inputs, call.input(i), message("input ", i, " afterwards"));
    }
  }

  void rule_ran(Borrowed<Tensor> of_outputs, Borrowed<Tensor> of_inputs) override {
    const Frame& frame = trail_.top();
    if (!options_.backward || frame.is_lenient || frame.rule == nullptr) return;
    const NoGrad no_grad;
    const auto is_bad = [&](const Tensor& x) { return options_.infinities ? !is_finite(x) : has_nan(x); };
    const auto* bad = std::ranges::find_if(of_inputs, is_bad);
    if (bad == of_inputs.end()) return;
    std::string text = message(frame.rule->name, ": its gradient ",
                               std::ranges::any_of(of_outputs, is_bad) ? "was given and passed on " : "made ",
                               has_nan(*bad) ? "NaN" : "an infinity");
    for (int i = 0; i < of_outputs.size(); ++i) {
      if (of_outputs[i].defined()) text += message("\n  gradient of output ", i, ": ", describe_values(of_outputs[i]));
    }
    text += message("\n  gradient of input ", bad - of_inputs.begin(), ": ", describe_values(*bad));
    raise(text);
  }

 private:
  static bool mutates(const Call& call, int i) { return call.op.mutates != nullptr && call.op.mutates(i); }

  bool checks(const Op& op) const {
    const Frame& frame = trail_.top();
    return !frame.is_lenient && frame.rule == nullptr && (options_.backward || !frame.is_backward) &&
           op.name != "empty";
  }

  void check_result(const Op& op, const std::vector<Tensor>& inputs, const Tensor& result, const std::string& role) {
    if (is_finite(result)) return;
    const bool is_nan = std::ranges::count(kMovers, op.name) == 0 && has_nan(result);
    if (!is_nan && !(options_.infinities && makes_infinity(op, inputs, result))) return;
    // The dispatcher will not get that far.
    if (Storage* storage = result.impl().storage) reel::detail::note_write(storage);

    const bool was_given = is_nan && std::ranges::any_of(inputs, has_nan);
    const bool is_cast = op.name == "copy" && inputs[0].dtype() != result.dtype();
    std::string text = message(is_cast ? message("to(", result.dtype(), ")") : op.name,
                               was_given ? ": was given " : ": made ", is_nan ? "NaN" : "an infinity");
    if (was_given)
      text += " that no checked op made; look in the data, the weights and the constants, or for empty() left unfilled";
    constexpr std::size_t kMostShown = 8;
    std::size_t shown = 0;
    for (std::size_t i = 0; i < inputs.size() && shown < kMostShown; ++i) {
      if (!inputs[i].defined() || (inputs.size() > kMostShown && is_finite(inputs[i]))) continue;
      text += message("\n  input ", i, ": ", describe_values(inputs[i]));
      ++shown;
    }
    raise(message(text, "\n  ", role, ": ", describe_values(result)));
  }

  [[noreturn]] void raise(const std::string& text) const {
    NonFiniteError error(text);
    const Frame& frame = trail_.top();
    std::string layer;
    std::string scopes;
    for (int at = frame.place; at != 0; at = trail_.places()[at].parent) {
      const Place& place = trail_.places()[at];
      if (place.type.empty()) {
        scopes = message(place.name, scopes.empty() ? "" : "/", scopes);
      } else if (layer.empty()) {
        layer = place.is_model ? place.name : message("layer '", place.name, "' (", place.type, ")");
      }
    }
    // Forward, the layer adds its own line as the error leaves it.
    using reel::detail::printable;
    if (frame.is_backward) error.add_context("in the backward pass" + (layer.empty() ? "" : " of " + printable(layer)));
    if (!scopes.empty()) error.add_context(message("in the scope '", printable(scopes), "'"));
    throw NonFiniteError(error);
  }

  CheckFiniteOptions options_;
  Trail trail_;
  std::vector<Tensor> inputs_;  // of the kernel that is running, as they were before it
};

}  // namespace detail

CheckFinite::CheckFinite() : CheckFinite(CheckFiniteOptions()) {}

CheckFinite::CheckFinite(const CheckFiniteOptions& options) {
  reel::detail::expect_not_recording("CheckFinite", "start it outside the captured step");
  probe_ = std::make_unique<detail::FiniteProbe>(options);
}

CheckFinite::~CheckFinite() = default;

void CheckFinite::stop() { probe_.reset(); }

}  // namespace reel::debug
