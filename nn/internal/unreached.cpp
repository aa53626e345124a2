#include <reel/nn/internal/unreached.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <reel/core/internal/text_table.h>
#include <reel/nn/internal/compiled.h>
#include <reel/nn/internal/layer_state.h>

#include <algorithm>
#include <utility>

namespace reel::nn::detail {
namespace {

void warn_of(const char* problem, std::vector<std::string> names, const char* advice) {
  constexpr std::size_t kMostNamed = 8;
  if (names.empty()) return;
  const std::size_t others = names.size() - std::min(names.size(), kMostNamed);
  names.resize(names.size() - others);
  logging::warn(message("fit: ", problem, ": ", reel::detail::printable(quoted_names(names)),
                        others > 0 ? message(" and ", others, " more") : "", "\n  ", advice));
}

}  // namespace

void Unreached::strike_off() {
  if (!std::exchange(has_started_, true)) {
    const TensorDict all = training_.optimizer.named_parameters();
    parameters_.assign(all.begin(), all.end());
  }
  std::erase_if(parameters_, [](const TensorDict::Entry& entry) {
    return !entry.second.requires_grad() || entry.second.grad().defined();
  });
}

void Unreached::warn_once() {
  if (!has_started_ || std::exchange(has_warned_, true)) return;
  std::vector<std::string> names;
  for (const auto& [name, parameter] : std::exchange(parameters_, {})) names.push_back(name);
  warn_of("these parameters got no gradient in a whole epoch", std::exchange(names, {}),
          "the loss does not depend on them, or detach or NoGrad cuts them off; freeze them if that is meant");

  // A lazy layer that was never called has no parameters to miss a gradient.
  for_each_layer(training_.model, [&](const Layer& layer, const std::string& prefix) {
    if (!layer.layer_state().initialized && !layer.frozen()) names.push_back(prefix.substr(0, prefix.size() - 1));
  });
  warn_of("these layers were not called in a whole epoch, and got no gradient", std::move(names),
          "call them in forward, or freeze them if that is meant");
}

}  // namespace reel::nn::detail
