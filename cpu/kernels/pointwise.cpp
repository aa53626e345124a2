// One driver runs every pointwise op: it hands flat arrays of one type to the op's loop.
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

namespace reel::cpu {
namespace {

constexpr int kMostInputs = 3;

// Integers are rare in hot code, and so get plain loops. They wrap around, as unsigned arithmetic does.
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
double truncated_remainder(double a, double b) { return std::fmod(a, b); }

// The C library divides bit by bit. In double, a small quotient's whole part and its product with b are exact.
float truncated_remainder(float a, float b) {
  const double quotient = double{a} / b;
  if (!(std::abs(quotient) < 0x1p24) || std::isinf(b)) return std::fmod(a, b);
  return std::copysign(static_cast<float>(a - static_cast<double>(static_cast<Integer>(quotient)) * b), a);
}

template <class T>
bool signs_differ(T rest, T b) {
  return rest != 0 && (rest < 0) != (b < 0);
}

template <class T>
T floored_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return signs_differ(rest, b) ? rest + b : rest;
}

// Rounding down a / b would miss where that has been rounded up to a whole number.
template <class T>
T floored_quotient(T a, T b) {
  const T rest = truncated_remainder(a, b);
  const T below = signs_differ(rest, b) ? 1 : 0;
  if constexpr (std::is_integral_v<T>) {
    return b == 0 || b == -1 ? static_cast<T>(Word(a) * b) : a / b - below;
  } else {
    if (b == 0) return a / b;
    const T quotient = std::nearbyint((a - rest) / b) - below;
    return quotient == 0 ? std::copysign(T{0}, a / b) : quotient;
  }
}

template <class T, auto Function, int Inputs>
void library_loop(void* out, const void* const* in, Integer count) {
  for (Integer i = 0; i < count; ++i)
    static_cast<T*>(out)[i] = Function(static_cast<const T*>(in[0])[i], static_cast<const T*>(in[Inputs - 1])[i]);
}

template <auto Function, int Inputs>
simd::PointwiseLoops library_loops(const char* op) {
  return {op, library_loop<float, Function, Inputs>, library_loop<double, Function, Inputs>};
}

#define REEL_LIBRARY(op, inputs, formula) \
  library_loops<[](auto x, [[maybe_unused]] auto y) { return formula; }, inputs>(op)

// Those that have no SIMD loop rest on the C library. Highway's log2 and log10 are not exact at powers of the base.
std::vector<simd::PointwiseLoops> floating_loops() {
  std::vector<simd::PointwiseLoops> loops = {
      REEL_LIBRARY("log2", 1, std::log2(x)),
      REEL_LIBRARY("log10", 1, std::log10(x)),
      REEL_LIBRARY("atan2", 2, std::atan2(x, y)),
      REEL_LIBRARY("floor_divide", 2, floored_quotient(x, y)),
      REEL_LIBRARY("remainder", 2, floored_remainder(x, y)),
      REEL_LIBRARY("fmod", 2, truncated_remainder(x, y)),
  };
  loops.insert(loops.end(), simd::loaded->pointwise.begin(), simd::loaded->pointwise.end());
  return loops;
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

// For any strides and dtypes. The output's order in memory sets the order of the walk.
[[gnu::noinline]] void run_in_chunks(const KernelCall& call, const Loops& loops) {
  const Tensor& out = call.outputs[0];
  DType dtype = compute_type(detail::result_type(call.inputs));
  if (dtype == int64 && loops.int64 == nullptr) dtype = float32;
  simd::Loop loop = dtype == float64 ? loops.float64 : loops.float32;
  if (dtype == int64) loop = loops.int64;

  const Ints order = detail::memory_order(out.impl());
  const Elements results(out, out.shape(), order);
  std::optional<Elements> inputs[kMostInputs];
  for (int i = 0; i < call.inputs.size(); ++i) inputs[i].emplace(call.input(i), out.shape(), order);

  parallel_for(out.numel(), kGrain, [&](std::int64_t begin, std::int64_t end) {
    Buffer buffers[kMostInputs];
    Buffer spare;
    const void* in[kMostInputs] = {};
    for (std::int64_t first = begin; first < end; first += kChunk) {
      const std::int64_t count = std::min(kChunk, end - first);
      for (int i = 0; i < kMostInputs; ++i) {
        const std::optional<Elements>& input = inputs[i];
        if (input && (first == begin || !input->is_constant())) in[i] = input->read(first, count, dtype, buffers[i]);
      }
      void* direct = results.direct(first, count, dtype);
      loop(direct != nullptr ? direct : spare.bytes, in, count);
      if (direct == nullptr) results.copy_from(spare.bytes, dtype, first, count);
    }
  });
}

template <class T>
bool run_flat(const KernelCall& call, simd::Loop loop) {
  const detail::TensorImpl& out = call.outputs[0].impl();
  const void* in[kMostInputs] = {};
  for (int i = 0; i < call.inputs.size(); ++i) {
    const detail::TensorImpl& input = call.input(i).impl();
    if (input.dtype != out.dtype || !runs_in_step(input, out)) return false;
    in[i] = data_of<T>(call.input(i));
  }
  T* const result = data_of<T>(call.outputs[0]);
  if (out.numel < 2 * kGrain) {
    loop(result, in, out.numel);
    return true;
  }
  parallel_for(out.numel, kGrain, [&](std::int64_t begin, std::int64_t end) {
    const void* part[kMostInputs] = {};
    for (int i = 0; i < call.inputs.size(); ++i) part[i] = static_cast<const T*>(in[i]) + begin;
    loop(result + begin, part, end - begin);
  });
  return true;
}

[[gnu::noinline]] void run_in_general(const KernelCall& call) {
  const Loops& loops = loops_of(call.op);
  const DType dtype = call.outputs[0].dtype();
  if (dtype == float32 && run_flat<float>(call, loops.float32)) return;
  if (dtype == float64 && run_flat<double>(call, loops.float64)) return;
  run_in_chunks(call, loops);
}

}  // namespace

void run_pointwise(const KernelCall& call) {
  // With few elements, this function's own cost counts, so the usual case comes first and by itself.
  const detail::TensorImpl& out = call.outputs[0].impl();
  const void* in[kMostInputs];
  bool is_plain = out.dtype == float32 && out.contiguous && out.numel < kGrain;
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
  std::map<std::string, simd::Loop> integers = integer_loops();
  for (const auto& [op, for_float32, for_float64] : floating_loops()) {
    add_kernel(op, {.run = run_pointwise, .context = new Loops{for_float32, for_float64, integers[op]}});
  }
}

}  // namespace reel::cpu
