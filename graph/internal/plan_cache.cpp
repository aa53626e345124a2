#include <reel/graph/internal/plan_cache.h>

#include <reel/core/grad_mode.h>
#include <reel/graph/internal/interpreter.h>
#include <reel/graph/internal/recorder.h>

#include <algorithm>
#include <cstring>

namespace reel::graph::detail {
namespace {

Tensor on_host(const Tensor& tensor) {
  const NoGrad no_grad;
  return tensor.to(Device()).contiguous();
}

}  // namespace

std::vector<Tensor> handles_of(Given tensors) {
  std::vector<Tensor> handles;
  for (const Tensor* tensor : tensors) handles.push_back(*tensor);
  return handles;
}

bool Specialization::fits(Given inputs) const {
  for (std::size_t i = 0; i < forms.size(); ++i) {
    if (!forms[i].fits(*inputs[i])) return false;
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!values[i].defined()) continue;
    const std::size_t bytes = values[i].numel() * size_of(values[i].dtype());
    if (std::memcmp(values[i].raw_data(), on_host(*inputs[i]).raw_data(), bytes) != 0) return false;
  }
  return true;
}

std::shared_ptr<const Specialization> PlanCache::get(Given inputs, std::vector<Tensor>& outputs) {
  if (auto known = find(inputs)) return known;
  const std::scoped_lock making(making_mutex_);
  if (auto known = find(inputs)) return known;
  std::shared_ptr<const Specialization> made = make(inputs, outputs);
  if (made == nullptr) return made;
  ++made_;
  const std::scoped_lock lock(list_mutex_);
  list_.push_front(made);
  if (std::ssize(list_) > options_.max_plans) list_.pop_back();
  return made;
}

std::shared_ptr<const Specialization> PlanCache::find(Given inputs) {
  const std::scoped_lock lock(list_mutex_);
  const auto found = std::ranges::find_if(list_, [&](const auto& each) { return each->fits(inputs); });
  if (found == list_.end()) return nullptr;
  list_.splice(list_.begin(), list_, found);
  return list_.front();
}

std::shared_ptr<const Specialization> PlanCache::make(Given inputs, std::vector<Tensor>& outputs) {
  const NoGrad no_grad;
  auto made = std::make_shared<Specialization>();
  for (const Tensor* input : inputs) {
    made->forms.emplace_back(*input);
    const bool may_decide = !graph_.deferred.empty() && input->numel() <= kLargestDeciding && input->numel() > 0;
    made->values.push_back(may_decide ? on_host(*input).clone() : Tensor());
  }
  Recorded recorded = [&] {
    Recorder recorder(Recorder::Purpose::session, {});
    std::vector<Tensor> stand_ins;
    for (const Tensor* input : inputs) stand_ins.push_back(recorder.argument(*input));
    std::vector<Tensor> results = interpret(graph_, stand_ins, options_.device);
    stand_ins.clear();
    return recorder.finish(std::move(results));
  }();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!recorded.deciding[i] || recorded.was_refused) made->values[i] = Tensor();
  }
  if (!recorded.obstacle.empty()) {
    outputs = std::move(recorded.results);
    return recorded.was_refused ? made : nullptr;
  }
  made->plan = std::make_shared<const Plan>(std::move(recorded.program), options_.optimize ? &pool_ : nullptr);
  if (made->plan->aliasing.has_writes()) outputs = std::move(recorded.results);
  return made;
}

}  // namespace reel::graph::detail
