// Saving and loading a model's parameters and buffers.
#include <reel/core/internal/fail.h>
#include <reel/nn/internal/layer_state.h>
#include <reel/nn/internal/stored.h>
#include <reel/nn/layer.h>

namespace reel::nn {
namespace {

LoadReport load(Layer& model, const TensorDict& state, const LoadOptions& options, const std::string& context) try {
  detail::PendingWeights weights(model, state, options);
  weights.apply();
  return weights.report();
} catch (Error& error) {
  error.add_context(context);
  throw;
}

}  // namespace

TensorDict Layer::state_dict() const {
  detail::expect_built(*this, "state_dict");
  TensorDict state;
  for (const auto& [name, tensor] : detail::tensors_of(*this)) state.set(name, tensor.detach());
  return state;
}

LoadReport Layer::load_state_dict(const TensorDict& state, const LoadOptions& options) {
  return load(*this, state, options, "in load_state_dict");
}

void Layer::save_weights(const std::string& path) const {
  detail::expect_built(*this, "save_weights");
  io::save_safetensors(path, state_dict(), {{detail::kWeightsFormat.key, detail::kWeightsFormat.version}});
}

LoadReport Layer::load_weights(const std::string& path, const LoadOptions& options) {
  const detail::StoredFile file = detail::read_stored("load_weights", path);
  const bool is_checkpoint = file.metadata.contains(detail::kCheckpointFormat.key);
  return load(*this, is_checkpoint ? detail::weights_in(file.tensors) : file.tensors, options,
              message("in load_weights, from '", path, "'"));
}

}  // namespace reel::nn
