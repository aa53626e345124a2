// Where the maxima and minima lie.
#include <reel/cpu/kernels/kernels.h>
#include <reel/cpu/kernels/reduction.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace reel::cpu {
namespace {

using namespace reduction;

// The position of the first extreme in a range, or of the first NaN.
template <Fold Kind, class T>
std::int64_t locate_in(const Elements& input, std::int64_t start, std::int64_t length) {
  Buffer buffer;
  T best = 0;
  std::int64_t position = -1;
  for (std::int64_t first = 0; first < length; first += kChunk) {
    const std::int64_t count = std::min(kChunk, length - first);
    const T* x = input.read<T>(start + first, count, buffer);
    const T extreme = folds<T>().fold(Kind, x, count);
    if (std::isnan(extreme)) return first + (std::find_if(x, x + count, [](T value) { return std::isnan(value); }) - x);
    if (position < 0 || (Kind == Fold::max ? extreme > best : extreme < best)) {
      best = extreme;
      position = first + (std::find(x, x + count, extreme) - x);
    }
  }
  return position;
}

// The same for up to kChunk neighbouring columns, in the order of memory. Only the winning block is searched.
template <Fold Kind, class T>
void locate_in_columns(const T* x, std::int64_t rows, std::int64_t stride, std::int64_t columns, std::int64_t* out) {
  constexpr std::int64_t kRows = 8;
  alignas(64) T best[kChunk];
  alignas(64) T parts[kChunk];
  std::fill_n(out, columns, 0);
  for (std::int64_t row = 0; row < rows; row += kRows) {
    folds<T>().fold_rows(Kind, x + row * stride, std::min(kRows, rows - row), stride, columns, row == 0 ? best : parts);
    for (std::int64_t i = 0; row > 0 && i < columns; ++i) {
      if ((Kind == Fold::max ? parts[i] <= best[i] : parts[i] >= best[i]) || std::isnan(best[i])) continue;
      best[i] = parts[i];
      out[i] = row;
    }
  }
  for (std::int64_t i = 0; i < columns; ++i) {
    while (x[out[i] * stride + i] != best[i] && !std::isnan(x[out[i] * stride + i])) ++out[i];
  }
}

template <Fold Kind, class T>
void locate_rows(const Elements& input, std::int64_t length, std::int64_t begin, std::int64_t end, std::int64_t* out) {
  const Walk<1>& walk = input.walk();
  if (const T* x = input.first_if<T>();
      x != nullptr && length > kShortRow && walk.sizes[0] == length && walk.strides[1][0] == 1) {
    const auto visit = [&](Walk<1>::Steps at, std::int64_t done, std::int64_t columns, std::int64_t /*length*/) {
      for (std::int64_t i = 0; i < columns; i += kChunk) {
        locate_in_columns<Kind>(x + at[0] + i, length, walk.strides[0][0], std::min(kChunk, columns - i),
                                out + begin + done / length + i);
      }
    };
    walk.for_each_plane(begin * length, (end - begin) * length, visit);
    return;
  }
  if (length > kShortRow) {
    for (std::int64_t row = begin; row < end; ++row) out[row] = locate_in<Kind, T>(input, row * length, length);
    return;
  }
  Buffer buffer;
  while (begin < end) {
    const std::int64_t stop = std::min(begin + kChunk / length, end);
    for (const T* x = input.read<T>(begin * length, (stop - begin) * length, buffer); begin < stop; x += length) {
      const T extreme = fold_few<Kind>(x, length);
      std::uint32_t hits = 0;
      for (std::int64_t i = length - 1; i >= 0; --i)
        hits = 2 * hits + ((Kind == Fold::max ? x[i] >= extreme : x[i] <= extreme) ? 1 : 0);
      out[begin++] = std::isnan(extreme) ? std::find_if(x, x + length, [](T value) { return std::isnan(value); }) - x
                                         : std::countr_zero(hits);
    }
  }
}

template <Fold Kind>
void locate(const KernelCall& call) {
  const Tensor& x = call.input(0);
  const Reduction plan(call, true);
  const Elements input(x, x.shape(), plan.order);
  auto* find = x.dtype() == float64 ? locate_rows<Kind, double> : locate_rows<Kind, float>;
  if (!is_floating(x.dtype())) find = locate_rows<Kind, std::int64_t>;
  auto* out = data_of<std::int64_t>(call.outputs[0]);
  parallel_for(plan.outer, grain_for(plan.length),
               [&](std::int64_t begin, std::int64_t end) { find(input, plan.length, begin, end, out); });
}

}  // namespace

void register_extremes() {
  add_kernel("argmax", {.run = locate<Fold::max>});
  add_kernel("argmin", {.run = locate<Fold::min>});
}

}  // namespace reel::cpu
