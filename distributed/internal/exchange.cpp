#include <reel/distributed/internal/exchange.h>

#include <reel/core/dispatch.h>
#include <reel/core/error.h>
#include <reel/core/ops/creation.h>
#include <reel/distributed/internal/nccl.h>
#include <reel/distributed/internal/world.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace reel::distributed::detail {
namespace {

using Kind = Attr::Kind;

// Ops name an occasion by its number.
class Occasions {
 public:
  std::int64_t number_of(const Occasion& occasion) {
    const auto [entry, is_new] = numbers_.try_emplace(occasion, std::ssize(all_));
    if (is_new) all_.push_back(&entry->first);
    return entry->second;
  }
  const Occasion& of(const Call& call) const { return *all_.at(call.attrs[0].integer()); }

 private:
  std::map<Occasion, std::int64_t> numbers_;
  std::vector<const Occasion*> all_;
};

struct State {
  Occasions occasions;
  double share = 0;
  std::vector<std::int64_t> reached;
  // Each op writes to one of these, so that no pass over a recording drops or reorders it.
  Tensor turn = zeros({});
  Tensor turn_on_gpu;
};

State& state() {
  static auto* const only = new State;
  return *only;
}

std::int64_t digest_of(const std::vector<std::int64_t>& reached) {
  Digest digest;
  for (const std::int64_t flag : reached) digest.add(flag);
  return static_cast<std::int64_t>(digest.value() >> 16);  // which fits an attribute
}

void run_begin(const KernelCall& call) { World::get().begin(state().occasions.of(call)); }

// In the usual pass, which reaches every parameter on every rank, the lists need not be sent.
void run_weigh(const KernelCall& call) {
  World& world = World::get();
  const double weight = *call.input(1).data<double>();
  std::vector<std::int64_t>& reached = state().reached;
  reached.assign(call.input(2).data<std::int64_t>(), call.input(2).data<std::int64_t>() + call.input(2).numel());
  const auto [total, gaps, bad_weights] = world.begin(
      state().occasions.of(call),
      {weight, static_cast<double>(std::ranges::count(reached, 0)), weight >= 0 && std::isfinite(weight) ? 0.0 : 1.0});
  if (bad_weights != 0) {
    world.end();
    throw ValueError("set_loss_weight: the weight must be finite and not negative, on every rank");
  }
  if (gaps != 0) {
    world.start_sum(reached.data(), std::ssize(reached), int64);
    world.wait();
    for (std::int64_t& flag : reached) flag = std::min<std::int64_t>(flag, 1);
  }
  *call.outputs[0].data<double>() = state().share = total != 0 ? weight / total : 0;
}

void run_confirm(const KernelCall& call) {
  if (digest_of(state().reached) == call.attrs[0].integer()) return;
  World::get().give_up("the ranks' backward passes reach other parameters than when this step was captured");
}

void run_start(const KernelCall& call) {
  const Tensor& values = call.input(1);
  World::get().start_sum(values.raw_data(), values.numel(), values.dtype());
}

struct Ops {
  static Op in_turn(const char* name, int inputs, void (*run)(const KernelCall&), std::vector<AttrSpec> attrs = {}) {
    return {.name = name,
            .inputs = inputs,
            .attrs = std::move(attrs),
            .infer = [](const Call& /*call*/, Outputs& /*out*/) {},
            .mutates = [](int /*input*/) { return true; },
            .transfers = true,  // which keeps it out of a CUDA graph
            .kernels = {{.run = run}}};
  }
  static Op with_share(Op op) {
    op.infer = [](const Call& /*call*/, Outputs& out) { out.add({}, float64); };
    op.mutates = [](int input) { return input == 0; };
    return op;
  }
  static Op on_gpu_too(Op op, void (*run)(const KernelCall&)) {
    op.kernels[static_cast<int>(DeviceType::cuda)].run = run;
    return op;
  }
  static Op variadic(Op op) {
    op.variadic = true;
    return op;
  }

  const Op& begin = declare_op(in_turn("distributed_begin", 1, run_begin, {{"occasion", Kind::integer}}));
  const Op& weigh = declare_op(with_share(in_turn("distributed_weigh", 3, run_weigh, {{"occasion", Kind::integer}})));
  const Op& confirm = declare_op(in_turn("distributed_confirm", 1, run_confirm, {{"reached", Kind::integer}}));
  const Op& start = declare_op(on_gpu_too(in_turn("distributed_start", 2, run_start),
                                          [](const KernelCall& call) { start_nccl_sum(call.input(1)); }));
  const Op& poll = declare_op(in_turn("distributed_poll", 1, [](const KernelCall&) { World::get().poll(); }));
  // It takes the tensors, so that a replay keeps their memory until then.
  const Op& wait =
      declare_op(variadic(on_gpu_too(in_turn("distributed_wait", 1, [](const KernelCall&) { World::get().wait(); }),
                                     [](const KernelCall&) { wait_for_nccl(); })));
  const Op& end = declare_op(in_turn("distributed_end", 1, [](const KernelCall&) { World::get().end(); }));
};

const Ops& ops() {
  static const Ops declared;
  return declared;
}

void wait_for(const Tensor& turn, const std::vector<Tensor>& tensors) {
  if (tensors.empty()) return;
  std::vector<TensorRef> inputs{turn};
  inputs.insert(inputs.end(), tensors.begin(), tensors.end());
  apply_all(ops().wait, inputs);
}

}  // namespace

DType summed_as(DType dtype) { return !is_floating(dtype) ? int64 : is_half(dtype) ? float32 : dtype; }

void add_summed(Digest& digest, const Tensor& tensor) { digest.add(tensor).add(uses_nccl(tensor.device()) ? 1 : 0); }

double latest_share() { return state().share; }

void Exchange::begin(const Occasion& occasion) {
  apply_all(ops().begin, {state().turn}, {state().occasions.number_of(occasion)});
}

Weighing Exchange::begin_backward(const Occasion& occasion, const Tensor& weight,
                                  const std::vector<std::int64_t>& reached) {
  State& self = state();
  const Tensor share = apply(ops().weigh, {self.turn, weight, tensor(reached)}, {self.occasions.number_of(occasion)});
  apply_all(ops().confirm, {self.turn}, {digest_of(self.reached)});
  return {share, self.reached};
}

void Exchange::start(const Tensor& values) {
  State& self = state();
  if (uses_nccl(values.device())) {
    if (!self.turn_on_gpu.defined()) self.turn_on_gpu = zeros({}, {.device = values.device()});
    apply_all(ops().start, {self.turn_on_gpu, in_nccl_.emplace_back(values)});
  } else {
    sources_.push_back(values.device().is_cpu() ? Tensor() : values);
    apply_all(ops().start, {self.turn, on_host_.emplace_back(values.to(Device()))});
  }
}

void Exchange::poll() const {
  if (!on_host_.empty()) apply_all(ops().poll, {state().turn});
}

void Exchange::finish() {
  wait_for(state().turn, on_host_);
  wait_for(state().turn_on_gpu, in_nccl_);
  apply_all(ops().end, {state().turn});
  for (std::size_t i = 0; i < on_host_.size(); ++i) {
    if (sources_[i].defined()) sources_[i].copy_(on_host_[i].to(sources_[i].device()));
  }
}

}  // namespace reel::distributed::detail
