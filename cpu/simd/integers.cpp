// Loops on integers and bools, most of them plain ones that the compiler vectorises for each target.
#include <reel/cpu/simd/arrays.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/integers.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/vectors-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

using Byte = std::uint8_t;

template <class Out, class In, class Function>
void binary(void* out, const void* const* in, std::int64_t count) {
  const In* x = static_cast<const In*>(in[0]);
  const In* y = static_cast<const In*>(in[1]);
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) static_cast<Out*>(out)[i] = static_cast<Out>(Function()(x[i], y[i]));
}

template <class Out, class In, class Function>
Loop loop_for(Function /*function*/) {
  return binary<Out, In, Function>;
}

#define REEL_LOOP(Out, In, formula) loop_for<Out, In>([](In x, In y) REEL_LAMBDA { return formula; })

// Unsigned arithmetic wraps around as signed dtypes do.
template <class T>
void add_arithmetic(std::vector<TypedLoop>& loops, DType dtype) {
  loops.push_back({"add", dtype, dtype, REEL_LOOP(T, T, x + y), true});
  loops.push_back({"sub", dtype, dtype, REEL_LOOP(T, T, x - y), true});
  loops.push_back({"mul", dtype, dtype, REEL_LOOP(T, T, x * y), true});
}

template <class T>
void add_comparisons(std::vector<TypedLoop>& loops) {
  loops.push_back({"equal", dtype_of<T>(), bool_, REEL_LOOP(Byte, T, x == y)});
  loops.push_back({"not_equal", dtype_of<T>(), bool_, REEL_LOOP(Byte, T, x != y)});
  loops.push_back({"less", dtype_of<T>(), bool_, REEL_LOOP(Byte, T, x < y)});
  loops.push_back({"less_equal", dtype_of<T>(), bool_, REEL_LOOP(Byte, T, x <= y)});
}

// Any byte but zero is true.
void add_logic(std::vector<TypedLoop>& loops) {
  loops.push_back({"logical_and", bool_, bool_, REEL_LOOP(Byte, Byte, std::min(x, y) != 0)});
  loops.push_back({"logical_or", bool_, bool_, REEL_LOOP(Byte, Byte, (x | y) != 0)});
  loops.push_back({"equal", bool_, bool_, REEL_LOOP(Byte, Byte, (x == 0) == (y == 0))});
  loops.push_back({"not_equal", bool_, bool_, REEL_LOOP(Byte, Byte, (x == 0) != (y == 0))});
}

template <class Bits>
void choose(void* out, const void* const* in, std::int64_t count) {
  const auto* condition = static_cast<const Byte*>(in[0]);
  const auto* x = static_cast<const Bits*>(in[1]);
  const auto* y = static_cast<const Bits*>(in[2]);
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    const Bits mask = condition[i] != 0 ? ~Bits{0} : 0;
    static_cast<Bits*>(out)[i] = (x[i] & mask) | (y[i] & ~mask);
  }
}

std::int64_t fold(Fold kind, const std::int64_t* x, std::int64_t count) {
  if (kind == Fold::max) return *std::max_element(x, x + count);
  if (kind == Fold::min) return *std::min_element(x, x + count);
  const Tag<std::uint64_t> d;
  const auto* terms = reinterpret_cast<const std::uint64_t*>(x);
  auto even = Zero(d);
  auto odd = Zero(d);
  std::int64_t i = 0;
  for (; i + 2 * kLanes<std::uint64_t> <= count; i += 2 * kLanes<std::uint64_t>) {
    even = Add(even, load_by_halves(terms + i));
    odd = Add(odd, load_by_halves(terms + i + kLanes<std::uint64_t>));
  }
  std::uint64_t total = GetLane(SumOfLanes(d, Add(even, odd)));
  for (; i < count; ++i) total += terms[i];
  return static_cast<std::int64_t>(total);
}

void fold_rows(Fold kind, const std::int64_t* first, std::int64_t rows, std::int64_t stride, std::int64_t columns,
               std::int64_t* out) {
  Loop combine = REEL_LOOP(std::uint64_t, std::uint64_t, x + y);
  if (kind == Fold::max) combine = REEL_LOOP(std::int64_t, std::int64_t, x > y ? x : y);
  if (kind == Fold::min) combine = REEL_LOOP(std::int64_t, std::int64_t, x < y ? x : y);
  if (out != first) std::copy_n(first, columns, out);
  for (std::int64_t row = 1; row < rows; ++row) {
    const void* const in[] = {out, first + row * stride};
    combine(out, in, columns);
  }
}

void count_up(std::uint64_t start, std::uint64_t step, std::int64_t count, std::int64_t* out) {
  const Tag<std::uint64_t> d;
  HWY_ALIGN std::uint64_t first[kLanes<std::uint64_t>];
  for (std::uint64_t& value : first) value = std::exchange(start, start + step);
  auto values = Load(d, first);
  const auto rise = Set(d, step * kLanes<std::uint64_t>);
  for_each_vector<std::uint64_t>(count, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    store(values, reinterpret_cast<std::uint64_t*>(out) + i, length);
    values = Add(values, rise);
  });
}

// Counts the keys that go before each. For few keys that beats a sort, whose branches cannot be predicted.
template <class T>
void rank(const T* keys, std::int64_t count, T* places) {
  const Tag<T> d;
  for (std::int64_t first = 0; first < count; first += kLanes<T>) {
    const auto own = LoadU(d, keys + first);
    const auto numbers = Iota(d, static_cast<T>(first));
    auto before = Set(d, static_cast<T>(first));  // less those of the earlier keys that are larger
    std::int64_t i = 0;
    for (; i < first; ++i) before = Add(before, VecFromMask(d, Lt(own, Set(d, keys[i]))));
    for (; i < std::min(first + kLanes<T>, count); ++i) {
      const auto other = Set(d, keys[i]);
      before =
          Sub(before, VecFromMask(d, Or(Lt(other, own), And(Eq(other, own), Lt(Set(d, static_cast<T>(i)), numbers)))));
    }
    for (; i < count; ++i) before = Sub(before, VecFromMask(d, Lt(Set(d, keys[i]), own)));
    StoreU(before, d, places + first);
  }
}

template <bool OrEqual>
void count_below_as(std::span<const float> keys, std::span<const float> values, std::int64_t* out) {
  const Tag<float> d;
  const Tag<std::int32_t> words;
  for_each_vector<float>(std::ssize(values), [&](std::int64_t first, std::int64_t length) REEL_LAMBDA {
    const Vector<float> own = load(values.data() + first, length);
    auto below = Zero(words);
#pragma GCC unroll 4
    for (const float key : keys) {
      const auto is_below = OrEqual ? Le(Set(d, key), own) : Lt(Set(d, key), own);
      below = Sub(below, VecFromMask(words, RebindMask(words, is_below)));
    }
    HWY_ALIGN std::int32_t counts[kLanes<float>];
    Store(below, words, counts);
    std::copy_n(counts, length, out + first);
  });
}

void count_below(std::span<const float> keys, std::span<const float> values, bool or_equal, std::int64_t* out) {
  (or_equal ? count_below_as<true> : count_below_as<false>)(keys, values, out);
}

void fill(ArrayRoutines& table) {
  for (const DType dtype : {uint8, int8}) add_arithmetic<std::uint8_t>(table.typed, dtype);
  add_arithmetic<std::uint32_t>(table.typed, int32);
  add_arithmetic<std::uint64_t>(table.typed, int64);
  add_comparisons<std::int32_t>(table.typed);
  add_comparisons<std::int64_t>(table.typed);
  add_comparisons<float>(table.typed);
  add_logic(table.typed);
  for (const DType dtype : {int32, float32}) table.typed.push_back({"where", dtype, dtype, choose<std::uint32_t>});
  for (const DType dtype : {int64, float64}) table.typed.push_back({"where", dtype, dtype, choose<std::uint64_t>});
  table.fold = fold;
  table.fold_rows = fold_rows;
  table.count_up = count_up;
  table.count_below = count_below;
  table.rank = {rank<std::int32_t>, rank<std::int64_t>};
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_integers(ArrayRoutines& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
