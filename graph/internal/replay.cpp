#include <reel/graph/internal/replay.h>

#include <reel/core/internal/block_pool.h>

#include <utility>

namespace reel::graph::detail {
namespace {

using reel::detail::is_sole_reference;

// Whether whoever was given the tensor has let go of it, and has left it as it was.
bool is_free(const Tensor& tensor) {
  if (!tensor.defined()) return false;
  const TensorImpl& self = tensor.impl();
  return is_sole_reference(self.references) && is_sole_reference(self.storage->references) && self.epoch == 0 &&
         self.leaf == nullptr && self.node == nullptr;
}

// Another handle to a tensor that no other thread can see, which spares a locked instruction.
Tensor share(const Tensor& unshared) {
  if (!unshared.defined()) return {};
  ++unshared.impl().references;
  return Tensor(&unshared.impl());
}

}  // namespace

Replay::Replay(Conditions conditions, std::shared_ptr<const Plan> plan, std::size_t returned)
    : conditions_(std::move(conditions)),
      runner_(std::move(plan)),
      returned_(returned),
      spares_(runner_.plan().program.results.size()),
      arguments_(runner_.plan().program.arguments.size()),
      results_(spares_.size()) {}

bool Replay::run(const std::vector<const Tensor*>& arguments, std::vector<Tensor>& results, Workspace& workspace) {
  for (std::size_t i = 0; i < arguments.size(); ++i) arguments_[i] = arguments[i];
  for (const GradientLink& link : conditions_.gradients) {
    if (link.argument != kAbsent) arguments_[link.argument] = link.slot;
  }
  if (plan().aliasing.with(arguments_, arguments.size())) return false;

  for (const GradientLink& link : conditions_.gradients) {
    if (link.is_replaced && link.argument == kAbsent) *link.slot = Tensor();  // which frees it for this run
  }
  for (std::size_t i = 0; i < results_.size(); ++i) results_[i] = &free_result(i);
  runner_.run(arguments_, results_, workspace);

  for (const GradientLink& link : conditions_.gradients) {
    if (link.is_replaced) *link.slot = link.result != kAbsent ? share(*results_[link.result]) : Tensor();
  }
  for (const auto& [setting, value] : conditions_.settings_written) *setting = value;
  results.resize(returned_);
  for (std::size_t i = 0; i < returned_; ++i) results[i] = share(*results_[i]);
  return true;
}

const Tensor& Replay::free_result(std::size_t number) {
  auto& [latest, earlier] = spares_[number];
  const Program& program = plan().program;
  const int value = program.results[number];
  if (value == kAbsent || is_free(*latest)) return *latest;
  std::swap(latest, earlier);
  if (!is_free(*latest)) latest = Held(new_tensor(program.values[value], program.buffer_of(value).device));
  return *latest;
}

}  // namespace reel::graph::detail
