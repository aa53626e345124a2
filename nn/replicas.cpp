#include <reel/nn/replicas.h>

#include <reel/core/internal/fail.h>
#include <reel/nn/internal/compiled.h>
#include <reel/nn/internal/replica.h>

#include <utility>

namespace reel::nn {

Replicas::~Replicas() = default;

void set_replicas(Layer& model, std::shared_ptr<Replicas> replicas) {
  detail::LayerState& state = model.layer_state();
  if (state.compiled && state.compiled->fitting) fail<ValueError>("set_replicas: the model is being trained");
  state.replicas = std::move(replicas);
  if (state.replicas) detail::reset_private_draws(model.device());
  detail::for_each_layer(model,
                         [](const Layer& layer, const std::string& /*prefix*/) { layer.layer_state().note_change(); });
}

Replicas* replicas_of(const Layer& layer) {
  const detail::LayerState* state = detail::replicated_part(layer);
  return state != nullptr ? state->replicas.get() : nullptr;
}

bool is_leading(const Layer& model) {
  const Replicas* replicas = replicas_of(model);
  return replicas == nullptr || replicas->index() == 0;
}

}  // namespace reel::nn
