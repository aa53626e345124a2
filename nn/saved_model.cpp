// Saving and loading a Sequential whole.
#include <reel/core/internal/fail.h>
#include <reel/nn/internal/architecture.h>
#include <reel/nn/internal/layer_state.h>
#include <reel/nn/internal/stored.h>
#include <reel/nn/layers/sequential.h>

#include <algorithm>
#include <set>
#include <unordered_map>

namespace reel::nn {
namespace {

constexpr const char* kArchitectureKey = "reel.architecture";

void expect_untied(const Layer& model) {
  std::unordered_map<const void*, std::string> names;
  for (const auto& [name, tensor] : detail::tensors_of(model)) {
    if (const auto [first, is_new] = names.emplace(&tensor.impl(), name); !is_new) {
      fail<ValueError>("'", first->second, "' and '", name, "' are tied, which a file cannot hold; use save_weights");
    }
  }
}

// A layer is sized by its stored tensors. An empty one takes no room in the file, so it could claim any size.
void expect_modest_if_empty(const TensorDict& tensors) {
  constexpr double kMostClaimed = 1 << 24;
  double claimed = 0;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.numel() > 0) continue;
    double extent = 1;
    for (const std::int64_t size : tensor.shape()) extent *= static_cast<double>(std::max<std::int64_t>(size, 1));
    claimed += extent;
    if (claimed > kMostClaimed) fail<ValueError>("the empty tensor '", name, "' claims the shape ", tensor.shape());
  }
}

}  // namespace

void Sequential::save(const std::string& path) const {
  detail::expect_built(*this, "save");
  io::Metadata metadata{{detail::kModelFormat.key, detail::kModelFormat.version}};
  try {
    expect_untied(*this);
    metadata[kArchitectureKey] = detail::architecture_of(*this);
  } catch (Error& error) {
    error.add_context(message("in Sequential::save, to '", path, "'"));
    throw;
  }
  io::save_safetensors(path, state_dict(), metadata);
}

Sequential Sequential::load(const std::string& path) {
  detail::StoredFile file = detail::read_stored("Sequential::load", path, &detail::kModelFormat);
  std::int64_t elements = 0;
  std::set<DType> floating;
  for (const auto& [name, tensor] : file.tensors) {
    elements += tensor.numel();
    if (is_floating(tensor.dtype())) floating.insert(tensor.dtype());
  }
  try {
    expect_modest_if_empty(file.tensors);
    Sequential model = detail::from_architecture(file.metadata[kArchitectureKey], elements);
    if (floating.size() == 1 && !floating.contains(float32)) model.to(*floating.begin());
    detail::PendingWeights(model, file.tensors, {}).apply();
    return model;
  } catch (const Error& error) {
    fail<IOError>("Sequential::load: cannot read '", path, "': ", error.what());
  }
}

}  // namespace reel::nn
