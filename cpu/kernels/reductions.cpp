// Short blocks are folded in the working type and their results in a wider one, so long sums stay accurate.
#include <reel/cpu/kernels/kernels.h>
#include <reel/cpu/kernels/reduction.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <span>
#include <utility>

#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"  // it leaves some types' `omp simd` loops scalar
#endif

namespace reel::cpu {
namespace {

using namespace reduction;

template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, T, std::conditional_t<sizeof(T) == 4, double, long double>>;

constexpr std::int64_t kBlockRows = 64;
constexpr std::int64_t kBlockLength = 4 * kChunk;  // which SIMD lanes share
constexpr std::int64_t kFoldGrain = 2 * kGrain;    // as a fold writes next to nothing
constexpr std::int64_t kSegments = 64;
constexpr std::int64_t kColumnSegments = 8;

template <Fold Kind, class T>
constexpr T neutral() {
  using Limits = std::numeric_limits<T>;
  if (Kind == Fold::sum) return 0;
  if constexpr (Limits::has_infinity) return Kind == Fold::max ? -Limits::infinity() : Limits::infinity();
  return Kind == Fold::max ? Limits::min() : Limits::max();
}

// The shortest rows have a loop for each length, since counting their terms would take longer than folding them.
template <Fold Kind, std::int64_t Length = 2, class T>
void fold_each_few(const T* x, std::int64_t rows, std::int64_t length, T* totals) {
  constexpr std::int64_t kMostUnrolled = 8;
  if constexpr (Length <= kMostUnrolled) {
    if (length != Length) return fold_each_few<Kind, Length + 1>(x, rows, length, totals);
    length = Length;
  }
  for (std::int64_t row = 0; row < rows; ++row) totals[row] = fold_few<Kind>(x + row * length, length);
}

enum class Terms : std::uint8_t { plain, averaged, squared };

template <Fold Kind, class T>
class Reducer : Reduction {
 public:
  Reducer(const KernelCall& call, Terms terms)
      : Reduction(call, false),
        input_(call.input(0), call.input(0).shape(), order),
        output_(address_of(call.outputs[0]), call.outputs[0].dtype(), call.input(0).shape(), out_strides, kept),
        terms_(terms),
        flat_(terms == Terms::squared || input_.walk().strides[0][0] != 1 ? nullptr : input_.first_if<T>()) {}

  // Few long rows or strips go in segments that their sizes fix, so that threads can share them.
  void run() const {
    if (inner > 1 && length > 0) {
      // Few rows have no segments, and so need more strips.
      const std::int64_t strips = ceil_div(inner, length > kBlockRows ? kStrip : kChunk);
      const std::int64_t width = std::min(inner, ceil_div(inner, 32 * strips) * 32);
      const bool in_segments =
          outer * strips < kColumnSegments && length > kBlockRows && length * width >= 2 * kFoldGrain;
      parallel_for(outer * strips, in_segments ? INT64_MAX : ceil_div(kFoldGrain, length * width),
                   [&](std::int64_t begin, std::int64_t end) {
                     for (std::int64_t i = begin; i < end; ++i) {
                       const std::int64_t column = i % strips * width;
                       const Strip strip{i / strips, column, std::min(width, inner - column)};
                       in_segments ? reduce_strip<kColumnSegments>(strip) : reduce_strip<1>(strip);
                     }
                   });
    } else if (outer < kSegments && length >= 2 * kFoldGrain) {
      for (std::int64_t row = 0; row < outer; ++row) reduce_long_row(row);
    } else {
      parallel_for(outer * inner, ceil_div(kFoldGrain, length + kShortRow),
                   [&](std::int64_t begin, std::int64_t end) { reduce_rows(begin, end); });
    }
  }

 private:
  static constexpr std::int64_t kStrip = 8192 / sizeof(T);  // the processor fetches ahead only along long rows

  struct Strip {
    std::int64_t slab;
    std::int64_t column;
    std::int64_t columns;
  };

  // Writes totals to the output, and may change them.
  template <class Total>
  void finish(Total* totals, std::int64_t first, std::int64_t count) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (terms_ == Terms::averaged) {
        const auto divisor = static_cast<Total>(length);
#pragma omp simd
        for (std::int64_t i = 0; i < count; ++i) totals[i] /= divisor;
      }
    }
    if constexpr (std::is_same_v<Total, T>) {
      output_.copy_from(totals, dtype_of<T>(), first, count);
    } else {
      T results[kStrip];
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) results[i] = static_cast<T>(totals[i]);
      output_.copy_from(results, dtype_of<T>(), first, count);
    }
  }

  // The terms of a range: where they lie if that is allowed and possible, and otherwise in `room`.
  const T* read(std::int64_t first, std::int64_t count, T* room, bool anywhere = true) const {
    const bool squares = terms_ == Terms::squared;
    const T* x = anywhere || squares ? static_cast<const T*>(input_.direct(first, count, dtype_of<T>())) : nullptr;
    if (x == nullptr) input_.copy_to(room, dtype_of<T>(), first, count);
    if (x == nullptr) x = room;
    if (!squares) return x;
    static const Loops& multiply = loops_of(find_op("mul"));
    const void* const in[] = {x, x};
    (sizeof(T) == 4 ? multiply.float32 : multiply.float64)(room, in, count);
    return room;
  }

  // Whether long runs can be added up where they lie, though their terms are squares, or every other element, as one
  // part of complex numbers is.
  bool sums_in_place() const {
    return Kind == Fold::sum && std::is_floating_point_v<T> && input_.first_if<T>() != nullptr &&
           input_.walk().strides[0][0] == (terms_ == Terms::squared ? 1 : 2) &&
           std::min(length, input_.walk().sizes[0]) > 8 * kShortRow;
  }

  Wide<T> sum_in_place(std::int64_t begin, std::int64_t end) const {
    const std::int64_t step = input_.walk().strides[0][0];
    const std::int64_t block = kBlockLength / step;
    Wide<T> total = 0;
    input_.walk().for_each_run(begin, end - begin, [&](Walk<1>::Steps at, std::int64_t count) {
      for (std::int64_t i = 0; i < count; i += block) {
        const T* const x = input_.first_if<T>() + at[0] + i * step;
        T part = 0;
        if (step == 2) {
          part = folds<T>().sum_every_other(x, std::min(block, count - i));
        } else {
          folds<T>().fold_each(Kind, true, {x, 1, std::min(block, count - i), 0}, &part);
        }
        total += part;
      }
    });
    return total;
  }

  Wide<T> fold_range(std::int64_t begin, std::int64_t end) const {
    Wide<T> total = neutral<Kind, Wide<T>>();
    const auto add = [&](const T* x, std::int64_t count) {
      total = combine<Kind, Wide<T>>(total, folds<T>().fold(Kind, x, count));
    };
    if (flat_ != nullptr && input_.walk().sizes[0] > kShortRow) {
      input_.walk().for_each_run(begin, end - begin, [&](Walk<1>::Steps at, std::int64_t count) {
        for (std::int64_t i = 0; i < count; i += kBlockLength)
          add(flat_ + at[0] + i, std::min(kBlockLength, count - i));
      });
      return total;
    }
    if constexpr (std::is_floating_point_v<T>) {
      if (sums_in_place()) return sum_in_place(begin, end);
    }
    alignas(64) T room[kBlockLength];
    for (; begin < end; begin += kBlockLength) {
      const std::int64_t count = std::min(kBlockLength, end - begin);
      add(read(begin, count, room), count);
    }
    return total;
  }

  // For rows that fit a block, and lie flat and evenly apart.
  bool reduce_rows_in_place(std::int64_t begin, std::int64_t end) const {
    if constexpr (std::is_floating_point_v<T>) {
      const Walk<1>& walk = input_.walk();
      const T* x = input_.first_if<T>();
      if (x == nullptr || length <= kShortRow || length > kBlockLength || walk.strides[0][0] != 1 ||
          (walk.rank > 1 && (walk.rank > 2 || walk.sizes[0] != length)))
        return false;
      const std::int64_t stride = walk.rank == 1 ? length : walk.strides[1][0];
      T totals[kChunk];
      for (; begin < end; begin += kChunk) {
        const std::int64_t count = std::min(kChunk, end - begin);
        folds<T>().fold_each(Kind, terms_ == Terms::squared, {x + begin * stride, count, length, stride}, totals);
        finish(totals, begin, count);
      }
    }
    return std::is_floating_point_v<T>;
  }

  // Floats are quick to transpose, and then each lane folds a row.
  void fold_short_rows(const T* x, std::int64_t rows, T* totals) const {
    if (sizeof(T) != 4 || length < 4) return fold_each_few<Kind>(x, rows, length, totals);
    alignas(64) T columns[kBlockLength];
    simd::arrays().move[2]({columns, x, length, rows, rows, 1, 1, length});
    folds<T>().fold_rows(Kind, columns, length, rows, rows, totals);
    for (std::int64_t row = 0; Kind != Fold::sum && row < rows; ++row) {
      if (totals[row] == 0) totals[row] = fold_few<Kind>(x + row * length, length);  // for the first zero's sign
    }
  }

  void reduce_rows(std::int64_t begin, std::int64_t end) const {
    if (reduce_rows_in_place(begin, end)) return;
    // Rows that fit a block are read together, unless that would copy what can be used in place.
    const bool lies_in_rows = flat_ != nullptr && input_.walk().rank > 1 && input_.walk().sizes[0] > kShortRow;
    if (length > 0 && length <= kBlockLength && !lies_in_rows && !sums_in_place()) {
      alignas(64) T room[kBlockLength];
      T totals[kChunk];
      const std::int64_t block = std::min(kChunk, kBlockLength / length);
      for (; begin < end; begin += kChunk) {
        const std::int64_t count = std::min(kChunk, end - begin);
        for (std::int64_t row = 0; row < count;) {
          const std::int64_t stop = std::min(row + block, count);
          const T* x = read((begin + row) * length, (stop - row) * length, room);
          if (length <= kShortRow) {
            fold_short_rows(x, stop - row, totals + row);
            row = stop;
          } else {
            for (; row < stop; ++row, x += length) totals[row] = folds<T>().fold(Kind, x, length);
          }
        }
        finish(totals, begin, count);
      }
      return;
    }
    Wide<T> totals[kChunk];
    for (; begin < end; begin += kChunk) {
      const std::int64_t count = std::min(kChunk, end - begin);
      for (std::int64_t i = 0; i < count; ++i) totals[i] = fold_range((begin + i) * length, (begin + i + 1) * length);
      finish(totals, begin, count);
    }
  }

  void reduce_long_row(std::int64_t row) const {
    const std::int64_t size = ceil_div(length, kSegments * kBlockLength) * kBlockLength;
    const std::int64_t segments = ceil_div(length, size);
    Wide<T> parts[kSegments] = {};
    parallel_for(segments, ceil_div(kFoldGrain, size), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i)
        parts[i] = fold_range(row * length + i * size, row * length + std::min((i + 1) * size, length));
    });
    for (std::int64_t i = 1; i < segments; ++i) parts[0] = combine<Kind>(parts[0], parts[i]);
    finish(parts, row, 1);
  }

  // The step between a slab's rows, if they can be used in place.
  std::optional<std::int64_t> pitch() const {
    const Walk<1>& walk = input_.walk();
    if (flat_ == nullptr) return std::nullopt;
    if (walk.sizes[0] % (length * inner) == 0) return inner;
    if (walk.sizes[0] == inner && walk.sizes[1] % length == 0) return walk.strides[1][0];
    return std::nullopt;
  }

  // Folds rows that must be copied, as many at a time as fit in `room`. The result is its first row.
  void fold_copied_rows(std::int64_t first, std::int64_t rows, std::int64_t columns, std::span<T> room) const {
    for (std::int64_t held = 0; rows > 0; held = 1) {
      const std::int64_t count = std::min(rows, std::ssize(room) / columns - held);
      T* const to = room.data() + held * columns;
      if (columns == inner) {
        read(first, count * inner, to, false);
      } else {
        for (std::int64_t i = 0; i < count; ++i) read(first + i * inner, columns, to + i * columns, false);
      }
      folds<T>().fold_rows(Kind, room.data(), held + count, columns, columns, room.data());
      first += count * inner;
      rows -= count;
    }
  }

  // Calls `use(parts, rows)` with the fold of each block of the rows from `begin` up to `end`.
  template <class Use>
  void fold_blocks(const Strip& strip, std::int64_t begin, std::int64_t end, const Use& use) const {
    const std::int64_t start = strip.slab * length * inner + strip.column;
    const std::optional<std::int64_t> step = pitch();
    const T* top = step ? static_cast<const T*>(input_.direct(start, 1, dtype_of<T>())) : nullptr;
    alignas(64) T parts[3 * kStrip];
    for (std::int64_t row = begin; row < end; row += kBlockRows) {
      const std::int64_t rows = std::min(kBlockRows, end - row);
      if (step) {
        folds<T>().fold_rows(Kind, top + row * *step, rows, *step, strip.columns, parts);
      } else {
        fold_copied_rows(start + row * inner, rows, strip.columns, parts);
      }
      use(parts, rows);
    }
  }

  template <class Part>
  static void add_columns(Wide<T>* totals, const Part* parts, std::int64_t columns) {
#pragma omp simd
    for (std::int64_t i = 0; i < columns; ++i) totals[i] = combine<Kind, Wide<T>>(totals[i], parts[i]);
  }

  template <std::int64_t Segments>
  [[gnu::noinline]] void reduce_strip(const Strip& strip) const {
    const std::int64_t first = strip.slab * inner + strip.column;
    const std::int64_t size = ceil_div(length, Segments * kBlockRows) * kBlockRows;
    const std::int64_t segments = ceil_div(length, size);
    alignas(64) Wide<T> totals[Segments][kStrip];
    bool is_finished = false;
    parallel_for(segments, 1, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        bool is_first = true;
        fold_blocks(strip, i * size, std::min((i + 1) * size, length), [&](T* parts, std::int64_t rows) {
          if (rows == length) {
            finish(parts, first, strip.columns);
            is_finished = true;
            return;
          }
          if (std::exchange(is_first, false)) std::fill_n(totals[i], strip.columns, neutral<Kind, Wide<T>>());
          add_columns(totals[i], parts, strip.columns);
        });
      }
    });
    if (is_finished) return;
    for (std::int64_t i = 1; i < segments; ++i) add_columns(totals[0], totals[i], strip.columns);
    finish(totals[0], first, strip.columns);
  }

  Elements input_;
  Elements output_;
  Terms terms_;
  const T* flat_;  // null unless the terms lie side by side in each run of the input
};

// Planning would cost more than the work on a small contiguous tensor whose first axes are reduced, as for a loss or
// the gradient of a bias.
bool reduce_one_block(const KernelCall& call, Fold kind, bool averages) {
  const detail::TensorImpl& x = call.input(0).impl();
  const std::int64_t mask = call.attrs[0].integer();
  if (x.dtype != float32 || !x.contiguous || x.numel == 0 || x.numel > kBlockLength || (mask & (mask + 1)) != 0)
    return false;
  const std::int64_t columns = call.outputs[0].impl().numel;
  const std::int64_t rows = x.numel / columns;
  const float* terms = data_of<float>(call.input(0));
  auto* out = data_of<float>(call.outputs[0]);
  if (columns == 1) {
    *out = folds<float>().fold(kind, terms, rows);
  } else if (rows <= kBlockRows) {
    folds<float>().fold_rows(kind, terms, rows, columns, columns, out);
  } else {
    return false;
  }
  for (std::int64_t i = 0; averages && i < columns; ++i) out[i] /= static_cast<float>(rows);
  return true;
}

template <Fold Kind, Terms Taken = Terms::plain>
void reduce(const KernelCall& call) {
  if (Taken != Terms::squared && reduce_one_block(call, Kind, Taken == Terms::averaged)) return;
  switch (compute_type(call.input(0).dtype())) {
    case float32: Reducer<Kind, float>(call, Taken).run(); break;
    case float64: Reducer<Kind, double>(call, Taken).run(); break;
    default: Reducer<Kind, std::int64_t>(call, Taken).run();
  }
}

}  // namespace

void register_reductions() {
  add_kernel("sum", {.run = reduce<Fold::sum>});
  add_kernel("mean", {.run = reduce<Fold::sum, Terms::averaged>});
  add_kernel("sum_of_squares", {.run = reduce<Fold::sum, Terms::squared>});
  add_kernel("amax", {.run = reduce<Fold::max>});
  add_kernel("amin", {.run = reduce<Fold::min>});
}

}  // namespace reel::cpu
