#include <reel/core/internal/fused.h>

#include <reel/core/internal/builtin.h>

#include <algorithm>
#include <bit>

namespace reel::detail {
namespace {

int operand_count(const FusedStep& step) { return fusable_ops()[step.op]->inputs; }

void infer_fused(const Call& call, Outputs& out) {
  if (fused_arithmetic(call.attrs) < float32)
    fail<DTypeError>("fused: computes in float32 or float64, not ", fused_arithmetic(call.attrs));
  bool sound = call.inputs.size() <= kMostFusedInputs;
  for (int i = 0; i < fused_step_count(call.attrs) && sound; ++i) {
    const FusedStep step = fused_step(call.attrs, i);
    sound = step.op < fusable_ops().size() && step.slot < kMostFusedSteps && step.dtype <= float64 &&
            std::ranges::max(step.operands) < call.inputs.size() + i && (step.output < 0 || step.output == out.size());
    if (sound && step.output >= 0) add_broadcast_output(call, out, step.dtype);
  }
  if (!sound || out.size() == 0) fail<ValueError>("fused: the steps do not form a chain");
}

Outputs decompose_fused(const Call& call) {
  const DType arithmetic = fused_arithmetic(call.attrs);
  Shape shape;
  Device device;
  std::vector<Tensor> values;
  for (const TensorRef input : call.inputs) {
    shape = broadcast_shapes(shape, input->shape());
    if (!input->device().is_cpu()) device = input->device();
    values.push_back(input->to(arithmetic));
  }
  Tensor results[kMaxOutputs];
  for (int i = 0; i < fused_step_count(call.attrs); ++i) {
    const FusedStep step = fused_step(call.attrs, i);
    const Op& each = *fusable_ops()[step.op];
    std::vector<Tensor> operands;
    operands.reserve(each.inputs);
    for (int k = 0; k < each.inputs; ++k) operands.push_back(values[step.operands.at(k)]);
    if (each.name == "where") operands[0] = operands[0].to(bool_);
    values.push_back(step.op == 0 ? operands[0] : reel::apply(each, refs(operands)).to(arithmetic));
    if (step.output >= 0) results[step.output] = values.back().to(device).expand(shape).to(step.dtype).clone();
  }
  Outputs out;
  for (const Tensor& result : results) {
    if (result.defined()) out.push_back(result);
  }
  return out;
}

}  // namespace

const std::vector<const Op*>& fusable_ops() {
  static const auto* const ops = [] {
    auto* found = new std::vector{&op<"copy">()};
    const auto on_cpu = [](const Op& each) { return each.kernels[static_cast<int>(DeviceType::cpu)].run; };
    for (const Op* each : builtin_ops()) {
      // The CPU's one driver for pointwise ops is what can run a chain.
      if (each->formula.real != nullptr && each->attrs.empty() && on_cpu(*each) == on_cpu(op<"add">()))
        found->push_back(each);
    }
    return found;
  }();
  return *ops;
}

int fusable_number(const Op& op) {
  const auto found = std::ranges::find(fusable_ops(), &op);
  return found != fusable_ops().end() ? static_cast<int>(found - fusable_ops().begin()) : -1;
}

KeptAttrs fused_attrs(DType arithmetic, int inputs, std::vector<FusedStep> steps) {
  std::vector<std::size_t> last_use(inputs + steps.size());
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (int k = 0; k < operand_count(steps[i]); ++k) last_use[steps[i].operands.at(k)] = i;
  }
  Ints codes;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    std::uint32_t taken = 0;
    for (std::size_t earlier = 0; earlier < i; ++earlier) {
      if (last_use[inputs + earlier] >= i) taken |= std::uint32_t{1} << steps[earlier].slot;
    }
    steps[i].slot = static_cast<std::uint8_t>(std::countr_one(taken));
    codes.push_back(std::bit_cast<std::int64_t>(steps[i]));
  }
  return {arithmetic, codes};
}

std::vector<Op> fused_ops() {
  return {{.name = "fused",
           .inputs = 1,
           .variadic = true,
           .attrs = {{"arithmetic", kDType}, {"steps", kInts}},
           .infer = infer_fused,
           .pointwise = true,
           .decompose = decompose_fused}};
}

}  // namespace reel::detail
