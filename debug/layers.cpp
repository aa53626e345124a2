#include <reel/debug/layers.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/recording.h>
#include <reel/core/internal/text_table.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/reductions.h>
#include <reel/debug/internal/trail.h>
#include <reel/nn/internal/layer_state.h>

#include <cmath>
#include <map>
#include <optional>
#include <ostream>
#include <unordered_map>

namespace reel::debug {
namespace {

using nn::detail::LayerState;
using reel::detail::three_digits;

constexpr const char* kModel = "(model)";

// On the host and in float64, where the squares of exploding values still fit.
Tensor widened(const Tensor& x) { return x.detach().to(Device()).to(float64); }

reel::detail::TextRow statistics_of(const Tensor& output) {
  if (output.numel() == 0) return {"", "", "", "", ""};
  const Tensor values = widened(output);
  const auto figure = [](const Tensor& x) { return three_digits(x.item<double>()); };
  return {figure(mean(values)), figure(stddev(values, {}, {.correction = 0})), figure(min(values)), figure(max(values)),
          message(std::llround(100 * mean((values == 0).to(float64)).item<double>()), "%")};
}

}  // namespace

struct detail::Watched {
  struct Source {
    std::string layer;
    std::string type;
  };

  class Collector final : public reel::detail::Probe {
   public:
    explicit Collector(Watched& watched) : watched_(watched), model_(&watched.model.layer_state()) {}

    // A session has no layers.
    bool allows(reel::detail::Shortcut shortcut) override { return shortcut == reel::detail::Shortcut::session; }

    void layer_gave(const void* subject, const std::string& name, const Tensor& output) override {
      const auto& layer = *static_cast<const nn::Layer*>(subject);
      std::optional<std::string> path = path_of(layer, model_);
      if (!path || output.device().is_meta()) return;
      if (path->empty()) path = kModel;
      const NoGrad no_grad;
      const std::string key = name.empty() ? *path : message(*path, ":", name);
      watched_.sources[key] = {*path, nn::detail::type_name(layer)};
      watched_.outputs.set(key, output.clone());  // a later layer may write to it
    }

   private:
    Watched& watched_;
    const LayerState* model_;
  };

  explicit Watched(const nn::Layer& layer) : model(layer) { collector.emplace(*this); }

  const nn::Layer& model;
  TensorDict outputs;
  std::map<std::string, Source> sources;
  std::optional<Collector> collector;
};

nn::Logs gradient_norms(const nn::Layer& model) {
  reel::detail::expect_not_recording("gradient_norms");
  const reel::detail::Unobserved aside;
  std::unordered_map<const void*, double> squares;  // each parameter's, as the layers around it need it too
  nn::Logs norms;
  nn::detail::for_each_layer(model, [&](const nn::Layer& layer, const std::string& prefix) {
    std::optional<double> total;
    for (const auto& [name, parameter] : nn::detail::built_parameters(layer)) {
      if (!parameter.grad().defined()) continue;
      const auto [known, is_new] = squares.try_emplace(&parameter.impl());
      if (is_new) known->second = sum(square(widened(parameter.grad()))).item<double>();
      total = total.value_or(0) + known->second;
    }
    if (total) norms.set(prefix.empty() ? kModel : prefix.substr(0, prefix.size() - 1), std::sqrt(*total));
  });
  return norms;
}

Activations::Activations(const nn::Layer& model) {
  reel::detail::expect_not_recording("Activations", "start it outside the captured step");
  watched_ = std::make_unique<detail::Watched>(model);
}

Activations::~Activations() = default;

Tensor Activations::operator[](const std::string& name) const { return watched_->outputs.at(name); }
TensorDict Activations::all() const { return watched_->outputs; }
void Activations::stop() { watched_->collector.reset(); }

std::string to_string(const Activations& activations) {
  const detail::Watched& watched = *activations.watched_;
  if (watched.outputs.empty()) return "The watched model has not been called.";
  const nn::Logs norms = gradient_norms(watched.model);
  const reel::detail::Unobserved aside;
  std::vector<reel::detail::TextRow> rows{
      {"Layer", "Type", "Output", "Mean", "Std", "Min", "Max", "Zeros", "Gradient norm"}};
  for (const auto& [name, output] : watched.outputs) {
    const auto& [layer, type] = watched.sources.at(name);
    reel::detail::TextRow& row = rows.emplace_back(statistics_of(output));
    row.insert(row.begin(), {name, type, to_string(output.shape())});
    row.push_back(norms.contains(layer) ? three_digits(norms[layer]) : "-");
  }
  return reel::detail::format_table("lllrrrrrr", rows);
}

std::ostream& operator<<(std::ostream& out, const Activations& activations) { return out << to_string(activations); }

}  // namespace reel::debug
