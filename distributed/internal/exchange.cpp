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

const char* const kGiveWeight = "give what it is a mean over to distributed::set_loss_weight first";

// Empty if the ranks' claims are sound. Each rank sees those of all, and so finds the same.
std::string fault_in_claims(const World& world, const World::Figures& totals) {
  using Form = autograd::LossForm::Kind;
  std::string fault;
  bool are_all_rows = true;
  bool are_shares_alike = true;
  for (int rank = 0; rank < world.size(); ++rank) {
    const auto [weight, gaps, all_rows, kind] = world.figures_of(rank);
    switch (static_cast<Form>(static_cast<int>(kind))) {
      case Form::mean: break;
      case Form::summed:
        return "the loss is a sum over this rank's samples, but must be a mean\n  take the mean, times the size of the "
               "whole batch if need be; if it is a mean already, ";
      case Form::divided:
        return "the loss is divided by a tensor, as it is with class weights or ignored labels, so the ranks cannot be "
               "weighted by their rows\n  ";
      case Form::nonlinear:
        return "the loss is not linear in a mean over the samples, so the ranks' gradients do not add up to the whole "
               "batch's\n  to take their mean all the same, ";
    }
    if (all_rows == kNoRows)
      fault = "the distributed model has not been called, so what the loss counts for is not known\n  ";
    are_all_rows = are_all_rows && all_rows >= 0;
    are_shares_alike =
        are_shares_alike && weight * totals[2] == all_rows * totals[0] && (totals[0] != 0 || all_rows == 0);
  }
  if (!are_all_rows || are_shares_alike) return fault;
  return "the loss is made from batches that are divided differently among the ranks\n  call backward on the loss of "
         "each; or ";
}

// In the usual pass, which reaches every parameter on every rank, the lists need not be sent.
void run_weigh(const KernelCall& call) {
  World& world = World::get();
  const double weight = *call.input(1).data<double>();
  std::vector<std::int64_t>& reached = state().reached;
  reached.assign(call.input(2).data<std::int64_t>(), call.input(2).data<std::int64_t>() + call.input(2).numel());
  const World::Figures totals =
      world.begin(state().occasions.of(call),
                  {weight >= 0 ? weight : NAN, static_cast<double>(std::ranges::count(reached, 0)),
                   static_cast<double>(call.attrs[1].integer()), static_cast<double>(call.attrs[2].integer())});
  const double total = totals[0];
  const double gaps = totals[1];
  if (!std::isfinite(total)) {
    world.end();
    throw ValueError("set_loss_weight: the weight must be finite and not negative, on every rank");
  }
  if (const std::string fault = fault_in_claims(world, totals); !fault.empty()) {
    world.end();
    throw GradientError("backward: " + fault + kGiveWeight);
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
  const Op& weigh =
      declare_op(with_share(in_turn("distributed_weigh", 3, run_weigh,
                                    {{"occasion", Kind::integer}, {"rows", Kind::integer}, {"form", Kind::integer}})));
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

void wait_for(const Tensor& own_turn, const std::vector<Tensor>& tensors) {
  if (tensors.empty()) return;
  std::vector<TensorRef> inputs{own_turn};
  inputs.insert(inputs.end(), tensors.begin(), tensors.end());
  apply_all(ops().wait, inputs);
}

}  // namespace

DType summed_as(DType dtype) { return !is_floating(dtype) ? int64 : is_half(dtype) ? float32 : dtype; }

void add_summed(Digest& digest, const Tensor& tensor) { digest.add(tensor).add(uses_nccl(tensor.device()) ? 1 : 0); }

const Tensor& turn() { return state().turn; }

double latest_share() { return state().share; }

void Exchange::begin(const Occasion& occasion) {
  apply_all(ops().begin, {state().turn}, {state().occasions.number_of(occasion)});
}

Weighing Exchange::begin_backward(const Occasion& occasion, const Claim& claim,
                                  const std::vector<std::int64_t>& reached) {
  State& self = state();
  const Tensor share = apply(ops().weigh, {self.turn, claim.weight, tensor(reached)},
                             {self.occasions.number_of(occasion), claim.all_rows, static_cast<int>(claim.kind)});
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
