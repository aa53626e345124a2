// The SIMD loops, on plain pointers. Each is compiled for every target, and `load` picks one set for the process.
#pragma once

#include <reel/core/internal/cell.h>

#include <cstdint>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

namespace reel::cpu::simd {

/// Computes a pointwise op on flat arrays of one type. The output may be one of the inputs.
using Loop = void (*)(void* out, const void* const* in, std::int64_t count);

struct PointwiseLoops {
  const char* op;
  Loop float32;
  Loop float64;
};

enum class Fold : std::uint8_t { sum, max, min };

/// Where the rows or the columns of a matrix begin: a stride apart, or at offsets from a table.
struct Axis {
  std::int64_t stride = 0;
  const std::int64_t* table = nullptr;
  std::int64_t run = 1;  ///< The table's offsets rise by one within each stretch of this many.

  std::int64_t operator[](std::int64_t i) const { return table != nullptr ? table[i] : i * stride; }
};

/// Element (i, j) is at `data[rows[i] + columns[j]]`. With tables, that describes a convolution's patches in place.
template <class T>
struct Matrix {
  T* data = nullptr;
  Axis rows;
  Axis columns;
};

/// Stretches of memory that lie evenly apart.
template <class T>
struct Stretches {
  const T* first;
  std::int64_t count;
  std::int64_t length;
  std::int64_t stride;
};

inline constexpr std::size_t kMostWanted = 4;

/// c = relu(a b + bias), or c += a b. In each routine for it, an element's sum runs in an order that depends on `k`
/// alone, so a product can be cut along `m` and `n` at will.
template <class T>
struct Product {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Matrix<const T> a;
  Matrix<const T> b;
  Matrix<T> c;
  Matrix<const T> bias = {};
  bool relu = false;
  bool accumulate = false;
  const T* packed_b = nullptr;  ///< For `multiply` alone, and not to be cut along `n`: what `pack_b` made of `b`.
  /// What the caller will use next. The tiles fetch it while they compute, unless their own operands need that.
  std::span<const Stretches<T>> wanted = {};
};

inline constexpr int kShallowDepth = 6;

/// A float product whose sides are all this long is large.
inline constexpr std::int64_t kLargeSide = 384;

/// The sparse routine works on tiles of `c` that stay in L2: so many rows, and twice the columns if it has only half.
inline constexpr std::int64_t kSparseRows = 128;
template <class T>
constexpr std::int64_t sparse_columns(std::int64_t m) {
  return (m > kSparseRows / 2 ? 1152 : 2304) / sizeof(T);
}

/// One axis of a sliding window.
struct Window {
  std::int64_t input;
  std::int64_t output;
  std::int64_t size;
  std::int64_t stride;
  std::int64_t padding;
  std::int64_t dilation = 1;

  /// The cells of the input that an undilated window covers.
  std::int64_t begin(std::int64_t at) const { return at * stride > padding ? at * stride - padding : 0; }
  std::int64_t end(std::int64_t at) const {
    return at * stride - padding + size < input ? at * stride - padding + size : input;
  }
};

/// Where a convolution's patches lie in a channels-last image: tap t of pixel p is at `pixels[p] + taps[t]`.
/// Each channel has a filter of its own. Weights have a row for each tap, and results one for each pixel.
struct ChannelPatches {
  const std::int64_t* pixels;
  std::int64_t pixel_count;
  const std::int64_t* taps;
  std::int64_t tap_count;
  std::int64_t channels;  ///< To be worked on.
  std::int64_t stride;    ///< Of those rows.
};

/// One row of the output of max pooling, channels last.
template <class T>
struct PoolRow {
  const T* image;
  std::int64_t channels;
  std::int64_t top;
  std::int64_t bottom;
  Window across;
  T* maxima;
  std::int32_t* cells;
};

/// One image's gradient, for windows that lie side by side and cover it.
template <class T>
struct TiledPoolGradient {
  Window down;
  Window across;
  std::int64_t channels;
  const T* grad;
  const std::int32_t* cells;
  T* image;
};

/// One step of a recurrent cell for one sample. Each pointer is to blocks of `units`.
template <class T>
struct CellStep {
  reel::detail::Cell cell;
  std::int64_t units;
  const T* input;    ///< The input's product, with its bias.
  const T* product;  ///< The hidden state's, likewise.
  T* state;          ///< Replaced by the next one.
  T* saved;
  T* output;
};

/// The gradients of the same.
template <class T>
struct CellGradient {
  reel::detail::Cell cell;
  std::int64_t units;
  const T* saved;
  const T* output;  ///< Null for zeros.
  T* state;         ///< Replaced by what reaches the earlier state other than through the product.
  T* input;
  T* product;
};

/// Attention's scores for a few queries, with a row of kBlockQueries for each key.
inline constexpr std::int64_t kBlockQueries = 32;
template <class T>
struct ScoreBlock {
  T* scores;
  const T* mask;  ///< Added after scaling; may be null.
  std::int64_t keys;
  std::int64_t queries;
  std::int64_t diagonal;  ///< Query i sees no key after this + i.
  T scale;
};

template <class T>
struct NormRows {
  const T* x;
  const T* weight;  ///< May be null.
  std::int64_t rows;
  std::int64_t length;
  bool centres;
  double eps;
};

/// The mean's estimate and rest, the scale, the means of grad and grad y, and the result's factor and shift.
inline constexpr int kStatistics = 7;
inline constexpr int kMoments = 4;  ///< The sums of d, d d, grad and grad d, where d is x less the estimate.

/// An array as rows of `width`, of which the last may be short, with statistics for each column.
template <class T>
struct NormColumns {
  const T* x;
  const T* grad;  ///< Null in the forward pass.
  std::int64_t count;
  std::int64_t width;
  const T* statistics;
  std::int64_t pitch;  ///< From one statistic or moment to the next: whole vectors.
};

struct SgdStep {
  double lr;
  double momentum;
  double weight_decay;
  bool nesterov;
};

struct AdamStep {
  double step_size;           // the learning rate, with the mean's bias correction
  double inverse_correction;  // of the root of the mean square
  double beta1;
  double beta2;
  double eps;
  double weight_decay;  // added to the gradient
  double shrink;        // multiplies the parameter
};

template <class T>
struct Routines {
  /// Folds at least one element. NaN wins a max or a min.
  T (*fold)(Fold kind, const T* x, std::int64_t count);
  /// The same for each of some rows. With `squares`, it adds up those.
  void (*fold_each)(Fold kind, bool squares, const Stretches<T>& rows, T* out);
  /// Of at least one element.
  T (*sum_every_other)(const T* x, std::int64_t count);
  /// Folds at least one row into one, which may be the first.
  void (*fold_rows)(Fold kind, const T* x, std::int64_t rows, std::int64_t stride, std::int64_t columns, T* out);

  /// For each row, its maximum and the sum of exp(x - maximum).
  void (*softmax_statistics)(const T* x, std::int64_t rows, std::int64_t columns, T* maxima, T* sums);
  /// exp(x - maximum) * scale, with a maximum and a scale for each row.
  void (*scaled_exp)(const T* x, std::int64_t rows, std::int64_t columns, const T* maxima, const T* scales, T* out);
  void (*softmax)(const T* x, std::int64_t rows, std::int64_t columns, T* out);
  void (*log)(const T* x, std::int64_t count, T* out);

  /// Tables may serve `a`, and the rows of a `c` whose rows are flat.
  void (*multiply)(const Product<T>& product);
  /// For many products with one `b` and an `a` whose rows are flat. It fills `k` times `n` rounded up to whole vectors.
  void (*pack_b)(const Matrix<const T>& b, std::int64_t k, std::int64_t n, T* packed);
  /// For k > 0, with `a`'s rows and `b`'s columns flat, and no tables.
  void (*multiply_by_dots)(const Product<T>& product);
  /// For m = 1 and k > 0, with `b`'s rows flat and no tables.
  void (*multiply_row)(const Product<T>& product);
  /// For 1 to kShallowDepth terms, no tables, and a `c` and a bias with flat rows. It does not accumulate.
  void (*multiply_shallow)(const Product<T>& product);
  /// For k > 0 and an `a` that is mostly zeros. Tables may serve both axes of `b`, and both of `c`.
  void (*multiply_sparse)(const Product<T>& product);

  /// The bias may be null.
  void (*depthwise)(const ChannelPatches& patches, const T* image, const T* weight, const T* bias, bool relu, T* out);
  /// Adds to `image_grad`.
  void (*depthwise_input_gradient)(const ChannelPatches& patches, const T* grad, const T* weight, T* image_grad);
  void (*depthwise_weight_gradient)(const ChannelPatches& patches, const T* grad, const T* image, T* weight_grad);

  void (*max_pool)(const PoolRow<T>& row);
  /// Null for float64.
  void (*max_pool_backward)(const TiledPoolGradient<T>& pool);

  void (*cell)(const CellStep<T>& step);
  void (*cell_backward)(const CellGradient<T>& step);

  /// Replaces the scores by their softmax over the keys, or by zeros for a query that sees none.
  void (*attention_weights)(const ScoreBlock<T>& block);
  /// Then replaces the gradient of those weights by that of the scores.
  void (*attention_weights_backward)(const ScoreBlock<T>& block, T* gradient);

  /// The bias may be null.
  void (*normalize)(const NormRows<T>& rows, const T* bias, T* out);
  /// Adds to `weight_grad`, if there is a weight.
  void (*normalize_backward)(const NormRows<T>& rows, const T* grad, T* x_grad, T* weight_grad);

  void (*add_moments)(const NormColumns<T>& columns, double* sums);
  /// Gives y, scaled and shifted, or the gradient of x if there is one of that. It may overwrite either input.
  void (*standardize)(const NormColumns<T>& columns, T* out);

  void (*sgd)(const SgdStep& step, T* parameter, const T* gradient, T* velocity, std::int64_t count);
  void (*adam)(const AdamStep& step, T* parameter, const T* gradient, T* mean, T* mean_square, std::int64_t count);

  std::int64_t lanes;
};

/// c = a b, wrapping around, with no tables and `c`'s rows flat.
template <class T>
using IntegerProduct = void (*)(const Product<T>& product);

/// For rows of packed weights in one encoding.
struct PackedRoutines {
  int encoding;
  void (*decode)(const std::uint8_t* row, std::int64_t columns, float* out);
  /// The dot product of `x` with each of `count` rows.
  void (*dots)(const std::uint8_t* rows, std::int64_t count, const float* x, std::int64_t columns, float* out);
};

struct Table {
  std::string target;
  std::vector<PointwiseLoops> pointwise;
  std::vector<PackedRoutines> packed;
  Routines<float> float32;
  Routines<double> float64;
  std::tuple<IntegerProduct<std::uint8_t>, IntegerProduct<std::uint32_t>, IntegerProduct<std::uint64_t>>
      integer_products;
};

/// Picks the best target that the processor has and REEL_SIMD allows.
const Table& load();

extern const Table* loaded;

template <class T>
const Routines<T>& routines() {
  if constexpr (std::is_same_v<T, float>) {
    return loaded->float32;
  } else {
    return loaded->float64;
  }
}

// Each file adds its routines for the chosen target.
void add_attention(Table& table);
void add_cells(Table& table);
void add_depthwise(Table& table);
void add_folds(Table& table);
void add_integer_products(Table& table);
void add_normalization(Table& table);
void add_pointwise(Table& table);
void add_pooling(Table& table);
void add_products(Table& table);
void add_quantized(Table& table);
void add_softmax(Table& table);
void add_sparse_products(Table& table);
void add_thin_products(Table& table);
void add_shallow_products(Table& table);
void add_updates(Table& table);

}  // namespace reel::cpu::simd
