// Moving the pieces of a product between its matrices and small, flat buffers.
// Highway includes this once for each target.
#if defined(REEL_SIMD_TILES) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_SIMD_TILES
#undef REEL_SIMD_TILES
#else
#define REEL_SIMD_TILES
#endif

#include <reel/cpu/parallel.h>
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/vectors-inl.h>

#include <algorithm>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {

inline constexpr bool kManyRegisters = (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) || HWY_ARCH_ARM_A64;

#if HWY_TARGET != HWY_SCALAR
/// Transposes 4 columns of as many rows as `D` has lanes, 4 or 8.
template <bool Adds, class D>
HWY_INLINE void transpose_block(D d, const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride) {
  const auto get = [&](int row) REEL_LAMBDA {
    const auto four = LoadU(Full128<float>(), from + row * from_stride);
    if constexpr (MaxLanes(D()) == 4) {
      return four;
    } else {
      return Combine(d, LoadU(Half<D>(), from + (row + 4) * from_stride), four);
    }
  };
  const auto put = [&](int row, Vec<D> value) REEL_LAMBDA {
    StoreU(Adds ? Add(value, LoadU(d, to + row * to_stride)) : value, d, to + row * to_stride);
  };
  const Vec<D> even_low = InterleaveLower(d, get(0), get(2));
  const Vec<D> even_high = InterleaveUpper(d, get(0), get(2));
  const Vec<D> odd_low = InterleaveLower(d, get(1), get(3));
  const Vec<D> odd_high = InterleaveUpper(d, get(1), get(3));
  put(0, InterleaveLower(d, even_low, odd_low));
  put(1, InterleaveUpper(d, even_low, odd_low));
  put(2, InterleaveLower(d, even_high, odd_high));
  put(3, InterleaveUpper(d, even_high, odd_high));
}
#endif

/// Sets `to[j][i]` to `from[i][j]`, or adds that to it.
template <bool Adds, class T>
HWY_INLINE void transpose(const T* from, std::int64_t from_stride, std::int64_t rows, std::int64_t columns, T* to,
                          std::int64_t to_stride) {
  for (std::int64_t j = 0; j < columns; j += 4) {
    std::int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
    if constexpr (sizeof(T) == 4) {
      const auto blocks = [&](auto d) REEL_LAMBDA {
        constexpr auto kHeight = static_cast<std::int64_t>(MaxLanes(decltype(d)()));
        for (; i + kHeight <= rows; i += kHeight)
          transpose_block<Adds>(d, from + i * from_stride + j, from_stride, to + j * to_stride + i, to_stride);
      };
      if (j + 4 <= columns) {
        blocks(CappedTag<T, 8>());
        blocks(Full128<T>());
      }
    }
#endif
    for (; i < rows; ++i) {
      for (std::int64_t column = j; column < std::min(j + 4, columns); ++column) {
        T& out = to[column * to_stride + i];
        out = Adds ? out + from[i * from_stride + column] : from[i * from_stride + column];
      }
    }
  }
}

/// Calls `visit(done, offset, length)` for each stretch of `count` columns from `first` that is flat in memory.
template <class Visit>
HWY_INLINE void for_each_run(const Axis& columns, std::int64_t first, std::int64_t count, const Visit& visit) {
  if (columns.table == nullptr) {
    visit(0, first, count);
    return;
  }
  for (std::int64_t done = 0, room = columns.run - first % columns.run; done < count;
       done += room, room = columns.run) {
    visit(done, columns.table[first + done], std::min(room, count - done));
  }
}

/// A rectangle of a matrix.
struct Tile {
  std::int64_t row;
  std::int64_t rows;
  std::int64_t column;
  std::int64_t columns;
};

/// Fetches a tile into the cache a little at a time, while other work goes on. One that is flat along neither axis is
/// left alone.
class Lookahead {
 public:
  Lookahead() = default;

  /// It is done after so many turns.
  template <class T>
  Lookahead(const Matrix<const T>& matrix, const Tile& tile, std::int64_t turns) {
    const bool by_rows = matrix.columns.stride == 1;
    if (matrix.rows.table != nullptr || (!by_rows && matrix.rows.stride != 1) || tile.rows == 0 || tile.columns == 0)
      return;
    constexpr auto kSize = static_cast<std::int64_t>(sizeof(T));
    run_ = reinterpret_cast<const char*>(matrix.data + matrix.rows[tile.row] + matrix.columns[tile.column]);
    stride_ = (by_rows ? matrix.rows : matrix.columns).stride * kSize;
    bytes_ = (by_rows ? tile.columns : tile.rows) * kSize;
    lines_left_ = (by_rows ? tile.rows : tile.columns) * ceil_div(bytes_, kLine);
    lines_per_turn_ = ceil_div(lines_left_, std::max<std::int64_t>(turns, 1));
  }

  template <class T>
  Lookahead(const Stretches<T>& wanted, std::int64_t turns)
      : Lookahead(Matrix<const T>{wanted.first, {wanted.stride}, {1}}, {0, wanted.count, 0, wanted.length}, turns) {}

  /// By lines rather than whole runs: on Intel's processors a burst of fetches holds up the loads behind it.
  HWY_INLINE void advance() {
    if (lines_left_ == 0) return;
    const std::int64_t lines = std::min(lines_left_, lines_per_turn_);
    lines_left_ -= lines;
    std::int64_t place = place_;
    for (std::int64_t i = 0; i < lines; ++i, place += kLine) {
      if (place >= bytes_) {
        run_ += stride_;
        place = 0;
      }
      __builtin_prefetch(run_ + place, 0, 2);
    }
    place_ = place;
  }

 private:
  static constexpr std::int64_t kLine = 64;

  const char* run_ = nullptr;
  std::int64_t place_ = 0;  // in that run
  std::int64_t stride_ = 0;
  std::int64_t bytes_ = 0;  // of each run
  std::int64_t lines_left_ = 0;
  std::int64_t lines_per_turn_ = 0;
};

/// Copies a tile of `b` into aligned rows of `width` elements, a whole number of vectors, padded with zeros.
template <class T>
HWY_NOINLINE void pack(const Matrix<const T> b, const Tile tile, const std::int64_t width, T* const packed) {
  const Tag<T> d;
  const bool flat = b.columns.table == nullptr && b.columns.stride == 1;
  for (std::int64_t j = (tile.columns + (flat ? kLanes<T> - 1 : 0)) / kLanes<T> * kLanes<T>; j < width;
       j += kLanes<T>) {
    for (std::int64_t i = 0; i < tile.rows; ++i) Store(Zero(d), d, packed + i * width + j);
  }
  if (flat || b.columns.table != nullptr) {
    for_each_run(b.columns, tile.column, tile.columns,
                 [&](std::int64_t done, std::int64_t offset, std::int64_t length) REEL_LAMBDA {
                   if (length == width && b.rows.table == nullptr) {
                     const T* from = b.data + tile.row * b.rows.stride + offset;
                     for (T *to = packed, *end = packed + tile.rows * width; to != end;
                          to += width, from += b.rows.stride) {
                       for (std::int64_t j = 0; j < width; j += kLanes<T>) Store(LoadU(d, from + j), d, to + j);
                     }
                     return;
                   }
                   const bool spills = done + (length + kLanes<T> - 1) / kLanes<T> * kLanes<T> > width;
                   for (std::int64_t i = 0; i < tile.rows; ++i) {
                     const T* from = b.data + b.rows[tile.row + i] + offset;
                     T* to = packed + i * width + done;
                     // The zeros after a run's end are padding, or else the next run overwrites them.
                     for_each_vector<T>(length, [&](std::int64_t j, std::int64_t part) REEL_LAMBDA {
                       store(load(from + j, part), to + j, spills ? part : kLanes<T>);
                     });
                   }
                 });
    return;
  }
  const T* first = b.data + b.rows[tile.row] + tile.column * b.columns.stride;
  if (b.rows.stride == 1) {
    for (std::int64_t i = 0; i < tile.rows; i += 64) {
      transpose<false>(first + i, b.columns.stride, tile.columns, std::min<std::int64_t>(64, tile.rows - i),
                       packed + i * width, width);
    }
    return;
  }
  for (std::int64_t i = 0; i < tile.rows; ++i) {
    for (std::int64_t j = 0; j < tile.columns; ++j)
      packed[i * width + j] = first[i * b.rows.stride + j * b.columns.stride];
  }
}

/// What to do with a tile's sums.
struct Delivery {
  bool adds;      ///< To what `c` holds.
  bool finishes;  ///< They are the last along k, so bias and relu follow.
};

template <class T>
HWY_INLINE bool has_flat_rows(const Product<T>& p) {
  return (p.c.columns.stride == 1 || p.c.columns.table != nullptr) &&
         (p.bias.data == nullptr || (p.bias.rows.stride == 0 && p.bias.columns.stride == 1));
}

template <class T>
HWY_INLINE void deliver_vector(Vector<T> value, T* out, std::int64_t length, bool adds, const T* bias, bool rectified) {
  if (adds) value = Add(value, load(out, length));
  if (bias != nullptr) value = Add(value, load(bias, length));
  store(rectified ? relu(value) : value, out, length);
}

/// Neighbouring patches of an image overlap, and a load that straddles two recent stores must wait for both. So the
/// rows are taken far apart.
template <class T>
HWY_INLINE void add_to_rows(const T* sums, std::int64_t width, const Tile& tile, std::int64_t length, T* c, Axis rows) {
  const std::int64_t gap = rows.table != nullptr ? 8 : 1;
  for (std::int64_t phase = 0; phase < gap; ++phase) {
    for (std::int64_t i = phase; i < tile.rows; i += gap) {
      T* const out = c + rows[tile.row + i];
      const T* const terms = sums + i * width;
      for_each_vector<T>(length, [&](std::int64_t j, std::int64_t part) REEL_LAMBDA {
        store(Add(load(terms + j, part), load(out + j, part)), out + j, part);
      });
    }
  }
}

/// For rows of at most one vector.
template <class T>
HWY_INLINE void set_narrow_rows(const T* sums, std::int64_t width, std::int64_t rows, std::int64_t length, T* c,
                                std::int64_t stride, const T* bias, bool rectified) {
  const Vector<T> shift = bias != nullptr ? load(bias, length) : Neg(Zero(Tag<T>()));  // which changes no bit
  for (std::int64_t i = 0; i < rows; ++i, sums += width, c += stride) {
    const Vector<T> value = Add(load(sums, length), shift);
    store(rectified ? relu(value) : value, c, length);
  }
}

/// Writes sums, in rows `width` apart, to a tile of a `c` with any strides.
template <class T>
HWY_NOINLINE void deliver(const Product<T>& p, const Tile tile, const Delivery how, const T* const sums,
                          const std::int64_t width) {
  const Matrix<T> c = p.c;
  const Matrix<const T> bias = how.finishes ? p.bias : Matrix<const T>();
  const bool rectified = how.finishes && p.relu;
  if (has_flat_rows(p)) {
    for_each_run(
        c.columns, tile.column, tile.columns,
        [&](std::int64_t done, std::int64_t offset, std::int64_t length) REEL_LAMBDA {
          if (how.adds && bias.data == nullptr && !rectified) {
            add_to_rows(sums + done, width, tile, length, c.data + offset, c.rows);
            return;
          }
          if (length <= kLanes<T> && !how.adds && c.rows.table == nullptr) {
            set_narrow_rows(sums + done, width, tile.rows, length, c.data + c.rows[tile.row] + offset, c.rows.stride,
                            bias.data != nullptr ? bias.data + tile.column + done : nullptr, rectified);
            return;
          }
          for (std::int64_t i = 0; i < tile.rows; ++i) {
            T* out = c.data + c.rows[tile.row + i] + offset;
            for_each_vector<T>(length, [&](std::int64_t j, std::int64_t part) REEL_LAMBDA {
              const T* shift = bias.data != nullptr ? bias.data + tile.column + done + j : nullptr;
              deliver_vector(load(sums + i * width + done + j, part), out + j, part, how.adds, shift, rectified);
            });
          }
        });
    return;
  }
  T* const corner = c.data + c.rows[tile.row] + tile.column * c.columns.stride;
  if (c.rows.stride == 1 && (bias.data == nullptr || bias.rows.stride == 1)) {
    if (how.adds) {
      transpose<true>(sums, width, tile.rows, tile.columns, corner, c.columns.stride);
    } else {
      transpose<false>(sums, width, tile.rows, tile.columns, corner, c.columns.stride);
    }
    for (std::int64_t j = 0; j < tile.columns && (bias.data != nullptr || rectified); ++j) {
      T* out = corner + j * c.columns.stride;
      for_each_vector<T>(tile.rows, [&](std::int64_t i, std::int64_t part) REEL_LAMBDA {
        const T* shift =
            bias.data != nullptr ? bias.data + tile.row + i + (tile.column + j) * bias.columns.stride : nullptr;
        deliver_vector(load(out + i, part), out + i, part, false, shift, rectified);
      });
    }
    return;
  }
  for (std::int64_t i = 0; i < tile.rows; ++i) {
    for (std::int64_t j = 0; j < tile.columns; ++j) {
      T& out = corner[i * c.rows.stride + j * c.columns.stride];
      T value = how.adds ? sums[i * width + j] + out : sums[i * width + j];
      if (bias.data != nullptr)
        value += bias.data[(tile.row + i) * bias.rows.stride + (tile.column + j) * bias.columns.stride];
      out = rectified && value <= 0 ? 0 : value;
    }
  }
}

}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
