#include <reel/nn/internal/checkpoint_file.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/random.h>
#include <reel/io/internal/input_file.h>
#include <reel/nn/internal/compiled.h>
#include <reel/nn/internal/layer_state.h>

#include <optional>

namespace reel::nn::detail {
namespace {

constexpr const char* kOptimizerKey = "reel.optimizer";
constexpr const char* kOptimizerState = ".optimizer.state.";
constexpr const char* kOptimizerOptions = ".optimizer.options.";
constexpr const char* kCpuGenerator = ".generator.cpu";
constexpr const char* kDeviceGenerator = ".generator.device";

// "0.beta1" and so on, by group. The learning rates are part of the state.
TensorDict options_of(const optim::Optimizer& optimizer) {
  TensorDict options;
  for (int group = 0; group < optimizer.group_count(); ++group) {
    for (const auto& [name, value] : optimizer.options(group)) {
      if (name != "lr") options.set(message(group, ".", name), stored_number(value));
    }
  }
  return options;
}

// Only those that differ, so that a group goes on following group 0 in the others.
void set_options(optim::Optimizer& optimizer, const TensorDict& options) {
  for (int group = 0; group < optimizer.group_count(); ++group) {
    for (const auto& [name, value] : under(message(group, "."), options)) {
      const auto stored = value.item<double>();
      if (optimizer.options(group)[name] != stored) optimizer.set_option(name, stored, group);
    }
  }
}

void expect_same_kind(const StoredFile& file, const optim::Optimizer& optimizer) {
  const auto stored = file.metadata.find(kOptimizerKey);
  const std::string name = stored != file.metadata.end() ? stored->second : "";
  if (name != optimizer.name()) {
    fail<ValueError>("the checkpoint's optimizer is ", io::excerpt(name), ", but this one is '", optimizer.name(), "'");
  }
}

void restore_optimizer(const StoredFile& file, optim::Optimizer& optimizer) {
  expect_same_kind(file, optimizer);
  const TensorDict before = options_of(optimizer);
  try {
    set_options(optimizer, under(kOptimizerOptions, file.tensors));
    optimizer.load_state_dict(under(kOptimizerState, file.tensors));
  } catch (const Error&) {
    set_options(optimizer, before);
    throw;
  }
}

const Tensor& stored_generator(const StoredFile& file, const char* name) {
  const Tensor& state = file.tensors.at(name);
  if (state.dtype() != int64 || state.shape() != Shape{2}) fail<ValueError>("'", name, "' is not a generator's state");
  return state;
}

}  // namespace

Tensor stored_number(double value) { return full({}, value, {.dtype = float64}); }
Tensor stored_number(std::int64_t value) { return full({}, value, {.dtype = int64}); }

void write_checkpoint(const std::string& path, const Layer& model, const optim::Optimizer& optimizer,
                      const TensorDict& more) {
  TensorDict tensors = model.state_dict();
  add_under(kOptimizerState, optimizer.state_dict(), tensors);
  add_under(kOptimizerOptions, options_of(optimizer), tensors);
  tensors.set(kCpuGenerator, generator_state());
  if (!model.device().is_cpu()) tensors.set(kDeviceGenerator, generator_state(model.device()));
  add_under("", more, tensors);
  io::save_safetensors(path, tensors,
                       {{kCheckpointFormat.key, kCheckpointFormat.version}, {kOptimizerKey, optimizer.name()}});
}

void expect_checkpoint_fits(const StoredFile& file, Layer& model, const optim::Optimizer& optimizer) {
  const PendingWeights never_applied(model, weights_in(file.tensors), {});
  expect_same_kind(file, optimizer);
}

LoadReport restore_checkpoint(const StoredFile& file, Layer& model, optim::Optimizer& optimizer,
                              const LoadOptions& options) {
  const Tensor& cpu_generator = stored_generator(file, kCpuGenerator);
  const bool has_device = !model.device().is_cpu() && file.tensors.contains(kDeviceGenerator);
  const Tensor device_generator = has_device ? stored_generator(file, kDeviceGenerator).to(model.device()) : Tensor();

  std::optional<PendingWeights> weights(std::in_place, model, weights_in(file.tensors), options);
  LoadReport report = weights->report();
  try {
    update_optimizer(model);  // with the layers that were built just now
    restore_optimizer(file, optimizer);
  } catch (const Error&) {
    if (!options.partial) {
      weights.reset();
      update_optimizer(model);
      throw;
    }
    report.unused.emplace_back("optimizer");
  }
  weights->apply();
  generator_state().copy_(cpu_generator);
  if (has_device) generator_state(model.device()).copy_(device_generator);
  return report;
}

}  // namespace reel::nn::detail
