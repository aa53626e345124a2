// Pointwise ops, copies and fills. Large tensors get a kernel made for their op and dtypes. For small ones the launch
// costs more than the work, so they share one kernel for each type of arithmetic, and a program compiles far fewer.
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>
#include <reel/core/internal/half.h>
#include <reel/gpu/kernels/formulas.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace reel::gpu {
namespace {

struct Operand {
  int kind = kNumber;
  Buffer data = {};
  Strides strides = {};  // one for each axis of the output
  Number number = {};

  std::int64_t width() const { return kind >= kBits16 ? 2 : static_cast<std::int64_t>(size_of(DType(kind))); }
};

// The twin of the kernel's Operand.
struct PackedOperand {
  Walk walk;
  Number number;
  std::int64_t kind = 0;
};

struct Work {
  int formula = 0;
  DType arithmetic = int64;
  Shape shape;
  std::array<Operand, 4> operands = {};  // the output, then x, y and z
  const char* own_formula = nullptr;     // a user's, which is compiled apart from the others
};

// The formulas, numbered: three of this file's own, then the ops'.
constexpr int kIdentity = 0;
constexpr int kBias = 1;
constexpr int kBiasAndRelu = 2;

struct Formulas {
  std::vector<Formula> all = {{"x", "x"}, {"x + y", "(u64)x + y"}, {"larger(x + y, 0)"}};
  std::vector<std::string> ops = {"", "", ""};
  std::string common_real;
  std::string any_real;
  std::string any_integer;

  Formulas() {
    for (const Op* op : all_ops()) {
      if (op->formula.real == nullptr) continue;
      all.push_back(op->formula);
      ops.push_back(op->name);
    }
    for (std::size_t i = 0; i < all.size(); ++i) {
      const std::string choice = message("op == ", i, " ? (Value)(", all[i].real, ") : ");
      any_real += choice;
      if (!is_rare(ops[i])) common_real += choice;
      if (all[i].integer != nullptr) any_integer += message("op == ", i, " ? (Value)(", all[i].integer, ") : ");
    }
    for (std::string* choices : {&common_real, &any_real, &any_integer}) *choices += "0";
  }
};

const Formulas& formulas() {
  static const auto* const instance = new Formulas;
  return *instance;
}

Variant shared_variant(const Work& work, bool has_float64, bool wide) {
  Variant variant = any_dtype_variant("pointwise", work.arithmetic, has_float64).wide(wide);
  if (work.own_formula != nullptr) return variant.define("FORMULA", work.own_formula);
  if (work.arithmetic == int64) return variant.define("FORMULA", formulas().any_integer);
  return variant.define("FORMULA",
                        is_rare(formulas().ops[work.formula]) ? formulas().any_real : formulas().common_real);
}

// With no lanes, it takes any strides.
Variant specialised_variant(const Work& work, std::int64_t lanes, bool wide) {
  const auto is_float64 = [](const Operand& operand) { return operand.kind == static_cast<int>(float64); };
  Variant variant = any_dtype_variant("pointwise", work.arithmetic, std::ranges::any_of(work.operands, is_float64));
  const Formula formula = work.own_formula != nullptr ? Formula{work.own_formula} : formulas().all[work.formula];
  variant.define("FORMULA", work.arithmetic == int64 ? formula.integer : formula.real).wide(wide);
  const Operand* operand = work.operands.data();
  for (const char* name : {"OUT", "X", "Y", "Z"}) variant.define(name, (operand++)->kind);
  if (lanes != 0) variant.define("LANES", lanes);
  return variant;
}

std::int64_t lanes_of(const Work& work) {
  std::int64_t widest = 1;
  for (const Operand& operand : work.operands) {
    if (operand.kind != kNumber) widest = std::max(widest, operand.width());
  }
  return kVectorBytes / widest;
}

void launch(Queue& queue, const Work& work, const Ints& order) {
  const std::int64_t count = numel(work.shape);
  const std::int64_t lanes = lanes_of(work);
  std::array<PackedOperand, 4> packed;
  bool wide = false;
  bool flat = true;
  for (std::size_t i = 0; i < packed.size(); ++i) {
    const Operand& operand = work.operands[i];
    packed[i].kind = operand.kind;
    packed[i].number = operand.number;
    if (operand.kind == kNumber) continue;
    const Walk& walk = packed[i].walk = walk_of(work.shape, operand.strides, order);
    wide |= needs_wide_offsets(work.shape, operand.strides);
    flat &= walk.rank == 1 && walk.axes[0].stride == 1 && operand.data.offset % (lanes * operand.width()) == 0;
  }
  const auto& [out, x, y, z] = work.operands;
  const bool small = !is_worth_specialising(queue, count);
  if (flat && !small) {
    queue.launch(specialised_variant(work, lanes, wide), "pointwise", queue.grid_for(count / lanes),
                 {out.data, x.data, y.data, z.data, x.number, y.number, z.number, count});
    return;
  }
  queue.launch(small ? shared_variant(work, queue.limits().has_float64, wide) : specialised_variant(work, 0, wide),
               "pointwise", queue.grid_for(count),
               {out.data, x.data, y.data, z.data, packed[0], packed[1], packed[2], packed[3], count, work.formula});
}

// The output's order in memory sets the order of the walk. Axes that a walk has no room for are looped over here.
void run(Queue& queue, Work work) {  // NOLINT(misc-no-recursion): as deep as the rank
  if (numel(work.shape) == 0) return;
  const Ints order = detail::memory_order(work.operands[0].strides);
  const auto fits = [&](const Operand& it) { return it.kind == kNumber || fits_walk(work.shape, it.strides, order); };
  if (std::ranges::all_of(work.operands, fits)) {
    launch(queue, work, order);
    return;
  }
  const std::int64_t axis = *std::ranges::find_if(order, [&](std::int64_t i) { return work.shape[i] != 1; });
  for (std::int64_t left = std::exchange(work.shape[axis], 1); left > 0; --left) {
    run(queue, work);
    for (Operand& operand : work.operands) {
      if (operand.kind != kNumber) operand.data = operand.data + operand.strides[axis] * operand.width();
    }
  }
}

Operand operand_of(const Queue& queue, const View& view, const Shape& shape) {
  queue.expect_supported(view.dtype);
  return {static_cast<int>(view.dtype), view.data, broadcast_strides(view, shape)};
}

Work work_on(const Queue& queue, const View& out, int formula, DType arithmetic) {
  queue.expect_supported(arithmetic);
  return {formula, arithmetic, out.shape, {operand_of(queue, out, out.shape)}};
}

void fill(Queue& queue, const View& to, Number number) {
  Work work = work_on(queue, to, kIdentity, compute_type(to.dtype));
  work.operands[1].number = number;
  run(queue, work);
}

void run_copy(const KernelCall& call) {
  const Tensor& source = call.input(0);
  const View out = view_of(call.outputs[0]);
  if (source.device().is_cpu()) {
    fill(queue_of(call), out, number_of(source, out.dtype));
  } else {
    copy(queue_of(call), out, view_of(source));
  }
}

void run_on_inputs(Queue& queue, Work work, const Call& call) {
  for (int i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.input(i);
    work.operands.at(i + 1) = input.device().is_cpu() ? Operand{.number = number_of(input, work.arithmetic)}
                                                      : operand_of(queue, view_of(input), work.shape);
  }
  run(queue, work);
}

void run_formula(const KernelCall& call) {
  Queue& queue = queue_of(call);
  const auto* formula = static_cast<const Formula*>(call.op.kernels[static_cast<int>(queue.device().type())].context);
  DType arithmetic = compute_type(detail::result_type(call.inputs));
  if (arithmetic == int64 && formula->integer == nullptr) arithmetic = float32;
  const auto number = static_cast<int>(formula - formulas().all.data());
  run_on_inputs(queue, work_on(queue, view_of(call.outputs[0]), number, arithmetic), call);
}

void add_kernels(DeviceType type) {
  for (const char* op : {"copy", "full", "full_like"}) set_kernel(op, type, {.run = run_copy});
  const Formulas& known = formulas();
  for (std::size_t i = 0; i < known.all.size(); ++i) {
    if (!known.ops[i].empty()) set_kernel(known.ops[i], type, {.run = run_formula, .context = &known.all[i]});
  }
}

// The shared kernels hold every formula.
void add_variants(std::vector<Variant>& variants) {
  const auto rare = static_cast<int>(std::ranges::find_if(formulas().ops, is_rare) - formulas().ops.begin());
  for (const DType arithmetic : {int64, float32, float64}) {
    for (const bool wide : {false, true})
      variants.push_back(shared_variant({wide ? kIdentity : rare, arithmetic, {}}, !wide, wide));
  }
  for (int kind = 0; kind <= kBits16; ++kind) {
    const DType arithmetic = kind == kBits16 ? int64 : compute_type(DType(kind));
    const Work work{kBias, arithmetic, {}, {Operand{kind}, Operand{kind}}};
    variants.push_back(specialised_variant(work, lanes_of(work), kind % 2 == 0));
    if (arithmetic == float32) variants.push_back(specialised_variant(work, 0, kind % 2 == 0));
  }
}

}  // namespace

bool is_rare(std::string_view op) {
  constexpr std::string_view kRare[] = {"acos", "acosh", "asin", "asinh",     "atan", "atan2", "atanh",       "cosh",
                                        "fmod", "log10", "log2", "remainder", "sinh", "tan",   "floor_divide"};
  return std::ranges::find(kRare, op) != std::end(kRare);
}

Number number_of(const Tensor& x, DType dtype) {
  const void* at = static_cast<const char*>(x.impl().storage->handle) + buffer_of(x).offset;
  const auto from_integer = [&](std::int64_t value) -> Number {
    if (dtype == float64) return number_as(dtype, static_cast<double>(value));
    return is_floating(dtype) ? number_as(dtype, static_cast<float>(value)) : Number{value};
  };
  switch (x.dtype()) {
    case bool_: return from_integer(*static_cast<const std::uint8_t*>(at) != 0 ? 1 : 0);
    case uint8: return from_integer(*static_cast<const std::uint8_t*>(at));
    case int8: return from_integer(*static_cast<const std::int8_t*>(at));
    case int32: return from_integer(*static_cast<const std::int32_t*>(at));
    case int64: return from_integer(*static_cast<const std::int64_t*>(at));
    case float16: return number_as(dtype, static_cast<float>(*static_cast<const detail::Float16*>(at)));
    case bfloat16: return number_as(dtype, static_cast<float>(*static_cast<const detail::BFloat16*>(at)));
    case float32: return number_as(dtype, *static_cast<const float*>(at));
    default: return number_as(dtype, *static_cast<const double*>(at));
  }
}

void copy(Queue& queue, const View& to, const View& from) {
  Work work = work_on(queue, to, kIdentity, compute_type(from.dtype));
  work.operands[1] = operand_of(queue, from, to.shape);
  if (to.dtype == from.dtype) {  // moved as integers, which keeps every bit
    constexpr std::array kByWidth = {static_cast<int>(uint8), kBits16, static_cast<int>(int32),
                                     static_cast<int>(int64)};
    work.operands[0].kind = work.operands[1].kind = kByWidth.at(std::countr_zero(size_of(to.dtype)));
    work.arithmetic = int64;
  }
  run(queue, work);
}

void run_own_formula(const KernelCall& call, const char* formula) {
  Queue& queue = queue_of(call);
  const DType arithmetic = detail::result_type(call.inputs) == float64 ? float64 : float32;
  Work work = work_on(queue, view_of(call.outputs[0]), kIdentity, arithmetic);
  work.own_formula = formula;
  run_on_inputs(queue, work, call);
}

void fill_with_zeros(Queue& queue, const View& to) { fill(queue, to, {}); }

void add_bias(Queue& queue, const View& y, const View& bias, bool relu) {
  if (bias.data.handle == nullptr && !relu) return;
  Work work = work_on(queue, y, relu ? kBiasAndRelu : kBias, compute_type(y.dtype));
  work.operands[1] = work.operands[0];
  if (bias.data.handle != nullptr) work.operands[2] = operand_of(queue, bias, y.shape);
  run(queue, work);
}

Family pointwise_family() { return {add_kernels, add_variants}; }

}  // namespace reel::gpu
