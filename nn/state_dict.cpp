// Saving and loading a model's parameters and buffers.
#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/io/safetensors.h>
#include <reel/nn/internal/compiled.h>
#include <reel/nn/internal/run.h>
#include <reel/nn/layer.h>

#include <unordered_set>

namespace reel::nn {
namespace {

using detail::Run;

constexpr const char* kVersionKey = "reel.weights_version";
constexpr const char* kVersion = "1";

// A shared tensor appears under each of its names.
TensorDict tensors_of(const Layer& model) {
  TensorDict named;
  detail::for_each_layer(model, [&](const Layer& layer, const std::string& prefix) {
    for (const auto& [name, parameter] : layer.layer_state().parameters) named.set(prefix + name, parameter);
    for (const auto& [name, buffer] : layer.layer_state().buffers) named.set(prefix + name, buffer);
  });
  return named;
}

void build_to_fit(Run& run, Layer& model, const TensorDict& state) {
  detail::for_each_layer(model, [&](Layer& layer, const std::string& prefix) {
    if (layer.layer_state().initialized) return;
    TensorDict own;
    for (const auto& [name, stored] : state) {
      if (name.starts_with(prefix)) own.set(name.substr(prefix.size()), stored);
    }
    try {
      run.initialize_for(layer, own);
    } catch (Error& error) {
      error.add_context(message("in ", detail::describe(layer)));
      throw;
    }
  });
}

// "'a'", or "'a' and 3 more".
std::string first_and_count(const std::vector<std::string>& names) {
  return message("'", names.front(), "'", names.size() > 1 ? message(" and ", names.size() - 1, " more") : "");
}

void expect_same_names(const TensorDict& own, const TensorDict& state) {
  std::vector<std::string> unexpected;
  std::unordered_set<const void*> supplied;  // a shared tensor needs only one of its names
  for (const auto& [name, stored] : state) {
    if (own.contains(name)) {
      supplied.insert(&own.at(name).impl());
    } else {
      unexpected.push_back(name);
    }
  }
  std::vector<std::string> missing;
  for (const auto& [name, target] : own) {
    if (!supplied.contains(&target.impl())) missing.push_back(name);
  }
  if (missing.empty() && unexpected.empty()) return;
  std::string text = "the stored weights do not fit the model";
  if (!missing.empty()) text += message("; missing: ", first_and_count(missing));
  if (!unexpected.empty()) text += message("; not in the model: ", first_and_count(unexpected));
  fail<ValueError>(text);
}

Tensor converted(const std::string& name, const Tensor& stored, const Tensor& target) {
  if (stored.shape() != target.shape()) {
    fail<ShapeError>("'", name, "' is stored as ", stored.shape(), ", but the model has ", target.shape());
  }
  if (is_floating(stored.dtype()) != is_floating(target.dtype())) {
    fail<DTypeError>("'", name, "' is stored as ", stored.dtype(), ", but the model has ", target.dtype());
  }
  if (stored.device().is_meta()) fail<NoDataError>("'", name, "' has a shape but no values");
  return stored.to(target.dtype()).to(target.device());
}

void load(Layer& model, const TensorDict& state, const std::string& context) try {
  const NoGrad no_grad;
  Run run(model, Run::Purpose::rehearsal);
  build_to_fit(run, model, state);
  const TensorDict own = tensors_of(model);
  expect_same_names(own, state);
  TensorDict values;
  for (const auto& [name, stored] : state) values.set(name, converted(name, stored, own.at(name)));
  run.commit();
  for (const auto& [name, value] : values) own.at(name).copy_(value);
  detail::update_optimizer(model);
} catch (Error& error) {
  error.add_context(context);
  throw;
}

}  // namespace

TensorDict Layer::state_dict() const {
  detail::expect_built(*this, "state_dict");
  TensorDict state;
  for (const auto& [name, tensor] : tensors_of(*this)) state.set(name, tensor.detach());
  return state;
}

void Layer::load_state_dict(const TensorDict& state) { load(*this, state, "in load_state_dict"); }

void Layer::save_weights(const std::string& path) const {
  detail::expect_built(*this, "save_weights");
  io::save_safetensors(path, state_dict(), {{kVersionKey, kVersion}});
}

void Layer::load_weights(const std::string& path) {
  const io::Metadata metadata = io::load_safetensors_metadata(path);
  if (const auto version = metadata.find(kVersionKey); version != metadata.end() && version->second != kVersion) {
    fail<IOError>("load_weights: '", path, "' has format version ", version->second, ", but this reel reads version ",
                  kVersion);
  }
  load(*this, io::load_safetensors(path), message("in load_weights, from '", path, "'"));
}

}  // namespace reel::nn
