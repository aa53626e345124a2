// The innermost loops of the direct product: tiles of sums in registers, with bias and relu applied on the way out.
// Highway includes this once for each target.
#if defined(REEL_SIMD_REGISTER_TILES) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_SIMD_REGISTER_TILES
#undef REEL_SIMD_REGISTER_TILES
#else
#define REEL_SIMD_REGISTER_TILES
#endif

#include <reel/cpu/simd/tiles-inl.h>

#include <algorithm>
#include <span>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {

// A tile has as many sums as the registers hold beside one row of `b` and one value of `a`.
inline constexpr int kUsualWidth = kManyRegisters ? 4 : 2;  // in vectors
inline constexpr int kUsualHeight = 6;
constexpr int tile_height(int width) {
  if (width == 1 || (width == 2 && kManyRegisters)) return 8;
  return width == 3 && !kManyRegisters ? 4 : kUsualHeight;
}
template <class T>
inline constexpr std::int64_t kUsualColumns = kUsualWidth * kLanes<T>;

/// Some processors run a vector of 512 bits as two of 256, and on the others half a vector is no slower.
inline constexpr bool kHalvesAreQuicker = kLanes<float> == 16;

/// How many steps along k a tile takes between two turns of its lookaheads. Wide vectors make a step long,
/// and a long turn asks for more lines at once than the processor can fetch.
inline constexpr std::int64_t kStepsPerTurn = kLanes<float> == 16 ? 32 : 128;

/// Panels of `b` of one width, side by side. If the columns do not fill the last vector, it overlaps the one before.
/// A panel narrower than a vector must be padded.
template <class T>
struct Strip {
  const T* b;
  std::int64_t b_stride;  ///< From one step along k to the next.
  std::int64_t b_next;    ///< From one panel to the next.
  std::int64_t column;
  std::int64_t panels;
  std::int64_t vectors;  ///< Of each panel.
  std::int64_t columns;  ///< Likewise.
  T* copy = nullptr;     ///< For panels of the usual width: the first tile packs them here, for the others to read.
};

/// What the tiles of some rows, and of one block along k, have in common.
template <class T>
struct Band {
  const T* a;
  Axis a_rows;
  const std::int64_t* a_offsets;  ///< For each step along k.
  std::int64_t depth;
  std::span<Lookahead> ahead;
  T* c;
  Axis c_rows;
  const T* bias = nullptr;
  bool adds = false;
  bool rectified = false;
  bool fetches_c = false;  ///< While a tile computes.
};

/// The processor does not foresee the reads of a panel that takes one cache line from each row of `b`, so the tile that
/// packs it fetches this many rows ahead. It stops at the last: to fetch from an unmapped page is slow.
inline constexpr std::int64_t kRowsAhead = 16;

/// With `Halved`, the last of the `Width` vectors has half the lanes.
template <int Height, int Width, bool Halved, class T>
class Sums {
 public:
  HWY_INLINE explicit Sums(std::int64_t columns)
      : last_(Width > 1 ? columns - kLastLanes : 0), length_(Width > 1 ? kLastLanes : columns) {
    for_each([](auto& sum, int /*row*/, std::int64_t /*place*/)
                 REEL_LAMBDA { sum = Zero(DFromV<std::remove_reference_t<decltype(sum)>>()); });
  }

  template <bool Copies>
  HWY_INLINE void compute(const Band<T>& band, const T* const (&a)[Height], const T* b, std::int64_t b_stride,
                          T* copy) {
    const Tag<T> d;
    const std::int64_t* const offsets = band.a_offsets;
    for (std::int64_t first = 0, stop = 0; first < band.depth; first = stop) {
      stop = band.depth;
      if (!band.ahead.empty()) {
        for (Lookahead& each : band.ahead) each.advance();
        stop = std::min(stop, first + kStepsPerTurn);
      }
      // Unrolled by hand, this would make g++ spill sums.
#pragma GCC unroll 4
      for (std::int64_t step = first; step < stop; ++step, b += b_stride) {
        Vector<T> right[Width];
#pragma GCC unroll 4
        for (int v = 0; v < Width - 1; ++v) right[v] = LoadU(d, b + v * kLanes<T>);
        const Last last_right = LoadU(LastTag(), b + last_);
#pragma GCC unroll 8
        for (int i = 0; i < Height; ++i) {
          const Vector<T> left = Set(d, a[i][offsets[step]]);
#pragma GCC unroll 4
          for (int v = 0; v < Width - 1; ++v) sums_[i][v] = MulAdd(left, right[v], sums_[i][v]);
          if constexpr (Halved) {
            lasts_[i] = MulAdd(LowerHalf(left), last_right, lasts_[i]);
          } else {
            lasts_[i] = MulAdd(left, last_right, lasts_[i]);
          }
        }
        if constexpr (Copies) {
          if (Width * kLanes<T> * sizeof(T) <= 64 && step + kRowsAhead < band.depth)
            __builtin_prefetch(b + kRowsAhead * b_stride, 0, 2);
          right[Width - 1] = last_right;
#pragma GCC unroll 4
          for (int v = 0; v < Width; ++v, copy += kLanes<T>) Store(right[v], d, copy);
        }
      }
    }
  }

  HWY_INLINE void set(T* const (&c)[Height], std::int64_t column, const T* bias, bool rectified) {
    if (bias != nullptr)
      for_each([&](auto& sum, int /*row*/, std::int64_t place) REEL_LAMBDA { add_to(sum, bias + column + place); });
    if (rectified) for_each([](auto& sum, int /*row*/, std::int64_t /*place*/) REEL_LAMBDA { sum = relu(sum); });
    for_each([&](auto sum, int row, std::int64_t place) REEL_LAMBDA { put(sum, c[row] + column + place); });
  }

  /// A row at a time, since the rows of a `c` with a table may overlap.
  HWY_INLINE void add(T* const (&c)[Height], std::int64_t rows, std::int64_t column, const T* bias, bool rectified) {
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) {
      if (i >= rows) break;
      for_row(i, [&](auto& sum, int row, std::int64_t place) REEL_LAMBDA {
        add_to(sum, c[row] + column + place);
        if (bias != nullptr) add_to(sum, bias + column + place);
        if (rectified) sum = relu(sum);
      });
      for_row(i, [&](auto sum, int row, std::int64_t place) REEL_LAMBDA { put(sum, c[row] + column + place); });
    }
  }

 private:
  static constexpr std::int64_t kLastLanes = kLanes<T> / (Halved ? 2 : 1);
  using LastTag = CappedTag<T, kLastLanes>;
  using Last = Vec<LastTag>;

  template <class Visit>
  HWY_INLINE void for_row(int row, const Visit& visit) {
#pragma GCC unroll 4
    for (int v = 0; v < Width - 1; ++v) visit(sums_[row][v], row, v * kLanes<T>);
    visit(lasts_[row], row, last_);
  }

  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) {
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) for_row(i, visit);
  }

  template <class V>
  HWY_INLINE void add_to(V& sum, const T* from) const {
    if constexpr (Width == 1) {
      sum = Add(sum, load(from, length_));
    } else {
      sum = Add(sum, LoadU(DFromV<V>(), from));
    }
  }

  template <class V>
  HWY_INLINE void put(V sum, T* to) const {
    if constexpr (Width == 1) {
      store(sum, to, length_);
    } else {
      StoreU(sum, DFromV<V>(), to);
    }
  }

  Vector<T> sums_[Height][std::max(Width - 1, 1)];
  Last lasts_[Height];
  std::int64_t last_;
  std::int64_t length_;
};

/// Where some rows begin. Those past `end` repeat the last one.
template <int Height, class T>
HWY_INLINE void locate(T* data, const Axis& axis, std::int64_t row, std::int64_t end, T* (&rows)[Height]) {
  if (axis.table == nullptr && row + Height <= end) {
    rows[0] = data + row * axis.stride;
#pragma GCC unroll 8
    for (int i = 1; i < Height; ++i) rows[i] = rows[i - 1] + axis.stride;
  } else if (row + Height <= end) {
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) rows[i] = data + axis.table[row + i];
  } else {
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) rows[i] = data + axis[std::min(row + i, end - 1)];
  }
}

/// A few rows of `a` stay in L1 while they meet each panel in turn.
template <int Height, int Width, bool Halved, bool Copies = false, class T>
HWY_NOINLINE void compute_tiles(const Band<T>& band, const Strip<T>& strip, std::int64_t row, std::int64_t end) {
  constexpr std::int64_t kColumns = Width * kLanes<T>;
  for (; row < end; row += Height) {
    const T* a[Height];
    T* c[Height];
    locate(band.a, band.a_rows, row, end, a);
    locate(band.c, band.c_rows, row, end, c);
    for (std::int64_t panel = 0; panel < strip.panels; ++panel) {
      const std::int64_t column = strip.column + panel * kColumns;
      if (band.fetches_c) {
#pragma GCC unroll 8
        for (int i = 0; i < Height; ++i) {
#pragma GCC unroll 4
          for (std::size_t j = 0; j < kColumns; j += 64 / sizeof(T)) __builtin_prefetch(c[i] + column + j, 1);
        }
      }
      Sums<Height, Width, Halved, T> sums(strip.columns);
      sums.template compute<Copies>(band, a, strip.b + panel * strip.b_next, strip.b_stride,
                                    Copies ? strip.copy + panel * kColumns * band.depth : nullptr);
      if (band.adds) {
        sums.add(c, end - row, column, band.bias, band.rectified);
      } else {
        sums.set(c, column, band.bias, band.rectified);
      }
    }
  }
}

template <int Width, bool Halved = false, class T>
HWY_INLINE void compute_rows(const Band<T>& band, const Strip<T>& strip, std::int64_t row, std::int64_t end) {
  if constexpr (kHalvesAreQuicker && Width > 1 && !Halved) {
    if (strip.columns <= Width * kLanes<T> - kLanes<T> / 2) return compute_rows<Width, true>(band, strip, row, end);
  }
  constexpr int kHeight = tile_height(Width);
  if constexpr (kHeight > 4) {
    // 8 rows are quicker as 4 and 4 than as 6 and 2, since 2 rows have too few sums to keep the units busy.
    std::int64_t rest = (end - row) % kHeight;
    if (rest > 4) rest = 0;
    if (kHeight == 6 && (rest == 1 || rest == 2) && end - row > kHeight) rest += kHeight;
    if (row < end - rest) compute_tiles<kHeight, Width, Halved>(band, strip, row, end - rest);
    row = end - rest;
  }
  const std::int64_t single = (end - row) % 4 == 1 ? 1 : 0;
  if (row < end - single) compute_tiles<4, Width, Halved>(band, strip, row, end - single);
  if (single != 0) compute_tiles<1, Width, Halved>(band, strip, end - 1, end);
}

/// With a strip that is to be copied, there must be a tile's worth of rows.
template <class T>
void compute_strip(const Band<T>& band, const Strip<T>& strip, std::int64_t rows) {
  if (strip.copy != nullptr) {
    compute_tiles<kUsualHeight, kUsualWidth, false, true>(band, strip, 0, kUsualHeight);
    Strip<T> copied = strip;
    copied.b = strip.copy;
    copied.b_stride = kUsualColumns<T>;
    copied.b_next = kUsualColumns<T> * band.depth;
    const std::int64_t row = kUsualHeight;
    compute_rows<kUsualWidth>(band, copied, row, rows);
    return;
  }
  switch (strip.vectors) {
    case 1: compute_rows<1>(band, strip, 0, rows); break;
    case 2: compute_rows<2>(band, strip, 0, rows); break;
    case 3: compute_rows<3>(band, strip, 0, rows); break;
    default: compute_rows<kUsualWidth>(band, strip, 0, rows);
  }
}

}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
