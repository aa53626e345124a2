// One driver runs every pointwise op: it hands flat arrays of one type to the op's loop.
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>
#include <reel/core/internal/pointwise.h>
#include <reel/cpu/kernels/kernels.h>
#include <reel/cpu/kernels/pointwise_runs.h>
#include <reel/cpu/simd/arrays.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

namespace reel::cpu {

struct OtherLoops {
  std::vector<simd::TypedLoop> typed;
  const simd::ConstantLoops* with_constant = nullptr;
  bool has_condition = false;
};

namespace {

using namespace pointwise;

constexpr std::int64_t kLeastGrain = kGrain / 32;
static_assert(detail::kLongestFlatLoop < 2 * kLeastGrain);
static_assert(std::is_same_v<simd::Loop, detail::FlatLoop> && offsetof(Loops, float32) == 0);

// Integer ops that have no loop in their own dtype get a plain one on int64. They wrap around, as unsigned arithmetic
// does.
using Word = std::uint64_t;
using Integer = std::int64_t;

template <auto Function, int Inputs>
void integer_loop(void* out, const void* const* in, Integer count) {
  const auto at = [&](int input, Integer i) { return static_cast<const Integer*>(in[std::min(input, Inputs - 1)])[i]; };
  for (Integer i = 0; i < count; ++i)
    static_cast<Integer*>(out)[i] = static_cast<Integer>(Function(at(0, i), at(1, i), at(2, i)));
}

Word integer_power(Integer base, Integer exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;  // a fraction
  Word result = 1;
  for (Word square = base, bits = exponent; bits != 0; bits >>= 1, square *= square)
    result *= (bits & 1) != 0 ? square : 1;
  return result;
}

// An integer remainder by -1 can overflow, and one by 0 would end the process.
Integer truncated_remainder(Integer a, Integer b) { return b == 0 || b == -1 ? 0 : a % b; }

bool signs_differ(Integer rest, Integer b) { return rest != 0 && (rest < 0) != (b < 0); }

Integer floored_remainder(Integer a, Integer b) {
  const Integer rest = truncated_remainder(a, b);
  return signs_differ(rest, b) ? rest + b : rest;
}

Integer floored_quotient(Integer a, Integer b) {
  if (b == 0 || b == -1) return static_cast<Integer>(Word(a) * b);
  return a / b - (signs_differ(a % b, b) ? 1 : 0);
}

// The C library's is exact at powers of ten.
template <class T>
void log10_loop(void* out, const void* const* in, Integer count) {
  for (Integer i = 0; i < count; ++i) static_cast<T*>(out)[i] = std::log10(static_cast<const T*>(in[0])[i]);
}

#define REEL_INTEGER(op, inputs, formula) \
  {op, integer_loop<[](Integer x, [[maybe_unused]] Integer y, [[maybe_unused]] Integer z) { return formula; }, inputs>}

std::map<std::string, simd::Loop> integer_loops() {
  return {
      REEL_INTEGER("add", 2, Word(x) + Word(y)),
      REEL_INTEGER("sub", 2, Word(x) - Word(y)),
      REEL_INTEGER("mul", 2, Word(x) * Word(y)),
      REEL_INTEGER("pow", 2, integer_power(x, y)),
      REEL_INTEGER("floor_divide", 2, floored_quotient(x, y)),
      REEL_INTEGER("remainder", 2, floored_remainder(x, y)),
      REEL_INTEGER("fmod", 2, truncated_remainder(x, y)),
      REEL_INTEGER("floor", 1, x),
      REEL_INTEGER("ceil", 1, x),
      REEL_INTEGER("round", 1, x),
      REEL_INTEGER("trunc", 1, x),
      REEL_INTEGER("maximum", 2, std::max(x, y)),
      REEL_INTEGER("minimum", 2, std::min(x, y)),
      REEL_INTEGER("neg", 1, -Word(x)),
      REEL_INTEGER("abs", 1, x < 0 ? -Word(x) : Word(x)),
      REEL_INTEGER("sign", 1, std::clamp<Integer>(x, -1, 1)),
      REEL_INTEGER("relu", 1, std::max<Integer>(x, 0)),
      REEL_INTEGER("equal", 2, x == y),
      REEL_INTEGER("not_equal", 2, x != y),
      REEL_INTEGER("less", 2, x < y),
      REEL_INTEGER("less_equal", 2, x <= y),
      REEL_INTEGER("logical_and", 2, x != 0 && y != 0),
      REEL_INTEGER("logical_or", 2, x != 0 || y != 0),
      REEL_INTEGER("where", 3, x != 0 ? y : z),
  };
}

// Slow ops repay another thread on fewer elements than a sum does.
void set_grains(std::string_view op, Loops& loops) {
  const auto is_among = [op](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, op) != names.end();
  };
  const bool is_erf = is_among({"erf", "gelu", "gelu_backward"});
  if (is_erf || is_among({"exp", "expm1", "log", "log1p", "log2", "sigmoid", "softplus", "silu", "elu"}) ||
      is_among({"sin", "cos", "tan", "asin", "acos", "atan", "atan2"}) ||
      is_among({"sinh", "cosh", "tanh", "asinh", "acosh", "atanh"}) ||
      is_among({"binary_cross_entropy", "binary_cross_entropy_with_logits"})) {
    loops.float32_grain = kGrain / 4;
    loops.float64_grain = kGrain / 16;
  }
  if (is_among({"fmod", "remainder", "floor_divide"})) {
    loops.float32_grain = loops.float64_grain = kGrain / 4;
    loops.int64_grain = kGrain / 16;
  }
  // These call the C library for each element.
  if (is_erf) loops.float64_grain = kLeastGrain;
  if (is_among({"pow", "log10"})) loops.float32_grain = loops.float64_grain = loops.int64_grain = kLeastGrain;
  if (op == "pow") loops.float32_grain = kGrain / 16;
}

Choice choose(const KernelCall& call) {
  const Loops& loops = loops_of(call.op);
  const OtherLoops none;
  const OtherLoops& others = loops.others != nullptr ? *loops.others : none;
  for (const simd::TypedLoop& typed : others.typed) {
    if (typed.out != call.outputs[0].dtype()) continue;
    const auto fits = [&](TensorRef x) { return x->dtype() == typed.in || (typed.wraps && !is_floating(x->dtype())); };
    if (std::all_of(call.inputs.begin() + (others.has_condition ? 1 : 0), call.inputs.end(), fits))
      return {typed.loop, {typed.out, others.has_condition ? bool_ : typed.in, typed.in, typed.in}};
  }
  DType dtype = compute_type(detail::result_type(call.inputs));
  if (dtype == int64 && loops.int64 == nullptr) dtype = float32;
  Choice choice{dtype == float64 ? loops.float64 : loops.float32,
                {dtype, dtype, dtype, dtype},
                dtype == float64 ? loops.float64_grain : loops.float32_grain};
  if (dtype == int64) {
    choice.loop = loops.int64;
    choice.grain = loops.int64_grain;
  } else if (others.with_constant != nullptr) {
    choice.with_constant = dtype == float64 ? others.with_constant->float64 : others.with_constant->float32;
  }
  return choice;
}

// Gathers short runs, a whole number of them to a chunk, so that a broadcast row is laid out only once.
void run_in_chunks(const KernelCall& call, const Choice& choice, const Ints& order, std::int64_t run) {
  const Tensor& out = call.outputs[0];
  const std::int64_t chunk = kChunk / run * run;
  const Elements results(out, out.shape(), order);
  std::optional<Elements> inputs[kMostInputs];
  bool repeats[kMostInputs] = {};
  for (int i = 0; i < call.inputs.size(); ++i)
    repeats[i] = inputs[i].emplace(call.input(i), out.shape(), order).repeats_after(chunk);

  parallel_for(out.numel(), choice.grain, [&](std::int64_t begin, std::int64_t end) {
    Buffer buffers[kMostInputs];
    Buffer spare;
    const void* in[kMostInputs] = {};
    for (std::int64_t first = begin; first < end; first += chunk) {
      const std::int64_t count = std::min(chunk, end - first);
      for (int i = 0; i < kMostInputs; ++i) {
        if (inputs[i] && (first == begin || !repeats[i]))
          in[i] = inputs[i]->read(first, count, choice.dtypes[i + 1], buffers[i]);
      }
      void* direct = results.direct(first, count, choice.dtypes[0]);
      choice.loop(direct != nullptr ? direct : spare.bytes, in, count);
      if (direct == nullptr) results.copy_from(spare.bytes, choice.dtypes[0], first, count);
    }
  });
}

// For any strides and dtypes. The output's order in memory sets the order of the walk.
[[gnu::noinline]] void run_strided(const KernelCall& call) {
  const Tensor& out = call.outputs[0];
  const Choice choice = choose(call);
  const Ints order = detail::memory_order(out.impl());
  const Walk<kOperands> walk(out.shape(), order, [&](std::int64_t axis) {
    Walk<kOperands>::Steps strides = {out.strides().begin()[axis]};
    for (int i = 0; i < call.inputs.size(); ++i) strides[i + 1] = broadcast_stride(call.input(i), out.ndim(), axis);
    return strides;
  });
  const std::int64_t long_run = out.impl().dense ? 96 : 24;  // chunks of an output with gaps are copied twice
  if (walk.rank > 1 && walk.sizes[0] < long_run) return run_in_chunks(call, choice, order, walk.sizes[0]);
  run_long_runs(call, choice, walk);
}

// The inputs are contiguous, with the two parts of each number along the last axis.
template <class T>
void complex_mul(const KernelCall& call) {
  using Steps = Walk<3>::Steps;
  const Tensor& out = call.outputs[0];
  const Walk<3> walk(out.shape(), axis_range(0, out.ndim()), [&](std::int64_t axis) {
    return Steps{out.strides()[axis], broadcast_stride(call.input(0), out.ndim(), axis),
                 broadcast_stride(call.input(1), out.ndim(), axis)};
  });
  const simd::Loop loop = sizeof(T) == 4 ? simd::arrays().complex_mul.float32 : simd::arrays().complex_mul.float64;
  T* const result = data_of<T>(out);
  const T* const a = data_of<T>(call.input(0));
  const T* const b = data_of<T>(call.input(1));
  parallel_for(out.numel() / 2, kGrain / 2, [&](std::int64_t begin, std::int64_t end) {
    walk.for_each_run(2 * begin, 2 * (end - begin), [&](const Steps& at, std::int64_t length) {
      const void* const in[] = {a + at[1], b + at[2]};
      loop(result + at[0], in, length);
    });
  });
}

template <class T>
bool run_flat(const KernelCall& call, simd::Loop loop, std::int64_t grain) {
  const detail::TensorImpl& out = call.outputs[0].impl();
  const void* in[kMostInputs] = {};
  for (int i = 0; i < call.inputs.size(); ++i) {
    const detail::TensorImpl& input = call.input(i).impl();
    if (input.dtype != out.dtype || !runs_in_step(input, out)) return false;
    in[i] = data_of<T>(call.input(i));
  }
  T* const result = data_of<T>(call.outputs[0]);
  if (out.numel < 2 * grain) {
    loop(result, in, out.numel);
    return true;
  }
  if (is_streamed(call.outputs[0])) return false;
  parallel_for(out.numel, grain, [&](std::int64_t begin, std::int64_t end) {
    const void* part[kMostInputs] = {};
    for (int i = 0; i < call.inputs.size(); ++i) part[i] = static_cast<const T*>(in[i]) + begin;
    loop(result + begin, part, end - begin);
  });
  return true;
}

// As for `x * 2`, or the gradient of a mean. With few elements, planning a walk would take longer than the loop.
bool run_with_single_value(const KernelCall& call, const Loops& loops) {
  const detail::TensorImpl& out = call.outputs[0].impl();
  if (loops.others == nullptr || loops.others->with_constant == nullptr || call.inputs.size() != 2 ||
      out.numel >= 2 * loops.float32_grain)
    return false;
  const int single = call.input(0).impl().numel == 1 ? 0 : 1;
  const detail::TensorImpl& value = call.input(single).impl();
  const detail::TensorImpl& other = call.input(1 - single).impl();
  if (value.dtype != float32 || other.dtype != float32 || value.numel != 1 || !runs_in_step(other, out)) return false;
  const void* const in[] = {data_of<float>(call.input(0)), data_of<float>(call.input(1))};
  loops.others->with_constant->float32[single](data_of<float>(call.outputs[0]), in, out.numel);
  return true;
}

[[gnu::noinline]] void run_in_general(const KernelCall& call) {
  const Loops& loops = loops_of(call.op);
  const DType dtype = call.outputs[0].dtype();
  if (dtype == float32 && run_flat<float>(call, loops.float32, loops.float32_grain)) return;
  if (dtype == float32 && run_with_single_value(call, loops)) return;
  if (dtype == float64 && run_flat<double>(call, loops.float64, loops.float64_grain)) return;
  run_strided(call);
}

}  // namespace

void run_pointwise(const KernelCall& call) {
  // With few elements, this function's own cost counts, so the usual case comes first and by itself.
  const detail::TensorImpl& out = call.outputs[0].impl();
  const void* in[kMostInputs];
  bool is_plain = out.dtype == float32 && out.contiguous && out.numel < 2 * kLeastGrain;
  for (int i = 0; is_plain && i < call.inputs.size(); ++i) {
    const detail::TensorImpl& input = call.input(i).impl();
    is_plain = input.dtype == float32 && input.contiguous && input.numel == out.numel;
    in[i] = data_of<float>(call.input(i));
  }
  if (is_plain) {
    loops_of(call.op).float32(data_of<float>(call.outputs[0]), in, out.numel);
  } else {
    run_in_general(call);
  }
}

void register_pointwise() {
  detail::kernel_with_flat_loop = run_pointwise;
  std::map<std::string, simd::Loop> integers = integer_loops();
  std::vector<simd::PointwiseLoops> floating = simd::loaded->pointwise;
  floating.push_back({"log10", log10_loop<float>, log10_loop<double>});
  for (const auto& [name, for_float32, for_float64] : floating) {
    const std::string_view op = name;
    auto* others = new OtherLoops{{}, nullptr, op == "where"};
    for (const simd::TypedLoop& typed : simd::arrays().typed) {
      if (typed.op == op) others->typed.push_back(typed);
    }
    for (const simd::ConstantLoops& constant : simd::arrays().with_constant) {
      if (constant.op == op) others->with_constant = &constant;
    }
    auto* loops = new Loops{for_float32, for_float64, integers[name], others};
    set_grains(op, *loops);
    add_kernel(name, {.run = run_pointwise, .context = loops});
  }
  add_kernel("complex_mul", {.run = by_precision<complex_mul<float>, complex_mul<double>>,
                             .layouts = {Layout::contiguous, Layout::contiguous}});
}

}  // namespace reel::cpu
