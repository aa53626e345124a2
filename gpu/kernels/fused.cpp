// Chains of pointwise ops. Large tensors get source that is generated for their chain and dtypes. Small ones share a
// kernel that interprets the steps, so that a program with many chains compiles few kernels.
#include <reel/core/internal/fused.h>
#include <reel/core/internal/geometry.h>
#include <reel/gpu/kernels/formulas.h>

#include <algorithm>

namespace reel::gpu {
namespace {

using detail::FusedStep;
using detail::kMostFusedInputs;
using detail::kMostFusedSteps;

constexpr int kOperands = kMostFusedInputs + kMaxOutputs;  // the inputs' places come first
constexpr int kChainRank = 5;                              // what the parameters have room for

// All operands go through the same axes, so that they share the divisions.
struct Axis {
  std::int64_t size = 1;
  std::uint32_t multiplier = 0;
  std::uint32_t shift = 0;
  std::array<std::int64_t, kOperands> strides = {};
};

// The twin of the struct in fused.cl.
struct Chain {
  std::array<Axis, kChainRank> axes = {};  // the innermost first
  std::array<Number, kMostFusedInputs> numbers = {};
  std::int64_t count = 1;
  std::int64_t zero = 0;
  std::int32_t rank = 0;
  std::int32_t inputs = 0;
  std::int32_t outputs = 0;
  std::int32_t length = 0;
  std::array<std::uint32_t, kMostFusedSteps> steps = {};  // three operands of six bits each, and then the op
  std::array<std::uint8_t, kOperands> dtypes = {};
  std::array<std::uint8_t, kMaxOutputs> results = {};  // the value that each output takes

  std::int64_t width(int operand) const {
    return dtypes[operand] == kNumber ? 0 : static_cast<std::int64_t>(size_of(DType(dtypes[operand])));
  }
  std::int64_t lanes() const {
    std::int64_t widest = 1;
    for (int k = 0; k < kOperands; ++k) widest = std::max(widest, width(k));
    return kVectorBytes / widest;
  }
};
static_assert(kMostFusedInputs == 8 && kMaxOutputs == 4 && kMostFusedSteps == 32, "fused.cl has these numbers");

using Buffers = std::array<Buffer, kOperands>;

Chain chain_of(int inputs, const std::vector<FusedStep>& steps) {
  Chain chain{.inputs = inputs};
  chain.dtypes.fill(kNumber);
  for (const FusedStep& step : steps) {
    const auto [x, y, z] = step.operands;
    if (step.output >= 0) {
      chain.dtypes.at(kMostFusedInputs + chain.outputs) = static_cast<std::uint8_t>(step.dtype);
      chain.results.at(chain.outputs++) = inputs + chain.length;
    }
    chain.steps.at(chain.length++) = x | y << 6U | z << 12U | step.op << 18U;
  }
  return chain;
}

const char* formula_of(std::size_t op) { return op == 0 ? "x" : detail::fusable_ops()[op]->formula.real; }

Variant base_variant(DType arithmetic, bool with_float64, bool wide) {
  return any_dtype_variant("pointwise", arithmetic, with_float64).include("fused").wide(wide);
}

bool is_rare_step(std::uint32_t code) { return is_rare(detail::fusable_ops()[code >> 18]->name); }

std::string any_step(bool with_rare) {
  std::string text;
  for (std::size_t op = 1; op < detail::fusable_ops().size(); ++op) {
    if (with_rare || !is_rare(detail::fusable_ops()[op]->name))
      text += message("op == ", op, " ? (Value)(", formula_of(op), ") : ");
  }
  return text + formula_of(0);
}

Variant shared_variant(DType arithmetic, bool has_float64, bool wide, bool with_rare) {
  static const auto* const steps = new std::array{any_step(false), any_step(true)};
  return base_variant(arithmetic, has_float64, wide).define("ANY_STEP", steps->at(with_rare ? 1 : 0));
}

Variant generated_variant(const Chain& chain, DType arithmetic, bool flat, bool wide) {
  std::string inputs;
  std::string steps;
  std::string outputs;
  for (int k = 0; k < chain.inputs; ++k)
    inputs += message("DO(", k, ", ", chain.dtypes[k], ", ", flat ? chain.axes[0].strides[k] : 0, ") ");
  for (int k = 0; k < chain.length; ++k) {
    const std::uint32_t code = chain.steps[k];
    steps += message("{ const Value x = v[", code & 63, "], y = v[", code >> 6 & 63, "], z = v[", code >> 12 & 63,
                     "]; v[", chain.inputs + k, "] = ROUNDED(", formula_of(code >> 18), "); } ");
  }
  for (int k = 0; k < chain.outputs; ++k)
    outputs += message("DO(", k, ", ", chain.dtypes[kMostFusedInputs + k], ", ", chain.results[k], ") ");
  Variant variant = base_variant(arithmetic, std::ranges::count(chain.dtypes, static_cast<int>(float64)) != 0, wide);
  variant.define("INPUTS(DO)", inputs).define("STEPS", steps).define("OUTPUTS(DO)", outputs);
  return flat ? variant.define("LANES", chain.lanes()) : variant;
}

// Joins the axes that every operand steps through as one. `order` has the outermost first, and the result last.
std::vector<Axis> merged_axes(const Shape& shape, const std::array<Strides, kOperands>& strides, const Ints& order) {
  std::vector<Axis> axes;
  for (int i = order.size() - 1; i >= 0; --i) {
    Axis axis{.size = shape[order[i]]};
    if (axis.size == 1) continue;
    bool continues = !axes.empty();
    for (int k = 0; k < kOperands; ++k) {
      if (!strides[k].empty()) axis.strides[k] = strides[k][order[i]];
      continues = continues && axis.strides[k] == axes.back().size * axes.back().strides[k];
    }
    if (continues) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

bool is_flat(const Chain& chain, const Buffers& data) {
  bool flat = chain.rank == 1;
  for (int k = 0; k < kOperands; ++k) {
    const std::int64_t stride = chain.axes[0].strides[k];
    flat &= stride == 0 || (stride == 1 && data[k].offset % (chain.lanes() * chain.width(k)) == 0);
  }
  return flat;
}

// The shortest of the axes that the chain has no room for are looped over here.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the rank
void launch(Queue& queue, Chain chain, DType arithmetic, std::vector<Axis> axes, Buffers data, bool wide) {
  if (axes.size() > kChainRank) {
    const auto shortest = std::ranges::min_element(axes, {}, &Axis::size);
    const Axis outer = *shortest;
    axes.erase(shortest);
    for (std::int64_t i = 0; i < outer.size; ++i) {
      launch(queue, chain, arithmetic, axes, data, wide);
      for (int k = 0; k < kOperands; ++k) data[k] = data[k] + outer.strides[k] * chain.width(k);
    }
    return;
  }
  for (const Axis& axis : axes) {
    Walk::Axis division{.size = axis.size};
    prepare_division(division);
    chain.axes.at(chain.rank++) = {axis.size, division.multiplier, division.shift, axis.strides};
    chain.count *= axis.size;
  }
  std::vector<Argument> arguments(data.begin(), data.end());
  arguments.emplace_back(chain);
  const bool generates = is_worth_specialising(queue, chain.count);
  const bool flat = generates && is_flat(chain, data);
  queue.launch(generates ? generated_variant(chain, arithmetic, flat, wide)
                         : shared_variant(arithmetic, queue.limits().has_float64, wide,
                                          std::ranges::any_of(chain.steps, is_rare_step)),
               "fused", queue.grid_for(flat ? chain.count / chain.lanes() : chain.count), arguments);
}

void fused(const KernelCall& call) {
  Queue& queue = queue_of(call);
  const DType arithmetic = detail::fused_arithmetic(call.attrs);
  std::vector<FusedStep> steps(detail::fused_step_count(call.attrs));
  for (int i = 0; i < std::ssize(steps); ++i) steps[i] = detail::fused_step(call.attrs, i);
  Chain chain = chain_of(call.inputs.size(), steps);

  const Tensor& leader = call.outputs[call.outputs.size() - 1];
  Buffers data;
  std::array<Strides, kOperands> strides;
  bool wide = false;
  const auto place = [&](int k, const Tensor& x) {
    queue.expect_supported(x.dtype());
    chain.dtypes[k] = static_cast<std::uint8_t>(x.dtype());
    data[k] = buffer_of(x);
    strides[k] = broadcast_strides(view_of(x), leader.shape());
    wide |= needs_wide_offsets(leader.shape(), strides[k]);
  };
  for (int i = 0; i < call.inputs.size(); ++i) {
    if (call.input(i).device().is_cpu()) {
      chain.numbers[i] = number_of(call.input(i), arithmetic);
    } else {
      place(i, call.input(i));
    }
  }
  for (int i = 0; i < call.outputs.size(); ++i) place(kMostFusedInputs + i, call.outputs[i]);
  const Ints order = detail::memory_order(leader.strides());
  launch(queue, chain, arithmetic, merged_axes(leader.shape(), strides, order), data, wide);
}

// Each generated one reads a tensor, a single value and a number.
void add_variants(std::vector<Variant>& variants) {
  for (const DType arithmetic : {float32, float64})
    variants.push_back(shared_variant(arithmetic, true, arithmetic == float64, arithmetic == float32));
  for (const DType dtype : {bool_, int32, float16, float32, float64}) {
    Chain chain = chain_of(3, {{.op = 1, .operands = {0, 1, 2}, .output = 0, .dtype = dtype}, {.output = 1}});
    chain.dtypes[0] = chain.dtypes[1] = static_cast<std::uint8_t>(dtype);
    chain.axes[0].strides[0] = 1;
    const DType arithmetic = dtype == float64 ? float64 : float32;
    variants.push_back(generated_variant(chain, arithmetic, true, dtype == int32));
    if (dtype >= float32) variants.push_back(generated_variant(chain, arithmetic, false, dtype == float64));
  }
}

}  // namespace

Family fused_family() {
  return {[](DeviceType type) { set_kernel("fused", type, {.run = fused}); }, add_variants};
}

}  // namespace reel::gpu
