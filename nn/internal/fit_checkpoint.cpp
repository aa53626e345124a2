#include <reel/nn/internal/fit_checkpoint.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/creation.h>
#include <reel/nn/internal/layer_state.h>

#include <algorithm>
#include <map>
#include <typeinfo>
#include <utility>

namespace reel::nn::detail {
namespace {

constexpr const char* kCounts = ".fit.";
constexpr const char* kPass = ".fit.pass";
constexpr const char* kHistory = ".history.";
constexpr const char* kScores = ".scores.";
constexpr const char* kScaler = ".scaler.";
constexpr const char* kLayers = ".layers.";
constexpr const char* kUntrained = ".untrained.";

// Calls `visit` with each callback and the start of its tensors' names: ".callbacks.Checkpoint.1." for the second one.
template <class Visit>
void for_each_callback(const FitOptions& options, const Visit& visit) {
  std::map<std::string, int> seen;
  for (const CallbackRef& reference : options.callbacks) {
    Callback& callback = *reference.get();
    const std::string type = type_name(typeid(callback));
    visit(callback, message(".callbacks.", type, ".", seen[type]++, "."));
  }
}

// What callbacks may have switched along the way. A name's presence is the flag.
void add_flags(const Layer& model, TensorDict& tensors) {
  const Tensor set = ones({}, {.dtype = bool_});
  for_each_layer(model, [&](const Layer& layer, const std::string& prefix) {
    const LayerState& state = layer.layer_state();
    if (!state.is_training()) tensors.set(message(kLayers, prefix, "eval"), set);
    if (state.is_frozen()) tensors.set(message(kLayers, prefix, "frozen"), set);
    for (const auto& [name, parameter] : state.parameters) {
      if (!parameter.requires_grad()) tensors.set(message(kUntrained, prefix, name), set);
    }
  });
}

template <class Action>
void naming_the_file(const std::string& path, const Action& action) try {
  action();
} catch (Error& error) {
  error.add_context(message("in fit, resuming from '", path, "'"));
  throw;
}

}  // namespace

void save_fit(const std::string& path, const FitState& fit, const std::optional<data::Position>& pass) {
  const Training& training = fit.training;
  TensorDict tensors;
  const auto add_count = [&](const char* name, std::int64_t value) {
    tensors.set(message(kCounts, name), stored_number(value));
  };
  add_count("epochs_done", static_cast<std::int64_t>(fit.history.epochs()));
  add_count("epochs", training.epochs);
  add_count("updates", training.updates);
  add_count("stop", training.stop ? 1 : 0);
  if (pass) {
    tensors.set(kPass, tensor({pass->seed, pass->draw, pass->batch}));
    add_count("samples", fit.batches.samples());
    add_count("batch_size", fit.batches.batch_size());
    add_count("accumulate", fit.options.accumulate);
    add_count("shuffle", fit.batches.shuffles() ? 1 : 0);
    add_count("loader", fit.batches.is_loader() ? 1 : 0);
    add_under(kScores, fit.scores.state_dict(), tensors);
  }
  for (const std::string& name : training.log_names) {
    tensors.set(kHistory + name, tensor(fit.history.epochs() > 0 ? fit.history[name] : std::vector<double>()));
  }
  if (fit.scaler != nullptr) add_under(kScaler, fit.scaler->state_dict(), tensors);
  add_flags(training.model, tensors);
  for_each_callback(fit.options, [&](const Callback& callback, const std::string& prefix) {
    add_under(prefix, callback.state_dict(), tensors);
  });
  write_checkpoint(path, training.model, training.optimizer, tensors);
}

Resumption::Resumption(std::string path, const FitState& fit)
    : path_(std::move(path)), fit_(fit), file_(read_stored("fit", path_, &kCheckpointFormat)) {
  naming_the_file(path_, [&] {
    Training& training = fit.training;
    if (!file_.tensors.contains(message(kCounts, "epochs_done"))) {
      fail<ValueError>("the checkpoint was not written by fit; read it with load_checkpoint");
    }
    expect_checkpoint_fits(file_, training.model, training.optimizer);
    if (file_.tensors.contains(kPass)) {
      expect_same("samples", fit.batches.samples());
      expect_same("batch_size", fit.batches.batch_size());
      expect_same("accumulate", fit.options.accumulate);
      if (file_.tensors.contains(message(kCounts, "shuffle"))) {
        expect_same("shuffle", fit.batches.shuffles() ? 1 : 0);
        expect_same("loader", fit.batches.is_loader() ? 1 : 0);
      }
      const std::vector<std::int64_t> pass = file_.tensors.at(kPass).to_vector<std::int64_t>();
      if (pass.size() != 3 || pass[2] < 1 || pass[2] > training.batches) fail<ValueError>("'", kPass, "' is damaged");
      pass_ = {pass[0], pass[1], pass[2]};
    }
    read_history();
    training.epoch = count("epochs_done");
    training.updates = count("updates");
    training.resumed = true;
  });
}

std::int64_t Resumption::count(const char* name) const {
  const auto value = file_.tensors.at(message(kCounts, name)).item<std::int64_t>();
  if (value < 0 || value > INT64_MAX / 2) fail<ValueError>("'", kCounts, name, "' is damaged");
  return value;
}

void Resumption::expect_same(const char* name, std::int64_t present) const {
  if (count(name) == present) return;
  fail<ValueError>("the checkpoint is from the middle of an epoch with ", name, " = ", count(name), ", but now it is ",
                   present);
}

void Resumption::read_history() const {
  const TensorDict stored = under(kHistory, file_.tensors);
  const std::vector<std::string>& names = fit_.training.log_names;
  const auto is_stored = [&](const std::string& name) { return stored.contains(name); };
  if (stored.size() != names.size() || !std::ranges::all_of(names, is_stored)) {
    fail<ValueError>("the checkpoint's run logged ", quoted_names(stored), ", but this one logs ", quoted_names(names));
  }
  const std::int64_t epochs = count("epochs_done");
  std::vector<std::vector<double>> columns;
  for (const std::string& name : names) {
    if (stored.at(name).shape() != Shape{epochs}) fail<ValueError>("'", kHistory, name, "' is damaged");
    columns.push_back(stored.at(name).to_vector<double>());
  }
  for (std::int64_t epoch = 0; epoch < epochs; ++epoch) {
    Logs logs;
    for (std::size_t i = 0; i < names.size(); ++i) logs.set(names[i], columns[i][epoch]);
    fit_.history.append(logs);
  }
}

void Resumption::restore_layers() const {
  for_each_layer(fit_.training.model, [&](const Layer& layer, const std::string& prefix) {
    const LayerState& state = layer.layer_state();
    state.set_training(!file_.tensors.contains(message(kLayers, prefix, "eval")));
    state.frozen.set(file_.tensors.contains(message(kLayers, prefix, "frozen")) ? 1 : 0);
    for (const auto& [name, parameter] : state.parameters) {
      parameter.requires_grad_(!file_.tensors.contains(message(kUntrained, prefix, name)));
    }
  });
}

// The model comes last, so that it stays as it was if anything is refused.
std::optional<data::Position> Resumption::finish() const {
  naming_the_file(path_, [&] {
    Training& training = fit_.training;
    for_each_callback(fit_.options, [&](Callback& callback, const std::string& prefix) {
      if (const TensorDict state = under(prefix, file_.tensors); !state.empty()) callback.load_state_dict(state);
    });
    if (pass_) fit_.scores.load_state_dict(under(kScores, file_.tensors));
    if (const TensorDict state = under(kScaler, file_.tensors); fit_.scaler != nullptr && !state.empty()) {
      fit_.scaler->load_state_dict(state);
    }
    // A run that a callback had ended stays ended, unless it is given more epochs.
    training.stop = training.stop || (count("stop") != 0 && training.epochs <= count("epochs"));
    restore_checkpoint(file_, training.model, training.optimizer, {}, /*adds_groups=*/true);
    restore_layers();
  });
  return pass_;
}

}  // namespace reel::nn::detail
