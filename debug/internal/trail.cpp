#include <reel/debug/internal/trail.h>

#include <reel/autograd/internal/node.h>
#include <reel/core/internal/fail.h>
#include <reel/nn/internal/layer_state.h>

#include <algorithm>

namespace reel::debug::detail {
namespace {

// So that a check can stay on for a long run. Older nodes count as made outside every scope.
constexpr std::size_t kSpansKept = std::size_t{1} << 20;

}  // namespace

std::optional<std::string> path_of(const nn::Layer& layer, const nn::detail::LayerState* model) {
  std::string path;
  const nn::detail::LayerState* state = &layer.layer_state();
  for (; state != model && state->parent != nullptr; state = state->parent)
    path.insert(0, path.empty() ? state->name : state->name + ".");
  return model == nullptr || state == model ? std::optional(path) : std::nullopt;
}

void Trail::enter(const void* token, Region region, const void* subject) {
  if (spans_.size() > 2 * kSpansKept) {
    spans_.erase(spans_.begin(), spans_.end() - kSpansKept);
    spans_.front() = {spans_.front().last, 0, false};
  }
  // Room for the span that ends here and for one at each `leave`, which may not throw.
  if (const std::size_t needed = spans_.size() + frames_.size() + 1; needed > spans_.capacity())
    spans_.reserve(2 * needed);
  close_span();

  Frame frame = top();
  frame.token = token;
  switch (region) {
    case Region::named: frame.place = place_of(Place{.name = static_cast<const char*>(subject)}); break;
    case Region::layer: frame.place = place_of(*static_cast<const nn::Layer*>(subject)); break;
    case Region::backward: frame.is_backward = true; break;
    case Region::lenient: frame.is_lenient = true; break;
    case Region::rule: {
      const auto& node = *static_cast<const reel::detail::Node*>(subject);
      const auto span = std::ranges::lower_bound(spans_, node.number, {}, &Span::last);
      frame.place = span != spans_.end() ? span->place : 0;
      frame.is_backward = true;
      frame.is_lenient |= span != spans_.end() && span->is_lenient;
      frame.rule = node.op;
    }
  }
  frames_.push_back(frame);
}

void Trail::leave(const void* token) noexcept {
  const auto found = std::find_if(frames_.rbegin(), frames_.rend(), [&](const Frame& f) { return f.token == token; });
  if (found == frames_.rend()) return;
  close_span();
  frames_.erase(found.base() - 1, frames_.end());
}

void Trail::close_span() noexcept {
  const std::uint64_t last = reel::detail::thread_state.last_node;
  if (last > spans_.back().last) spans_.push_back({last, top().place, top().is_lenient});
}

int Trail::place_of(const nn::Layer& layer) {
  const nn::detail::LayerState& state = layer.layer_state();
  const std::string type = nn::detail::type_name(layer);
  if (state.parent != nullptr) return place_of(Place{.name = *path_of(layer), .type = type});

  // Two models of one class, such as a generator and its critic, are kept apart.
  std::ptrdiff_t number = 1;
  if (!state.initialized || !state.children.empty() || !state.parameters.empty()) {
    std::vector<const void*>& models = models_[type];
    number = std::ranges::find(models, &state) - models.begin() + 1;
    if (number > std::ssize(models)) models.push_back(&state);
  }
  return place_of(Place{.name = number == 1 ? type : message(type, " #", number), .type = type, .is_model = true});
}

int Trail::place_of(Place place) {
  // `recompute` calls layers again from inside a rule, which may lie deeper than their first calls did.
  for (int parent = top().place;; parent = places_[parent].parent) {
    if (const auto found = known_.find({parent, place.name, place.type}); found != known_.end()) return found->second;
    if (top().rule == nullptr || parent == 0) break;
  }
  place.parent = top().place;
  places_.push_back(place);
  return known_[{place.parent, place.name, place.type}] = static_cast<int>(places_.size()) - 1;
}

}  // namespace reel::debug::detail
