// Copies with any strides, and the common conversions. The C library's own copy and fill use string instructions, which
// some processors run several times more slowly than a loop.
#include <reel/cpu/conversions.h>
#include <reel/cpu/simd/arrays.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/moves.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/vectors-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

// For rows that fill a vector, and a source whose step is 1, 0 or -1. A row's last vector overlaps the one before.
template <int Step, class D, class T = TFromD<D>>
void move_by_vectors(D d, const Plane& plane) {
  constexpr std::int64_t kWidth = MaxLanes(D());
  const Plane p = plane;
  T* to = static_cast<T*>(p.to);
  const T* from = static_cast<const T*>(p.from);
  for (std::int64_t row = 0; row < p.rows; ++row, to += p.to_row, from += p.from_row) {
    const auto first = Set(d, *from);
    const auto move = [&](std::int64_t i) REEL_LAMBDA {
      if constexpr (Step == 1) StoreU(LoadU(d, from + i), d, to + i);
      if constexpr (Step == 0) StoreU(first, d, to + i);
      if constexpr (Step == -1) StoreU(Reverse(d, LoadU(d, from - i - (kWidth - 1))), d, to + i);
    };
    std::int64_t i = 0;
    if (p.columns >= 8 * kWidth) {  // long enough to repay aligning the stores
      move(0);
      i = kWidth - static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(to) / sizeof(T) % kWidth);
      for (; i + 2 * kWidth < p.columns; i += 2 * kWidth) {
        move(i);
        move(i + kWidth);
      }
    }
    for (; i + kWidth < p.columns; i += kWidth) move(i);
    move(p.columns - kWidth);
  }
}

template <int Step, class T>
void move_rows(const Plane& p) {
  if (p.columns >= kLanes<T>) return move_by_vectors<Step>(Tag<T>(), p);
  move_by_vectors<Step>(CappedTag<T, 16 / sizeof(T)>(), p);
}

#if HWY_TARGET != HWY_SCALAR
// For rows longer than a vector. The last one starts an element early, so as not to read past the end.
template <class T>
void move_every_other(const Plane& plane) {
  const Plane p = plane;
  const CappedTag<T, 32 / sizeof(T)> d;  // see `load_by_halves`
  constexpr std::int64_t kWidth = MaxLanes(decltype(d)());
  const std::int64_t last = p.columns - kWidth;
  for (std::int64_t row = 0; row < p.rows; ++row) {
    T* to = static_cast<T*>(p.to) + row * p.to_row;
    const T* from = static_cast<const T*>(p.from) + row * p.from_row;
    for (std::int64_t i = 0; i < last; i += kWidth)
      StoreU(ConcatEven(d, LoadU(d, from + 2 * i + kWidth), LoadU(d, from + 2 * i)), d, to + i);
    StoreU(ConcatOdd(d, LoadU(d, from + 2 * last - 1 + kWidth), LoadU(d, from + 2 * last - 1)), d, to + last);
  }
}
#endif

template <class T>
void move_elements(const Plane& plane) {
  const Plane p = plane;
  for (std::int64_t row = 0; row < p.rows; ++row) {
    T* to = static_cast<T*>(p.to) + row * p.to_row;
    const T* from = static_cast<const T*>(p.from) + row * p.from_row;
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < p.columns; ++i) to[i * p.to_column] = from[i * p.from_column];
  }
}

#if HWY_TARGET != HWY_SCALAR
// In squares of four, of which a vector may hold two: side by side if `Wide`, or else one above the other. The last
// along each side overlaps the one before.
template <bool Wide, class D>
void transpose(D d, const Plane& plane) {
  const Plane p = plane;
  const Full128<std::uint32_t> four;
  constexpr std::int64_t kLength = MaxLanes(D());
  constexpr std::int64_t kRows = Wide ? 4 : kLength;
  constexpr std::int64_t kColumns = Wide ? kLength : 4;
  for (std::int64_t top = 0; top < p.rows; top += kRows) {
    const std::int64_t row = std::min(top, p.rows - kRows);
    for (std::int64_t left = 0; left < p.columns; left += kColumns) {
      const std::int64_t column = std::min(left, p.columns - kColumns);
      const std::uint32_t* from = static_cast<const std::uint32_t*>(p.from) + row + column * p.from_column;
      std::uint32_t* to = static_cast<std::uint32_t*>(p.to) + row * p.to_row + column;
      const auto get = [&](int i) REEL_LAMBDA {
        if constexpr (kColumns == 4) {
          return LoadU(d, from + i * p.from_column);
        } else {
          return Combine(d, LoadU(four, from + (i + 4) * p.from_column), LoadU(four, from + i * p.from_column));
        }
      };
      const auto put = [&](int i, Vec<D> value) REEL_LAMBDA {
        if constexpr (kRows == 4) {
          StoreU(value, d, to + i * p.to_row);
        } else {
          StoreU(LowerHalf(value), four, to + i * p.to_row);
          StoreU(UpperHalf(four, value), four, to + (i + 4) * p.to_row);
        }
      };
      const Vec<D> in[] = {get(0), get(1), get(2), get(3)};
      const auto put_two = [&](int i, Vec<D> even, Vec<D> odd) REEL_LAMBDA {
        put(i, InterleaveLower(d, even, odd));
        put(i + 1, InterleaveUpper(d, even, odd));
      };
      put_two(0, InterleaveLower(d, in[0], in[2]), InterleaveLower(d, in[1], in[3]));
      put_two(2, InterleaveUpper(d, in[0], in[2]), InterleaveUpper(d, in[1], in[3]));
    }
  }
}

// For at least four rows and columns.
void transpose(const Plane& p) {
  const CappedTag<std::uint32_t, 8> d;
  if (p.columns >= 8) return transpose<true>(d, p);
  if (p.rows >= 8) return transpose<false>(d, p);
  transpose<true>(Full128<std::uint32_t>(), p);
}
#endif

// The longer side of a narrow tile goes innermost.
template <class T>
void move_tile(const Plane& p) {
#if HWY_TARGET != HWY_SCALAR
  if (sizeof(T) == 4 && p.to_column == 1 && p.from_row == 1 && std::min(p.rows, p.columns) >= 4) return transpose(p);
#endif
  const bool is_narrow = p.columns < 8 && p.rows > p.columns;
  move_elements<T>(is_narrow ? Plane{p.to, p.from, p.columns, p.rows, p.to_column, p.to_row, p.from_column, p.from_row}
                             : p);
}

template <class T>
void move(const Plane& p) {
  if (p.to_column == 1 && p.columns * sizeof(T) >= 16) {
    if (p.from_column == 1) return move_rows<1, T>(p);
    if (p.from_column == 0) return move_rows<0, T>(p);
    if constexpr (sizeof(T) >= 4) {
      if (p.from_column == -1) return move_rows<-1, T>(p);
#if HWY_TARGET != HWY_SCALAR
      if (p.from_column == 2 && p.columns > kLanes<T>) return move_every_other<T>(p);
#endif
    }
  }
  // A small transposition, as of one image, jumps about too much for the processor to see that the next one follows.
  if (const std::int64_t count = p.rows * p.columns;
      p.from_row == 1 && p.from_column == p.rows && count * sizeof(T) <= 65536) {
    const auto next = reinterpret_cast<std::uintptr_t>(p.from) + count * sizeof(T);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the array, where a pointer may not be formed
    for (std::size_t i = 0; i < count * sizeof(T); i += 64) __builtin_prefetch(reinterpret_cast<void*>(next + i), 0, 2);
  }
  // Tiles that stay in the first-level cache, whichever way each side runs.
  const std::int64_t width = p.rows > 1 && (p.from_row == 1 || p.to_row == 1) ? 128 : p.columns;
  const std::int64_t height = p.columns < 8 ? 256 : 32;
  for (std::int64_t row = 0; row < p.rows; row += height) {
    for (std::int64_t column = 0; column < p.columns; column += width) {
      Plane tile = p;
      tile.to = static_cast<T*>(p.to) + row * p.to_row + column * p.to_column;
      tile.from = static_cast<const T*>(p.from) + row * p.from_row + column * p.from_column;
      tile.rows = std::min(height, p.rows - row);
      tile.columns = std::min(width, p.columns - column);
      move_tile<T>(tile);
    }
  }
}

void copy(void* to, const void* from, std::int64_t bytes) {
  if (bytes < 1024) {
    std::memcpy(to, from, bytes);
  } else {
    move_rows<1, std::uint8_t>({to, from, 1, bytes, 0, 1, 0, 1});
  }
}

constexpr std::int64_t kLine = 64;

template <int Abreast>
void collect_rows(void* to, const void* from, const std::int64_t* offsets, std::int64_t count, std::int64_t bytes) {
  const CappedTag<std::uint8_t, 32> d;  // see `load_by_halves`
  const auto source = [&](std::int64_t row) {
    return static_cast<const std::uint8_t*>(from) + offsets[std::min(row, count - 1)];
  };
  auto* out = static_cast<std::uint8_t*>(to);
  std::int64_t top = 0;
  for (; top + Abreast <= count; top += Abreast, out += Abreast * bytes) {
    const std::uint8_t* rows[Abreast];
    const std::uint8_t* wanted[Abreast];
    std::int64_t heads[Abreast];  // up to the first whole line of the result
    const auto move_line = [&](int i, std::int64_t first) REEL_LAMBDA {
      __builtin_prefetch(wanted[i] + first, 0, 2);
#pragma GCC unroll 4
      for (std::size_t j = 0; j < kLine; j += MaxLanes(d))
        StoreU(LoadU(d, rows[i] + first + j), d, out + i * bytes + first + j);
    };
#pragma GCC unroll 4
    for (int i = 0; i < Abreast; ++i) {
      rows[i] = source(top + i);
      wanted[i] = source(top + i + 2 * Abreast);
      heads[i] = kLine - static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(out + i * bytes) % kLine);
      move_line(i, 0);
    }
    for (std::int64_t done = 0; done + kLine < bytes; done += kLine) {
#pragma GCC unroll 4
      for (int i = 0; i < Abreast; ++i) move_line(i, std::min(heads[i] + done, bytes - kLine));
    }
#pragma GCC unroll 4
    for (int i = 0; i < Abreast; ++i) move_line(i, bytes - kLine);
  }
  for (; top < count; ++top, out += bytes) copy(out, source(top), bytes);
}

// Only whole cache lines go past the caches, since a part of one would cost as much as all of it.
void stream(void* to, const void* from, std::int64_t bytes) {
  const Tag<std::uint8_t> d;
  auto* out = static_cast<std::uint8_t*>(to);
  const auto* in = static_cast<const std::uint8_t*>(from);
  std::int64_t i = std::min(static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(to) % kLine), bytes);
  if (i > 0) std::memcpy(out, in, i);
  constexpr std::int64_t kWidth = kLanes<std::uint8_t>;
  if (const std::int64_t end = bytes - (bytes - i) % kLine; i < end) {
    // A load goes before the store that precedes it, or it would wait if their places in a page overlapped.
    auto held = LoadU(d, in + i);
    for (i += kWidth; i < end; i += kWidth) {
      const auto next = LoadU(d, in + i);
      Stream(held, d, out + i - kWidth);
      held = next;
    }
    Stream(held, d, out + end - kWidth);
  }
  if (i < bytes) std::memcpy(out + i, in + i, bytes - i);
}

template <class To, class From>
void convert_flat(void* to, const void* from, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) static_cast<To*>(to)[i] = convert<To>(static_cast<const From*>(from)[i]);
}

// By way of int32, which every target has an instruction for, wherever that holds the values.
template <class To>
void truncate_floats(void* to, const void* from, std::int64_t count) {
  constexpr std::int64_t kBlock = 64;
  const Tag<float> d;
  To* out = static_cast<To*>(to);
  const auto* in = static_cast<const float*>(from);
  for (; count >= kBlock; count -= kBlock, in += kBlock, out += kBlock) {
    auto fits = FirstN(d, kLanes<float>);
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < kBlock; i += kLanes<float>)
      fits = And(fits, Lt(Abs(LoadU(d, in + i)), Set(d, 0x1p31F)));
    if (AllTrue(d, fits)) {
#pragma omp simd
      for (std::int64_t i = 0; i < kBlock; ++i) out[i] = static_cast<To>(static_cast<std::int32_t>(in[i]));
    } else {
      convert_flat<To, float>(out, in, kBlock);
    }
  }
  convert_flat<To, float>(out, in, count);
}

void fill(ArrayRoutines& table) {
  table.copy = copy;
  table.collect_near_rows = collect_rows<1>;
  // Four rows at once keep more reads in flight. More would evict each other, if their length were a power of two.
  table.collect_far_rows = collect_rows<4>;
  table.stream = stream;
  table.end_streams = hwy::FlushStream;
  table.move[0] = move<std::uint8_t>;
  table.move[1] = move<std::uint16_t>;
  table.move[2] = move<std::uint32_t>;
  table.move[3] = move<std::uint64_t>;
  const auto cell = [&](DType to, DType from) -> auto& {
    return table.convert[static_cast<int>(to)][static_cast<int>(from)];
  };
  cell(float32, bool_) = convert_flat<float, Bool>;
  cell(float32, uint8) = convert_flat<float, std::uint8_t>;
  cell(float32, float64) = convert_flat<float, double>;
  cell(float64, float32) = convert_flat<double, float>;
  cell(bool_, float32) = convert_flat<Bool, float>;
  cell(int64, bool_) = convert_flat<std::int64_t, Bool>;
  cell(int64, int32) = convert_flat<std::int64_t, std::int32_t>;
  cell(uint8, float32) = truncate_floats<std::uint8_t>;
  cell(int32, float32) = truncate_floats<std::int32_t>;
  cell(int64, float32) = truncate_floats<std::int64_t>;
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_moves(ArrayRoutines& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
