// Normalisation of rows, for layer and RMS norms, and of columns, for batch norms. The gradient recomputes the
// statistics as it reads x.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/normalization.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/vectors-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

// Each pass over a short row waits for the one before, so a few rows take each pass together.
constexpr std::int64_t kMostRows = 8;

// `add(i, length, sums)` adds to four sums. Each lane's stays short, and so accurate.
template <class T, class Adder>
HWY_INLINE void means_of(std::int64_t count, double (&means)[4], const Adder& add) {
  const Tag<T> d;
  constexpr std::int64_t kBlock = 32 * kLanes<T>;
  double totals[4] = {};
  for (std::int64_t start = 0; start < count; start += kBlock) {
    Vector<T> sums[4] = {Zero(d), Zero(d), Zero(d), Zero(d)};
    for_each_vector<T>(std::min(kBlock, count - start),
                       [&](std::int64_t i, std::int64_t length) REEL_LAMBDA { add(start + i, length, sums); });
    T part[4];
    sum_lanes(sums[0], sums[1], sums[2], sums[3], part);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) totals[i] += part[i];
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) means[i] = totals[i] / static_cast<double>(count);
}

// The mean is kept as an estimate and the rest, or its rounding error would be magnified where the variance is small.
template <class T>
struct Statistics {
  T estimate;
  T rest;
  T scale;
  // The means of the weighted gradient, and of that times the normalised row.
  T grad;
  T grad_along;

  HWY_INLINE Vector<T> applied(Vector<T> x) const {
    return Mul(Sub(Sub(x, Set(Tag<T>(), estimate)), Set(Tag<T>(), rest)), Set(Tag<T>(), scale));
  }
};

template <class T>
HWY_INLINE Vector<T> weighted(const T* grad, const T* weight, std::int64_t i, std::int64_t length) {
  return weight != nullptr ? Mul(load(grad + i, length), load(weight + i, length)) : load(grad + i, length);
}

// Calls `finish(offset of a row, its statistics)` for each.
template <bool Backward, class T, class Finish>
HWY_INLINE void for_each_row(const NormRows<T>& rows, const T* grad, const Finish& finish) {
  const Tag<T> d;
  const std::int64_t width = rows.length;
  const std::int64_t together = std::clamp<std::int64_t>(2048 / width, 1, kMostRows);
  for (std::int64_t first = 0; first < rows.rows; first += together) {
    const std::int64_t count = std::min(together, rows.rows - first);
    double means[kMostRows][4];
    Statistics<T> found[kMostRows];
    for (std::int64_t r = 0; r < count; ++r) {
      const T* x = rows.x + (first + r) * width;
      found[r].estimate = 0;
      if (!rows.centres) continue;
      means_of<T>(width, means[r], [&](std::int64_t i, std::int64_t length, Vector<T>(&sums)[4]) REEL_LAMBDA {
        sums[0] = Add(sums[0], load(x + i, length));
      });
      found[r].estimate = static_cast<T>(means[r][0]);
    }
    for (std::int64_t r = 0; r < count; ++r) {
      const std::int64_t at = (first + r) * width;
      const Vector<T> estimate = Set(d, found[r].estimate);
      means_of<T>(width, means[r], [&](std::int64_t i, std::int64_t length, Vector<T>(&sums)[4]) REEL_LAMBDA {
        Vector<T> near = Sub(load(rows.x + at + i, length), estimate);
        if (length < kLanes<T>) near = IfThenElseZero(FirstN(d, length), near);
        sums[0] = Add(sums[0], near);
        sums[1] = MulAdd(near, near, sums[1]);
        if constexpr (Backward) {
          const Vector<T> slope = weighted(grad + at, rows.weight, i, length);
          sums[2] = Add(sums[2], slope);
          sums[3] = MulAdd(slope, near, sums[3]);
        }
      });
    }
    for (std::int64_t r = 0; r < count; ++r) {
      const auto [near, squares, slope, along] = means[r];
      const double rest = rows.centres ? near : 0;
      const double scale = 1 / std::sqrt(std::max(squares - rest * rest, 0.0) + rows.eps);
      found[r] = {found[r].estimate, static_cast<T>(rest), static_cast<T>(scale),
                  static_cast<T>(rows.centres ? slope : 0), static_cast<T>((along - rest * slope) * scale)};
    }
    for (std::int64_t r = 0; r < count; ++r) finish((first + r) * width, found[r]);
  }
}

template <class T>
void normalize(const NormRows<T>& given, const T* bias, T* out) {
  const NormRows<T> rows = given;
  for_each_row<false, T>(rows, nullptr, [&](std::int64_t at, const Statistics<T> statistics) REEL_LAMBDA {
    for_each_vector<T>(rows.length, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
      Vector<T> y = statistics.applied(load(rows.x + at + i, length));
      if (rows.weight != nullptr) y = Mul(y, load(rows.weight + i, length));
      store(bias != nullptr ? Add(y, load(bias + i, length)) : y, out + at + i, length);
    });
  });
}

template <class T>
void normalize_backward(const NormRows<T>& given, const T* grad, T* x_grad, T* weight_grad) {
  const NormRows<T> rows = given;
  const Tag<T> d;
  for_each_row<true>(rows, grad, [&](std::int64_t at, const Statistics<T> statistics) REEL_LAMBDA {
    for_each_vector<T>(rows.length, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
      const Vector<T> y = statistics.applied(load(rows.x + at + i, length));
      const Vector<T> centred = Sub(weighted(grad + at, rows.weight, i, length), Set(d, statistics.grad));
      if (rows.weight != nullptr)
        store(MulAdd(load(grad + at + i, length), y, load(weight_grad + i, length)), weight_grad + i, length);
      store(Mul(NegMulAdd(y, Set(d, statistics.grad_along), centred), Set(d, statistics.scale)), x_grad + at + i,
            length);
    });
  });
}

template <class T>
void add_moments(const NormColumns<T>& given, double* totals) {
  const NormColumns<T> columns = given;
  const Tag<T> d;
  const std::int64_t block = 32 * columns.width;  // keeps the sums short, and so accurate
  for (std::int64_t first = 0; first < columns.count; first += block) {
    const std::int64_t end = std::min(first + block, columns.count);
    for_each_vector<T>(columns.width, [&](std::int64_t column, std::int64_t length) REEL_LAMBDA {
      const Vector<T> estimate = LoadU(d, columns.statistics + column);
      Vector<T> sums[kMoments] = {Zero(d), Zero(d), Zero(d), Zero(d)};
      const auto add = [&](std::int64_t at, std::int64_t part) REEL_LAMBDA {
        Vector<T> near = Sub(load(columns.x + at, part), estimate);
        if (part < kLanes<T>) near = IfThenElseZero(FirstN(d, part), near);
        sums[0] = Add(sums[0], near);
        sums[1] = MulAdd(near, near, sums[1]);
        if (columns.grad == nullptr) return;
        const Vector<T> slope = load(columns.grad + at, part);
        sums[2] = Add(sums[2], slope);
        sums[3] = MulAdd(slope, near, sums[3]);
      };
      std::int64_t at = first + column;
      for (; at + length <= end; at += columns.width) add(at, length);
      if (at < end) add(at, end - at);
#pragma GCC unroll 4
      for (int moment = 0; moment < kMoments; ++moment) {
        if (moment == 2 && columns.grad == nullptr) break;
        HWY_ALIGN T lanes[kLanes<T>];
        Store(sums[moment], d, lanes);
        double* const total = totals + moment * columns.pitch + column;
#pragma omp simd
        for (std::int64_t i = 0; i < kLanes<T>; ++i) total[i] += lanes[i];
      }
    });
  }
}

template <class T>
void standardize(const NormColumns<T>& given, T* out) {
  const NormColumns<T> columns = given;
  for (std::int64_t first = 0; first < columns.count; first += columns.width) {
    for_each_vector<T>(std::min(columns.width, columns.count - first), [&](std::int64_t i,
                                                                           std::int64_t length) REEL_LAMBDA {
      const auto statistic = [&](int which) REEL_LAMBDA {
        return LoadU(Tag<T>(), columns.statistics + which * columns.pitch + i);
      };
      Vector<T> y = Mul(Sub(Sub(load(columns.x + first + i, length), statistic(0)), statistic(1)), statistic(2));
      if (columns.grad != nullptr)
        y = Mul(NegMulAdd(y, statistic(4), Sub(load(columns.grad + first + i, length), statistic(3))), statistic(2));
      store(Add(Mul(y, statistic(5)), statistic(6)), out + first + i, length);
    });
  }
}

template <class T>
void fill_for(Routines<T>& routines) {
  routines.add_moments = add_moments<T>;
  routines.standardize = standardize<T>;
  routines.normalize = normalize<T>;
  routines.normalize_backward = normalize_backward<T>;
}

void fill(Table& table) {
  fill_for(table.float32);
  fill_for(table.float64);
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_normalization(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
