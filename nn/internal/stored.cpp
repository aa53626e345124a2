#include <reel/nn/internal/stored.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/ops/creation.h>
#include <reel/io/internal/input_file.h>
#include <reel/nn/internal/compiled.h>
#include <reel/nn/internal/run.h>

#include <unordered_set>

namespace reel::nn::detail {
namespace {

std::string unbuilt_mark(const std::string& prefix) { return message(".layers.", prefix, "unbuilt"); }
bool is_unbuilt_mark(const std::string& name) { return name.starts_with(".layers.") && name.ends_with(".unbuilt"); }

bool was_unbuilt(const std::string& name, const TensorDict& stored) {
  for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    if (stored.contains(unbuilt_mark(name.substr(0, dot + 1)))) return true;
  }
  return false;
}

void build_to_fit(Run& run, Layer& model, const TensorDict& stored, const LoadOptions& options, LoadReport& report) {
  for_each_layer(model, [&](Layer& layer, const std::string& prefix) {
    if (layer.layer_state().initialized || stored.contains(unbuilt_mark(prefix))) return;
    try {
      run.initialize_for(layer, under(prefix, stored));
    } catch (Error& error) {
      // A layer that the file does not describe can wait for its first input, unless it is half built by now.
      const LayerState& state = layer.layer_state();
      if (options.partial && state.parameters.empty() && state.buffers.empty()) {
        report.missing.push_back(prefix + "*");
        return;
      }
      error.add_context(message("in ", describe(layer)));
      throw;
    }
  });
}

// "'a'", or "'a' and 3 more".
std::string first_and_count(const std::vector<std::string>& names) {
  return message("'", names.front(), "'", names.size() > 1 ? message(" and ", names.size() - 1, " more") : "");
}

void expect_same_names(const LoadReport& report) {
  if (report.missing.empty() && report.unused.empty()) return;
  std::string text = "the stored weights do not fit the model";
  if (!report.missing.empty()) text += message("; missing: ", first_and_count(report.missing));
  if (!report.unused.empty()) text += message("; not in the model: ", first_and_count(report.unused));
  fail<ValueError>(text);
}

bool fits(const Tensor& stored, const Tensor& target) {
  return stored.shape() == target.shape() && is_floating(stored.dtype()) == is_floating(target.dtype());
}

Tensor converted(const std::string& name, const Tensor& stored, const Tensor& target) {
  if (stored.shape() != target.shape()) {
    fail<ShapeError>("'", name, "' is stored as ", stored.shape(), ", but the model has ", target.shape());
  }
  if (!fits(stored, target)) {
    fail<DTypeError>("'", name, "' is stored as ", stored.dtype(), ", but the model has ", target.dtype());
  }
  if (stored.device().is_meta()) fail<NoDataError>("'", name, "' has a shape but no values");
  return stored.to(target.dtype()).to(target.device());
}

}  // namespace

StoredFile read_stored(const char* who, const std::string& path, const Format* required) {
  io::Metadata metadata = io::load_safetensors_metadata(path);
  for (const Format& format : {kWeightsFormat, kModelFormat, kCheckpointFormat}) {
    const auto version = metadata.find(format.key);
    if (version == metadata.end() || version->second == format.version) continue;
    fail<IOError>(who, ": '", path, "' has format version ", version->second.substr(0, 20),
                  ", but this reel reads version ", format.version);
  }
  if (required != nullptr && !metadata.contains(required->key)) {
    fail<IOError>(who, ": '", path, "' is no ", required->what, "; load_weights reads a file that has only weights");
  }
  return {io::load_safetensors(path), std::move(metadata)};
}

TensorDict weights_of(const Layer& model) {
  TensorDict weights;
  for (const auto& [name, tensor] : tensors_of(model)) weights.set(name, tensor.detach());
  for_each_layer(model, [&](const Layer& layer, const std::string& prefix) {
    if (!layer.layer_state().initialized) weights.set(unbuilt_mark(prefix), ones({}, {.dtype = bool_}));
  });
  return weights;
}

TensorDict weights_in(const TensorDict& tensors) {
  TensorDict weights;
  for (const auto& [name, tensor] : tensors) {
    if (!name.starts_with('.') || is_unbuilt_mark(name)) weights.set(name, tensor);
  }
  return weights;
}

TensorDict under(const std::string& prefix, const TensorDict& tensors) {
  TensorDict part;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) part.set(name.substr(prefix.size()), tensor);
  }
  return part;
}

void add_under(const std::string& prefix, const TensorDict& tensors, TensorDict& whole) {
  for (const auto& [name, tensor] : tensors) whole.set(prefix + name, tensor);
}

PendingWeights::PendingWeights(Layer& model, const TensorDict& stored, const LoadOptions& options)
    : model_(model), run_(std::make_unique<Run>(model, Run::Purpose::rehearsal)) {
  const NoGrad no_grad;
  build_to_fit(*run_, model, stored, options, report_);
  const TensorDict own = tensors_of(model);
  std::vector<std::string> used;
  std::unordered_set<const void*> supplied;  // a shared tensor needs only one of its names
  for (const auto& [name, tensor] : stored) {
    if (is_unbuilt_mark(name)) continue;
    const bool usable = own.contains(name) && (!options.partial || fits(tensor, own.at(name)));
    (usable ? used : report_.unused).push_back(name);
    if (usable) supplied.insert(&own.at(name).impl());
  }
  for (const auto& [name, target] : own) {
    if (!supplied.contains(&target.impl()) && (options.partial || !was_unbuilt(name, stored)))
      report_.missing.push_back(name);
  }
  if (!options.partial) expect_same_names(report_);
  if (used.empty() && !report_.unused.empty()) {
    fail<ValueError>("none of the stored weights fits the model; they are ", first_and_count(report_.unused));
  }
  for (const std::string& name : used)
    copies_.emplace_back(own.at(name), converted(name, stored.at(name), own.at(name)));
}

PendingWeights::~PendingWeights() = default;

void PendingWeights::apply() {
  const NoGrad no_grad;
  run_->commit();
  for (const auto& [target, values] : copies_) target.copy_(values);
  update_optimizer(model_);
}

}  // namespace reel::nn::detail
