// The SIMD loops that move, convert, count and draw elements. `load` picks them with those of routines.h.
#pragma once

#include <reel/core/dtype.h>
#include <reel/cpu/simd/routines.h>

#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

namespace reel::cpu::simd {

/// A copy of a matrix, with strides in elements. The two sides may be the same, but do not otherwise overlap.
struct Plane {
  void* to;
  const void* from;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t to_row;
  std::int64_t to_column;
  std::int64_t from_row;
  std::int64_t from_column;
};

/// A pointwise op's loop on inputs and an output in their own dtypes.
struct TypedLoop {
  const char* op;
  DType in;  ///< Except for the condition of `where`, which is bool.
  DType out;
  Loop loop;
  bool wraps = false;  ///< So that an input of a wider integer dtype may first be cut down to `in`.
};

/// An op's loops for when one of its two inputs is a single value, by the number of that input. Of three inputs, it is
/// the last two together, and the second loop.
struct ConstantLoops {
  const char* op;
  Loop float32[2];
  Loop float64[2];
};

inline constexpr int kDTypes = static_cast<int>(DType::float64) + 1;
inline constexpr std::int64_t kMostRanked = 96;

/// Finds the place of each key in a stable sort. Both arrays have room for kMostRanked.
template <class T>
using Rank = void (*)(const T* keys, std::int64_t count, T* places);

/// Joins the rows, each of at least 64 bytes, that begin `offsets` bytes after `from`. It fetches them ahead.
using CollectRows = void (*)(void* to, const void* from, const std::int64_t* offsets, std::int64_t count,
                             std::int64_t bytes);

struct ArrayRoutines {
  void (*copy)(void* to, const void* from, std::int64_t bytes);
  CollectRows collect_near_rows;
  CollectRows collect_far_rows;  ///< For those in main memory.
  /// A copy that writes past the caches. Other threads may not see it before `end_streams`.
  void (*stream)(void* to, const void* from, std::int64_t bytes);
  void (*end_streams)();
  /// For elements of 1, 2, 4 and 8 bytes.
  void (*move[4])(const Plane& plane);
  /// By the dtype made and the dtype read. Null where a plain loop is as good.
  void (*convert[kDTypes][kDTypes])(void* to, const void* from, std::int64_t count);

  std::vector<TypedLoop> typed;
  std::vector<ConstantLoops> with_constant;
  /// Products of complex numbers. The count is of their parts.
  PointwiseLoops complex_mul;

  /// As `Routines::fold` and `fold_rows`. A sum wraps around.
  std::int64_t (*fold)(Fold kind, const std::int64_t* x, std::int64_t count);
  void (*fold_rows)(Fold kind, const std::int64_t* x, std::int64_t rows, std::int64_t stride, std::int64_t columns,
                    std::int64_t* out);
  /// `start`, `start + step` and so on, which wrap around.
  void (*count_up)(std::uint64_t start, std::uint64_t step, std::int64_t count, std::int64_t* out);
  std::tuple<Rank<std::int32_t>, Rank<std::int64_t>> rank;
  /// How many of a few keys are less than each value, or with `or_equal` no greater.
  void (*count_below)(std::span<const float> keys, std::span<const float> values, bool or_equal, std::int64_t* out);

  /// Blocks of Philox from number `first` on, each as two words. `count` is a multiple of 16.
  void (*philox)(std::uint64_t seed, std::uint64_t draw, std::uint64_t first, std::int64_t count, std::uint64_t* words);
};

extern const ArrayRoutines* loaded_arrays;

inline const ArrayRoutines& arrays() { return *loaded_arrays; }

// Each file adds its routines for the chosen target.
void add_halves(ArrayRoutines& table);
void add_integers(ArrayRoutines& table);
void add_moves(ArrayRoutines& table);
void add_philox(ArrayRoutines& table);
void add_pointwise_forms(ArrayRoutines& table);

}  // namespace reel::cpu::simd
