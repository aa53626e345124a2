// A scan is seen as [outer, length, inner], running along the middle. As in PyTorch, floats run in double.
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"  // it leaves some types' `omp simd` loops scalar
#endif

namespace reel::cpu {
namespace {

enum class Scan : std::uint8_t { sum, product, linear, max, min };

// Unsigned integers wrap around.
template <Scan Kind, class T>
using Running = std::conditional_t<std::is_floating_point_v<T>, double,
                                   std::conditional_t<Kind == Scan::max || Kind == Scan::min, T, std::uint64_t>>;

template <Scan Kind, class T>
T step(T so_far, T factor, T x) {
  if constexpr (Kind == Scan::sum) return so_far + x;
  if constexpr (Kind == Scan::product) return so_far * x;
  if constexpr (Kind == Scan::linear) return so_far * factor + x;
  return (Kind == Scan::max ? so_far > x : so_far < x) || std::isnan(so_far) ? so_far : x;
}

// Up to kChunk neighbouring columns, or exactly so many if `Width` is less, which keeps their values in registers.
template <Scan Kind, std::int64_t Width, class T>
inline void scan_strip(T* out, const T* factors, const T* x, std::int64_t length, std::int64_t inner,
                       std::int64_t columns) {
  Running<Kind, T> running[Width];
  if (Width < kChunk) columns = Width;
  for (std::int64_t i = 0; i < columns; ++i) running[i] = out[i] = x[i];
  for (std::int64_t at = inner; at < length * inner; at += inner) {
    const auto advance = [&](std::int64_t i) {
      running[i] = step<Kind, Running<Kind, T>>(running[i], factors[at + i], x[at + i]);
      out[at + i] = static_cast<T>(running[i]);
    };
    if constexpr (Width < kChunk) {
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < Width; ++i) advance(i);
    } else {
#pragma omp simd
      for (std::int64_t i = 0; i < columns; ++i) advance(i);
    }
  }
}

template <Scan Kind, class T, std::int64_t... Less>
constexpr auto narrow_scans(std::integer_sequence<std::int64_t, Less...> /*widths*/) {
  return std::array{scan_strip<Kind, Less + 1, T>...};
}

template <Scan Kind, class T>
void scan_as(const KernelCall& call) {
  const Tensor& x = call.input(call.inputs.size() - 1);
  const std::int64_t axis = call.attrs[0].integer();
  const std::int64_t length = x.size(axis);
  std::int64_t inner = 1;
  for (std::int64_t i = axis + 1; i < x.ndim(); ++i) inner *= x.size(i);
  T* const out = data_of<T>(call.outputs[0]);
  const T* const factors = data_of<T>(call.input(0));
  const T* const terms = data_of<T>(x);
  static constexpr auto kNarrow = narrow_scans<Kind, T>(std::make_integer_sequence<std::int64_t, 8>());
  const auto scan_columns = inner <= std::ssize(kNarrow) ? kNarrow[inner - 1] : scan_strip<Kind, kChunk, T>;
  const std::int64_t strips = std::max<std::int64_t>(ceil_div(inner, kChunk), inner >= 128 ? 2 : 1);
  const std::int64_t width = ceil_div(inner, strips);
  parallel_for(x.numel() / (length * inner) * strips, grain_for(2 * length * width),
               [&](std::int64_t begin, std::int64_t end) {
                 if (inner == 1) {
                   for (std::int64_t at = begin * length; at < end * length; at += length)
                     scan_strip<Kind, 1>(out + at, factors + at, terms + at, length, 1, 1);
                   return;
                 }
                 for (std::int64_t i = begin; i < end; ++i) {
                   const std::int64_t column = i % strips * width;
                   const std::int64_t at = i / strips * length * inner + column;
                   scan_columns(out + at, factors + at, terms + at, length, inner, std::min(width, inner - column));
                 }
               });
}

template <Scan Kind>
void scan(const KernelCall& call) {
  if (call.input(0).dtype() == int64) return scan_as<Kind, std::int64_t>(call);
  by_precision<scan_as<Kind, float>, scan_as<Kind, double>>(call);
}

}  // namespace

void register_scans() {
  const auto add = [](const char* op, KernelFunction run) {
    add_kernel(op, {.run = run, .layouts = {Layout::contiguous, Layout::contiguous}});
  };
  add("cumsum", scan<Scan::sum>);
  add("cumprod", scan<Scan::product>);
  add("linear_scan", scan<Scan::linear>);
  add("running_max", scan<Scan::max>);
  add("running_min", scan<Scan::min>);
}

}  // namespace reel::cpu
