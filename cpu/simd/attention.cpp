// The softmax inside attention. Each lane has a query of its own, so nothing is summed across lanes.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/attention.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

// Adds up `term(key)` in short runs, which keeps a long sum accurate.
template <class T, class Term>
HWY_INLINE Vector<T> sum_over_keys(std::int64_t keys, const Term& term) {
  constexpr std::int64_t kRun = 64;
  Vector<T> total = Zero(Tag<T>());
  for (std::int64_t first = 0; first < keys; first += kRun) {
    Vector<T> run = Zero(Tag<T>());
    for (std::int64_t key = first; key < std::min(first + kRun, keys); ++key) run = Add(run, term(key));
    total = Add(total, run);
  }
  return total;
}

// How many keys the queries in one vector see between them.
template <class T>
HWY_INLINE std::int64_t keys_seen(const ScoreBlock<T>& block, std::int64_t query) {
  return std::min(block.keys, block.diagonal + query + kLanes<T>);
}

template <class T>
HWY_INLINE void clear_unseen(const ScoreBlock<T>& block, std::int64_t query, T* values) {
  for (std::int64_t key = keys_seen(block, query); key < block.keys; ++key)
    StoreU(Zero(Tag<T>()), Tag<T>(), values + key * kBlockQueries + query);
}

template <class T>
void attention_weights(const ScoreBlock<T>& given) {
  const ScoreBlock<T> block = given;
  const Tag<T> d;
  const Vector<T> scale = Set(d, block.scale);
  const Vector<T> lowest = Set(d, -std::numeric_limits<T>::infinity());
  for_each_vector<T>(block.queries, [&](std::int64_t query, std::int64_t length) REEL_LAMBDA {
    T* const scores = block.scores + query;
    const std::int64_t keys = keys_seen(block, query);
    Vector<T> greatest = lowest;
    for (std::int64_t key = 0; key < keys; ++key) {
      Vector<T> score = Mul(load(scores + key * kBlockQueries, length), scale);
      if (block.mask != nullptr) score = Add(score, load(block.mask + key * kBlockQueries + query, length));
      if (const std::int64_t hidden = key - block.diagonal - query; hidden > 0)
        score = IfThenElse(FirstN(d, hidden), lowest, score);
      StoreU(score, d, scores + key * kBlockQueries);
      greatest = Max(greatest, score);  // NaN may or may not win, and reaches the sum either way
    }
    greatest = IfThenZeroElse(Eq(greatest, lowest), greatest);
    const Vector<T> sum = sum_over_keys<T>(keys, [&](std::int64_t key) REEL_LAMBDA {
      const Vector<T> term = exp_of_nonpositive(Sub(LoadU(d, scores + key * kBlockQueries), greatest));
      StoreU(term, d, scores + key * kBlockQueries);
      return term;
    });
    const Vector<T> inverse = IfThenZeroElse(Eq(sum, Zero(d)), Div(Set(d, 1), sum));
    for (std::int64_t key = 0; key < keys; ++key)
      StoreU(Mul(LoadU(d, scores + key * kBlockQueries), inverse), d, scores + key * kBlockQueries);
    clear_unseen(block, query, block.scores);
  });
}

template <class T>
void attention_weights_backward(const ScoreBlock<T>& given, T* gradient) {
  const ScoreBlock<T> block = given;
  const Tag<T> d;
  for_each_vector<T>(block.queries, [&](std::int64_t query, std::int64_t length) REEL_LAMBDA {
    const auto at = [&](const T* values, std::int64_t key)
                        REEL_LAMBDA { return load(values + key * kBlockQueries + query, length); };
    const std::int64_t keys = keys_seen(block, query);
    const Vector<T> mean = sum_over_keys<T>(
        keys, [&](std::int64_t key) REEL_LAMBDA { return Mul(at(block.scores, key), at(gradient, key)); });
    for (std::int64_t key = 0; key < keys; ++key) {
      const Vector<T> of_score = Mul(at(block.scores, key), Sub(at(gradient, key), mean));
      StoreU(Mul(of_score, Set(d, block.scale)), d, gradient + key * kBlockQueries + query);
    }
    clear_unseen(block, query, gradient);
  });
}

template <class T>
void fill_for(Routines<T>& routines) {
  static_assert(kBlockQueries % kLanes<T> == 0);
  routines.attention_weights = attention_weights<T>;
  routines.attention_weights_backward = attention_weights_backward<T>;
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
void add_attention(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
