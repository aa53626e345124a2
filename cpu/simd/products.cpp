// The direct matrix product. A block of `b` is packed to stay in L2, and bands of `a` pass over it where they lie.
// Meanwhile the tiles fetch the next band and the next block, so that neither waits for memory.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>
#include <cstdlib>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/products.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/register_tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kDepth = 512;            // of a block along k
constexpr std::int64_t kTransposedDepth = 256;  // the same, if `a` is transposed
constexpr std::int64_t kTinyDepth = 8;
constexpr std::int64_t kBlockBytes = 256 * 1024;
constexpr std::int64_t kLargeScale = kLanes<float> == 16 ? 2 : 1;  // of a large product's blocks; AVX-512 has more L2
constexpr std::int64_t kNearBytes = 16 * 1024;                     // what can be relied on to stay in L1
constexpr std::int64_t kBandRows = 48;                             // a multiple of every tile's height

// So few rows make one band, which stays in the cache while `b` passes by in narrow blocks.
template <class T>
constexpr std::int64_t kFewRows = 768 / sizeof(T);

template <class T>
constexpr std::int64_t bytes_of(std::int64_t count) {
  return count * static_cast<std::int64_t>(sizeof(T));
}

// Blocks along k are as even as they can be.
constexpr std::int64_t block_depth(std::int64_t k, std::int64_t most) {
  return k <= most ? k : ceil_div(k, ceil_div(k, most));
}

template <class T>
constexpr std::int64_t padded(std::int64_t columns) {
  return ceil_div(columns, kLanes<T>) * kLanes<T>;
}

// About how often the tiles of a product advance their lookaheads.
template <class T>
constexpr std::int64_t turns_in(std::int64_t m, std::int64_t n, std::int64_t k) {
  const int height = tile_height(static_cast<int>(std::min<std::int64_t>(ceil_div(n, kLanes<T>), kUsualWidth)));
  return ceil_div(m, height) * std::max<std::int64_t>(n / kUsualColumns<T>, 1) * ceil_div(k, kStepsPerTurn);
}

// A block of `b`, as whole panels of the usual width and then the rest.
template <class T>
class Strips {
 public:
  Strips(const Matrix<const T>& b, const Tile& tile) : tile_(tile) {
    std::int64_t column = tile.column;
    const auto add = [&](std::int64_t panels, std::int64_t columns) REEL_LAMBDA {
      if (panels == 0 || columns == 0) return;
      strips_[count_++] = {.b = b.data + tile.row * b.rows.stride + column * b.columns.stride,
                           .b_stride = b.rows.stride,
                           .b_next = columns,
                           .column = column,
                           .panels = panels,
                           .vectors = ceil_div(columns, kLanes<T>),
                           .columns = columns};
      column += panels * columns;
    };
    // A panel of one vector is slow, so it borrows two from the one before.
    constexpr std::int64_t kUsual = kUsualColumns<T>;
    const std::int64_t rest = tile.columns % kUsual;
    const std::int64_t borrowed = rest > 0 && rest <= kLanes<T> && tile.columns > kUsual ? 2 * kLanes<T> : 0;
    add((tile.columns - rest - borrowed) / kUsual, kUsual);
    if (borrowed != 0) add(1, kUsual - borrowed);
    add(1, rest + borrowed);
  }

  // Whole panels with flat rows are left to the first tiles, which copy them at almost no cost. With `may_fetch`, the
  // panels of a transposed `b` are fetched ahead, since the processor cannot foresee a transposition's reads.
  void pack_into(T* packed, const Matrix<const T>& b, std::int64_t rows, bool may_fetch) {
    const bool fetches = may_fetch && b.rows.stride == 1 && bytes_of<T>(tile_.rows * tile_.columns) > kNearBytes;
    for (Strip<T>& strip : *this) {
      strip.copy = packed + (strip.column - tile_.column) * tile_.rows;
      if (b.columns.stride == 1 && strip.columns == kUsualColumns<T> && rows >= kUsualHeight) continue;
      const std::int64_t width = strip.vectors * kLanes<T>;
      const auto panel = [&](std::int64_t i) REEL_LAMBDA {
        return Tile{tile_.row, tile_.rows, strip.column + i * width, strip.columns};
      };
      if (fetches) Lookahead(b, panel(0), 1).advance();
      for (std::int64_t i = 0; i < strip.panels; ++i) {
        if (fetches && i + 1 < strip.panels) Lookahead(b, panel(i + 1), 1).advance();
        pack(b, panel(i), width, strip.copy + i * width * tile_.rows);
      }
      use_copy(strip);
    }
  }

  void read_from(const T* packed) {
    for (Strip<T>& strip : *this) read_from(strip, packed + (strip.column - tile_.column) * tile_.rows);
  }

  void use_copy(Strip<T>& strip) const {
    if (strip.copy != nullptr) read_from(strip, strip.copy);
  }

  Strip<T>* begin() { return strips_; }
  Strip<T>* end() { return strips_ + count_; }

 private:
  void read_from(Strip<T>& strip, const T* packed) const {
    strip.b = packed;
    strip.b_stride = strip.vectors * kLanes<T>;
    strip.b_next = strip.b_stride * tile_.rows;
    strip.copy = nullptr;
  }

  Tile tile_;
  Strip<T> strips_[3];
  int count_ = 0;
};

// In the copy of a band of a transposed `a`, each tile's share lies in one piece, with a spare step after it.
constexpr std::int64_t place_in_copy(std::int64_t row, std::int64_t depth) {
  return row / kUsualHeight * (depth + 1) * kUsualHeight + row % kUsualHeight;
}

template <class T>
HWY_NOINLINE void copy_band(const T* a, std::int64_t stride, std::int64_t rows, std::int64_t depth, T* copy) {
  const CappedTag<T, 8> d;
  constexpr auto kMove = static_cast<std::int64_t>(MaxLanes(d));
  constexpr std::int64_t kReach = ceil_div(kUsualHeight, kMove) * kMove;  // the next step overwrites the excess
  constexpr std::int64_t kSteps = 8;
  for (std::int64_t first = 0; first < depth; first += kSteps) {
    const std::int64_t steps = std::min(kSteps, depth - first);
    T* piece = copy + first * kUsualHeight;
    for (std::int64_t row = 0; row < rows; row += kUsualHeight, piece += place_in_copy(kUsualHeight, depth)) {
      const T* from = a + first * stride + row;
      T* to = piece;
      const std::int64_t count = std::min<std::int64_t>(rows - row, kUsualHeight);
      if (row + kReach <= rows && steps == kSteps) {
#pragma GCC unroll 8
        for (std::int64_t step = 0; step < kSteps; ++step, to += kUsualHeight, from += stride) {
#pragma GCC unroll 6
          for (std::int64_t i = 0; i < kUsualHeight; i += kMove) StoreU(LoadU(d, from + i), d, to + i);
        }
        continue;
      }
      for (std::int64_t step = 0; step < steps; ++step, to += kUsualHeight, from += stride) {
        if (count == kUsualHeight) {
          std::memcpy(to, from, sizeof(T) * kUsualHeight);
        } else {
#pragma GCC unroll 6
          for (std::int64_t i = 0; i < kUsualHeight - 1; ++i) to[i] = from[std::min(i, count - 1)];
        }
      }
    }
  }
}

// For a `c` whose rows are not flat. A band's tiles go out together, so that they can be transposed in whole vectors.
template <class T>
HWY_NOINLINE void compute_by_buffer(const Product<T>& p, Delivery delivery, const Band<T>& given, const Strip<T>& strip,
                                    std::int64_t row, std::int64_t rows) {
  HWY_ALIGN T sums[kFewRows<T> * std::max(kUsualWidth, 3) * kLanes<T>];
  const std::int64_t width = strip.vectors * kLanes<T>;
  const Band<T> band{given.a, given.a_rows, given.a_offsets, given.depth, given.ahead, sums, {width}};
  Strip<T> panel = strip;
  panel.column = 0;
  panel.panels = 1;
  panel.columns = std::max(strip.columns, kLanes<T>);
  for (std::int64_t i = 0; i < strip.panels; ++i) {
    panel.b = strip.b + i * strip.b_next;
    if (strip.copy != nullptr) panel.copy = strip.copy + i * width * band.depth;
    compute_strip(band, panel, rows);
    deliver(p, {row, rows, strip.column + i * width, strip.columns}, delivery, sums, width);
  }
}

template <class T>
HWY_INLINE void skip_rows(T*& data, Axis& rows, std::int64_t count) {
  if (rows.table != nullptr) {
    rows.table += count;
  } else {
    data += count * rows.stride;
  }
}

template <class T>
class Multiplication {
 public:
  // The blocks along k, which alone decide the bits, do not depend on m or n.
  explicit Multiplication(const Product<T>& p, std::span<Lookahead> wanted = {})
      : p_(p), columns_(p.n), ahead_(wanted) {
    const bool is_transposed = p.a.rows.stride == 1 && p.a.columns.stride > 1;
    depth_ = block_depth(p.k, is_transposed ? kTransposedDepth : kDepth);
    const auto is_scattered = [&](std::int64_t stride) { return bytes_of<T>(depth_ * std::abs(stride)) > kNearBytes; };
    copies_a_ = is_transposed && p.n >= 2 * kUsualColumns<T> && is_scattered(p.a.columns.stride);
    one_band_ = p.m <= kBandRows || (p.m <= kFewRows<T> && p.m < p.n);
    // Rows a large power of two apart evict each other from the cache. Others can serve a few tiles where they lie.
    const std::int64_t stride = p.b.rows.stride;
    const std::int64_t rows_in_place = bytes_of<T>(stride) % 512 == 0 ? 2 * kUsualHeight : kBandRows;
    packs_b_ = p.b.columns.stride != 1 || p.n < kLanes<T> ||
               (p.m > rows_in_place && stride > 2 * kUsualColumns<T> && is_scattered(stride));
    looks_ahead_ = p.a.rows.table == nullptr && bytes_of<T>((p.m + (packs_b_ ? p.n : 0)) * p.k) > kBlockBytes;
    if (p.packed_b != nullptr) packs_b_ = looks_ahead_ = false;
    std::int64_t most = depth_ > kTransposedDepth ? kBlockBytes : kBlockBytes / 2;
    if (std::min(p.n, p.k) >= kLargeSide) most *= kLargeScale;
    if (one_band_ && p.packed_b == nullptr) most = 2 * kNearBytes;
    if (bytes_of<T>(p.n * depth_) > most) {
      const std::int64_t panels = std::max<std::int64_t>(most / bytes_of<T>(depth_ * kUsualColumns<T>), 1);
      columns_ = ceil_div(p.n, ceil_div(p.n, panels * kUsualColumns<T>) * kUsualColumns<T>) * kUsualColumns<T>;
    }
  }

  // In elements. A block of `b` may have one vector more than the others, and the copy of `a` follows it.
  std::int64_t room_for_b() const { return packs_b_ ? depth_ * padded<T>(std::min(p_.n, columns_ + kLanes<T>)) : 0; }
  std::int64_t room() const {
    const std::int64_t rows = one_band_ ? ceil_div(p_.m, kUsualHeight) * kUsualHeight : kBandRows + kUsualHeight;
    return room_for_b() + (copies_a_ ? place_in_copy(rows, depth_) : 0);
  }

  void run(T* room) {
    a_copy_ = room + room_for_b();
    Tile block = block_at(0, 0);
    if (looks_ahead_) Lookahead(p_.b, block, 1).advance();
    Lookahead sides[2];
    if (looks_ahead_) ahead_ = sides;
    do {
      const Tile next = block.column + block.columns < p_.n ? block_at(block.row, block.column + block.columns)
                                                            : block_at(block.row + block.rows, 0);
      if (block.column == 0) list_offsets(block.rows);
      Strips<T> strips(p_.b, block);
      if (packs_b_) strips.pack_into(room, p_.b, p_.m, !looks_ahead_ && !one_band_);
      if (p_.packed_b != nullptr)
        strips.read_from(p_.packed_b + block.row * padded<T>(p_.n) + block.column * block.rows);
      for (std::int64_t row = 0, rows = 0; row < p_.m; row += rows) {
        // The last band is never so low that its tiles would be slow.
        rows = one_band_ || p_.m - row <= kBandRows + kUsualHeight ? p_.m - row : kBandRows;
        if (looks_ahead_) look_ahead(block, next, row, rows);
        compute_band(block, strips, row, rows);
      }
      block = next;
    } while (block.rows > 0);
  }

 private:
  Tile block_at(std::int64_t step, std::int64_t column) const {
    const std::int64_t left = p_.n - column;
    return {step, std::min(depth_, p_.k - step), column, left <= columns_ + kLanes<T> ? left : columns_};
  }

  void list_offsets(std::int64_t depth) {
    if (p_.a.columns.table != nullptr) return;
    const std::int64_t stride = copies_a_ ? kUsualHeight : p_.a.columns.stride;
    const Tag<std::int64_t> d;
    constexpr std::int64_t kWidth = kLanes<std::int64_t>;
    static_assert(kDepth % kWidth == 0);
    for (std::int64_t i = 0; i < kWidth; ++i) a_offsets_[i] = i * stride;
    auto offsets = LoadU(d, a_offsets_);
    for (std::int64_t i = kWidth; i < depth; i += kWidth) {
      offsets = Add(offsets, Set(d, kWidth * stride));
      StoreU(offsets, d, a_offsets_ + i);
    }
    if (!copies_a_) return;
    for (std::int64_t i = 0; i < std::min(p_.m, kFewRows<T>); ++i) rows_in_copy_[i] = place_in_copy(i, depth);
  }

  void look_ahead(const Tile& block, const Tile& next, std::int64_t row, std::int64_t rows) {
    const auto turns = [&](std::int64_t height, std::int64_t columns) {
      return turns_in<T>(height, columns, block.rows);
    };
    const std::int64_t left = p_.m - row - rows;
    if (one_band_) {
      const Tile below = block_at(block.row + block.rows, 0);
      if (block.column == 0) ahead_[0] = {p_.a, {0, rows, below.row, below.rows}, turns(rows, p_.n)};
    } else if (left > 0) {
      ahead_[0] = {p_.a, {row + rows, std::min(kBandRows, left), block.row, block.rows}, turns(rows, block.columns)};
    } else {
      ahead_[0] = {p_.a, {0, kBandRows, next.row, next.rows}, turns(rows, block.columns)};
    }
    // Any sooner than in the last two bands, and the next block would be evicted again.
    if (left <= kBandRows + kUsualHeight && (left > 0 || row == 0))
      ahead_[1] = {p_.b, next, turns(rows + left, block.columns)};
  }

  void compute_band(const Tile& block, Strips<T>& strips, std::int64_t row, std::int64_t rows) {
    const Axis& steps = p_.a.columns;
    const Delivery delivery{.adds = p_.accumulate || block.row > 0, .finishes = block.row + block.rows == p_.k};
    Band<T> band{.a = steps.table != nullptr ? p_.a.data : p_.a.data + block.row * steps.stride,
                 .a_rows = p_.a.rows,
                 .a_offsets = steps.table != nullptr ? steps.table + block.row : a_offsets_,
                 .depth = block.rows,
                 .ahead = ahead_,
                 .c = p_.c.data,
                 .c_rows = p_.c.rows,
                 .bias = delivery.finishes ? p_.bias.data : nullptr,
                 .adds = delivery.adds,
                 .rectified = delivery.finishes && p_.relu,
                 .fetches_c = !ahead_.empty() || (block.rows >= 32 && bytes_of<T>(p_.m * p_.n) >= kNearBytes)};
    skip_rows(band.a, band.a_rows, row);
    skip_rows(band.c, band.c_rows, row);
    if (copies_a_) {
      if (!one_band_ || block.column == 0) copy_band(band.a, steps.stride, rows, block.rows, a_copy_);
      band.a = a_copy_;
      band.a_rows = {.table = rows_in_copy_};
    }
    for (Strip<T>& strip : strips) {
      if (has_flat_rows(p_)) {
        compute_strip(band, strip, rows);
      } else {
        compute_by_buffer(p_, delivery, band, strip, row, rows);
      }
      strips.use_copy(strip);
    }
  }

  const Product<T>& p_;
  std::int64_t depth_;    // of a block of `b`
  std::int64_t columns_;  // likewise
  std::span<Lookahead> ahead_;
  bool copies_a_;
  bool packs_b_;
  bool one_band_;
  bool looks_ahead_;
  T* a_copy_ = nullptr;
  std::int64_t a_offsets_[kDepth];
  std::int64_t rows_in_copy_[kFewRows<T>];
};

// Where the compiler guards the stack, each page of a frame costs a probe, so small products have a small frame.
template <std::int64_t Bytes, class T>
HWY_NOINLINE void run_with_room(Multiplication<T>& multiplication) {
  alignas(64) T room[Bytes / sizeof(T)];
  multiplication.run(room);
}

// No more than one tile of one vector's width, for which any plan would take longer than the arithmetic.
template <class T>
HWY_INLINE void multiply_tiny(const Product<T>& p) {
  const Tag<T> d;
  HWY_ALIGN T b[kTinyDepth * kLanes<T>];
  if (p.b.columns.stride == 1) {
    for (std::int64_t step = 0; step < p.k; ++step)
      Store(load(p.b.data + step * p.b.rows.stride, p.n), d, b + step * kLanes<T>);
  } else {
    pack(p.b, {0, p.k, 0, p.n}, kLanes<T>, b);
  }
  for (std::int64_t row = 0; row < p.m; ++row) {
    const T* a = p.a.data + p.a.rows[row];
    Vector<T> sum = Zero(d);
    for (std::int64_t step = 0; step < p.k; ++step)
      sum = MulAdd(Set(d, a[step * p.a.columns.stride]), Load(d, b + step * kLanes<T>), sum);
    deliver_vector(sum, p.c.data + p.c.rows[row], p.n, p.accumulate, p.bias.data, p.relu);
  }
}

template <class T>
HWY_NOINLINE void multiply_in_blocks(const Product<T>& p, std::span<Lookahead> wanted = {}) {
  constexpr std::int64_t kMostBytes = kBlockBytes + bytes_of<T>(kDepth * kLanes<T>);
  // Beside a copy of `a`: a narrow block if there is one band, and otherwise half of the usual size.
  constexpr std::int64_t kSpare = kMostBytes - bytes_of<T>(kTransposedDepth * kLanes<T>);
  static_assert(std::max(2 * kNearBytes, bytes_of<T>(kTransposedDepth * kUsualColumns<T>)) +
                    bytes_of<T>(place_in_copy(kFewRows<T>, kTransposedDepth)) <=
                kSpare);
  static_assert(kBlockBytes / 2 + bytes_of<T>(place_in_copy(kBandRows + kUsualHeight, kTransposedDepth)) <= kSpare);
  Multiplication<T> multiplication(p, wanted);
  if (bytes_of<T>(multiplication.room()) <= kNearBytes) {
    run_with_room<kNearBytes>(multiplication);
  } else if (bytes_of<T>(multiplication.room()) <= kMostBytes) {
    run_with_room<kMostBytes>(multiplication);
  } else {
    run_with_room<kLargeScale * kMostBytes>(multiplication);
  }
}

template <class T>
HWY_NOINLINE void multiply_and_fetch(const Product<T>& p) {
  Lookahead wanted[kMostWanted];
  for (std::size_t i = 0; i < p.wanted.size(); ++i) wanted[i] = {p.wanted[i], turns_in<T>(p.m, p.n, p.k)};
  multiply_in_blocks(p, {wanted, p.wanted.size()});
}

template <class T>
void multiply(const Product<T>& p) {
  if (p.m == 0 || p.n == 0) return;
  if (p.n <= kLanes<T> && p.m <= tile_height(1) && p.k <= kTinyDepth && p.a.columns.table == nullptr &&
      has_flat_rows(p)) {
    multiply_tiny(p);
    return;
  }
  if (!p.wanted.empty()) return multiply_and_fetch(p);
  multiply_in_blocks(p);
}

template <class T>
void pack_b(const Matrix<const T>& b, std::int64_t k, std::int64_t n, T* packed) {
  const std::int64_t depth = block_depth(k, kDepth);
  for (std::int64_t step = 0; step < k; step += depth)
    Strips<T>(b, {step, std::min(depth, k - step), 0, n}).pack_into(packed + step * padded<T>(n), b, 0, true);
}

template <class T>
void fill_for(Routines<T>& routines) {
  routines.multiply = multiply<T>;
  routines.pack_b = pack_b<T>;
  routines.lanes = kLanes<T>;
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
void add_products(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
