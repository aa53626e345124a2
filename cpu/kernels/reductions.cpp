// Every reduction is seen as [outer, length, inner], reduced along the middle, in the order of the input's memory.
// Short blocks are folded in the working type and their results in a wider one, so long sums stay accurate.
#include <reel/core/internal/geometry.h>
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>
#include <cmath>

namespace reel::cpu {
namespace {

using simd::Fold;

template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, T, std::conditional_t<sizeof(T) == 4, double, long double>>;

constexpr std::int64_t kBlockRows = 64;
constexpr std::int64_t kSegments = 64;

struct Reduction {
  // With `logical`, the reduced axes stay in their own order, as positions need.
  Reduction(const KernelCall& call, bool logical) {
    const Tensor& x = call.input(0);
    const std::int64_t mask = call.attrs[0].integer();
    const auto is_reduced = [&](std::int64_t axis) { return (mask & bit(static_cast<int>(axis))) != 0; };
    const Ints memory = logical ? axis_range(0, x.ndim()) : detail::memory_order(x.impl());
    const std::int64_t* split = memory.end();
    while (!logical && split != memory.begin() && (!is_reduced(split[-1]) || x.size(split[-1]) == 1)) --split;

    const auto add = [&](const std::int64_t* from, const std::int64_t* to, bool reduced, std::int64_t& count) {
      for (; from != to; ++from) {
        if (is_reduced(*from) != reduced) continue;
        order.push_back(*from);
        if (!reduced) kept.push_back(*from);
        count *= x.size(*from);
      }
    };
    add(memory.begin(), split, false, outer);
    add(memory.begin(), split, true, length);
    add(split, memory.end(), false, inner);

    out_strides = x.strides();
    std::int64_t stride = 1;
    for (int axis = x.ndim() - 1; axis >= 0; --axis) {
      out_strides[axis] = stride;
      if (!is_reduced(axis)) stride *= x.size(axis);
    }
  }

  Ints order;  // of the input's axes
  Ints kept;
  Strides out_strides;  // by the input's axes
  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
};

template <class T>
T combine(Fold kind, T a, T b) {
  if (kind != Fold::sum) return (kind == Fold::max ? a > b : a < b) || std::isnan(a) ? a : b;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) + b);
  } else {
    return a + b;
  }
}

template <class T>
T fold(Fold kind, const T* x, std::int64_t count) {
  if constexpr (std::is_integral_v<T>) {
    T total = x[0];
    for (std::int64_t i = 1; i < count; ++i) total = combine(kind, total, x[i]);
    return total;
  } else {
    return simd::routines<T>().fold(kind, x, count);
  }
}

template <class T>
void fold_rows(Fold kind, const T* x, std::int64_t rows, std::int64_t stride, std::int64_t columns, T* out) {
  if constexpr (std::is_integral_v<T>) {
    std::copy_n(x, columns, out);
    for (std::int64_t row = 1; row < rows; ++row) {
      for (std::int64_t i = 0; i < columns; ++i) out[i] = combine(kind, out[i], x[row * stride + i]);
    }
  } else {
    simd::routines<T>().fold_rows(kind, x, rows, stride, columns, out);
  }
}

template <class T>
class Reducer : Reduction {
 public:
  Reducer(const KernelCall& call, Fold kind, bool averages)
      : Reduction(call, false),
        input_(call.input(0), call.input(0).shape(), order),
        output_(address_of(call.outputs[0]), call.outputs[0].dtype(), call.input(0).shape(), out_strides, kept),
        kind_(kind),
        divisor_(averages ? length : 1) {}

  void run() const {
    if (inner > 1) {
      const std::int64_t strips = ceil_div(inner, kChunk);
      parallel_for(outer * strips, grain_for(length * std::min(inner, kChunk)),
                   [&](std::int64_t begin, std::int64_t end) {
                     for (std::int64_t i = begin; i < end; ++i) reduce_columns(i / strips, i % strips * kChunk);
                   });
    } else if (outer < kSegments && length >= 4 * kGrain) {
      for (std::int64_t row = 0; row < outer; ++row) reduce_long_row(row);
    } else {
      parallel_for(outer, grain_for(length), [&](std::int64_t begin, std::int64_t end) { reduce_rows(begin, end); });
    }
  }

 private:
  T finished(Wide<T> total) const {
    if constexpr (std::is_integral_v<T>) {
      return total;
    } else {
      return static_cast<T>(divisor_ == 1 ? total : total / static_cast<Wide<T>>(divisor_));
    }
  }

  Wide<T> fold_range(std::int64_t begin, std::int64_t end) const {
    Buffer buffer;
    Wide<T> total = 0;
    for (std::int64_t first = begin; first < end; first += kChunk) {
      const std::int64_t count = std::min(kChunk, end - first);
      const Wide<T> part = fold(kind_, input_.read<T>(first, count, buffer), count);
      total = first == begin ? part : combine(kind_, total, part);
    }
    return total;
  }

  void reduce_rows(std::int64_t begin, std::int64_t end) const {
    T results[kChunk];
    for (; begin < end; begin += kChunk) {
      const std::int64_t count = std::min(kChunk, end - begin);
      for (std::int64_t i = 0; i < count; ++i)
        results[i] = finished(fold_range((begin + i) * length, (begin + i + 1) * length));
      output_.copy_from(results, dtype_of<T>(), begin, count);
    }
  }

  // In segments that its length fixes, so that threads can share it.
  void reduce_long_row(std::int64_t row) const {
    const std::int64_t size = ceil_div(length, kSegments * kChunk) * kChunk;
    const std::int64_t segments = ceil_div(length, size);
    Wide<T> parts[kSegments] = {};
    parallel_for(segments, grain_for(size), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i)
        parts[i] = fold_range(row * length + i * size, row * length + std::min((i + 1) * size, length));
    });
    for (std::int64_t i = 1; i < segments; ++i) parts[0] = combine(kind_, parts[0], parts[i]);
    const T result = finished(parts[0]);
    output_.copy_from(&result, dtype_of<T>(), row, 1);
  }

  void reduce_columns(std::int64_t slab, std::int64_t column) const {
    const std::int64_t columns = std::min(kChunk, inner - column);
    const std::int64_t start = slab * length * inner;
    const T* flat = static_cast<const T*>(input_.direct(start, length * inner, dtype_of<T>()));
    const std::int64_t block = flat != nullptr ? kBlockRows : std::clamp<std::int64_t>(kChunk / inner, 1, kBlockRows);
    Buffer buffer;
    T parts[kChunk];
    Wide<T> totals[kChunk];
    if (length == 0) std::fill_n(totals, columns, 0);
    for (std::int64_t row = 0; row < length; row += block) {
      const std::int64_t rows = std::min(block, length - row);
      const std::int64_t first = row * inner + column;
      const T* x = flat != nullptr ? flat + first : input_.read<T>(start + first, (rows - 1) * inner + columns, buffer);
      fold_rows(kind_, x, rows, inner, columns, parts);
      for (std::int64_t i = 0; i < columns; ++i)
        totals[i] = row == 0 ? parts[i] : combine<Wide<T>>(kind_, totals[i], parts[i]);
    }
    for (std::int64_t i = 0; i < columns; ++i) parts[i] = finished(totals[i]);
    output_.copy_from(parts, dtype_of<T>(), slab * inner + column, columns);
  }

  Elements input_;
  Elements output_;
  Fold kind_;
  std::int64_t divisor_;
};

template <Fold Kind, bool Averages = false>
void reduce(const KernelCall& call) {
  switch (compute_type(call.input(0).dtype())) {
    case float32: Reducer<float>(call, Kind, Averages).run(); break;
    case float64: Reducer<double>(call, Kind, Averages).run(); break;
    default: Reducer<std::int64_t>(call, Kind, Averages).run();
  }
}

// The position of the first extreme in a range, or of the first NaN.
template <Fold Kind, class T>
std::int64_t locate_in(const Elements& input, std::int64_t start, std::int64_t length) {
  Buffer buffer;
  T best = 0;
  std::int64_t position = -1;
  for (std::int64_t first = 0; first < length; first += kChunk) {
    const std::int64_t count = std::min(kChunk, length - first);
    const T* x = input.read<T>(start + first, count, buffer);
    const T extreme = fold(Kind, x, count);
    if (std::isnan(extreme)) return first + (std::find_if(x, x + count, [](T value) { return std::isnan(value); }) - x);
    if (position < 0 || (Kind == Fold::max ? extreme > best : extreme < best)) {
      best = extreme;
      position = first + (std::find(x, x + count, extreme) - x);
    }
  }
  return position;
}

template <Fold Kind>
void locate(const KernelCall& call) {
  const Tensor& x = call.input(0);
  const Reduction plan(call, true);
  const Elements input(x, x.shape(), plan.order);
  auto* find = x.dtype() == float64 ? locate_in<Kind, double> : locate_in<Kind, float>;
  if (!is_floating(x.dtype())) find = locate_in<Kind, std::int64_t>;
  auto* out = data_of<std::int64_t>(call.outputs[0]);
  parallel_for(plan.outer, grain_for(plan.length), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) out[row] = find(input, row * plan.length, plan.length);
  });
}

}  // namespace

void register_reductions() {
  add_kernel("sum", {.run = reduce<Fold::sum>});
  add_kernel("mean", {.run = reduce<Fold::sum, true>});
  add_kernel("amax", {.run = reduce<Fold::max>});
  add_kernel("amin", {.run = reduce<Fold::min>});
  add_kernel("argmax", {.run = locate<Fold::max>});
  add_kernel("argmin", {.run = locate<Fold::min>});
}

}  // namespace reel::cpu
