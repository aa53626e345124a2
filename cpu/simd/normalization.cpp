// Layer and RMS normalisation of one row. The gradient recomputes the statistics, since the row is in the cache anyway.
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

struct Means {
  double first = 0;
  double second = 0;
};

// `add(i, length, first, second)` adds to two sums. Each lane's stays short, and so accurate.
template <class T, class Adder>
HWY_INLINE Means means_of(std::int64_t count, const Adder& add) {
  const Tag<T> d;
  constexpr std::int64_t kBlock = 32 * kLanes<T>;
  Means sums;
  for (std::int64_t start = 0; start < count; start += kBlock) {
    Vector<T> first = Zero(d);
    Vector<T> second = Zero(d);
    for_each_vector<T>(std::min(kBlock, count - start),
                       [&](std::int64_t i, std::int64_t length) REEL_LAMBDA { add(start + i, length, first, second); });
    sums.first += GetLane(SumOfLanes(d, first));
    sums.second += GetLane(SumOfLanes(d, second));
  }
  const auto divisor = static_cast<double>(count);
  return {sums.first / divisor, sums.second / divisor};
}

// The mean is kept as an estimate and the rest, or its rounding error would be magnified where the variance is small.
template <class T>
struct Statistics {
  T estimate = 0;
  T rest = 0;
  T scale = 1;

  // Lanes past `length` are zero.
  HWY_INLINE Vector<T> applied(const T* x, std::int64_t length) const {
    const Tag<T> d;
    const Vector<T> y = Mul(Sub(Sub(load(x, length), Set(d, estimate)), Set(d, rest)), Set(d, scale));
    return length == kLanes<T> ? y : IfThenElseZero(FirstN(d, length), y);
  }
};

template <class T>
Statistics<T> statistics_of(const NormRow<T>& row) {
  Statistics<T> found;
  const auto add = [&](std::int64_t i, std::int64_t length, Vector<T>& sum, Vector<T>& squares) REEL_LAMBDA {
    const Vector<T> near = found.applied(row.x + i, length);
    sum = Add(sum, near);
    squares = MulAdd(near, near, squares);
  };
  Means means = means_of<T>(row.length, add);
  if (row.centres) {
    found.estimate = static_cast<T>(means.first);
    means = means_of<T>(row.length, add);
    found.rest = static_cast<T>(means.first);
    means.second = std::max(means.second - means.first * means.first, 0.0);
  }
  found.scale = static_cast<T>(1 / std::sqrt(means.second + row.eps));
  return found;
}

template <class T>
void normalize(const NormRow<T>& given, const T* bias, T* out) {
  const NormRow<T> row = given;
  const Statistics<T> statistics = statistics_of(given);
  for_each_vector<T>(row.length, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    Vector<T> y = statistics.applied(row.x + i, length);
    if (row.weight != nullptr) y = Mul(y, load(row.weight + i, length));
    store(bias != nullptr ? Add(y, load(bias + i, length)) : y, out + i, length);
  });
}

template <class T>
void normalize_backward(const NormRow<T>& given, const T* grad, T* x_grad, T* weight_grad) {
  const NormRow<T> row = given;
  const Statistics<T> statistics = statistics_of(given);
  const auto weighted = [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    return row.weight != nullptr ? Mul(load(grad + i, length), load(row.weight + i, length)) : load(grad + i, length);
  };
  const Means means =
      means_of<T>(row.length, [&](std::int64_t i, std::int64_t length, Vector<T>& sum, Vector<T>& along) REEL_LAMBDA {
        sum = Add(sum, weighted(i, length));
        along = MulAdd(weighted(i, length), statistics.applied(row.x + i, length), along);
      });
  for_each_vector<T>(row.length, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    const Vector<T> y = statistics.applied(row.x + i, length);
    const Vector<T> centred = Sub(weighted(i, length), splat(y, row.centres ? means.first : 0));
    store(Mul(NegMulAdd(y, splat(y, means.second), centred), splat(y, statistics.scale)), x_grad + i, length);
    if (row.weight != nullptr)
      store(MulAdd(load(grad + i, length), y, load(weight_grad + i, length)), weight_grad + i, length);
  });
}

template <class T>
void fill_for(Routines<T>& routines) {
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
