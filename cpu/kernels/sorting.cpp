// Elements of every dtype become unsigned keys in the same order, so that one sort serves them all.
#include <reel/cpu/kernels/kernels.h>
#include <reel/cpu/simd/arrays.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace reel::cpu {
namespace {

using Key = std::uint64_t;

// Each thread works in one slot of the scratch.
constexpr std::int64_t kMostSlots = 64;
constexpr std::int64_t kMostByInsertion = 16;

Key key_of(std::int64_t x) { return static_cast<Key>(x) ^ (Key{1} << 63); }

template <std::floating_point T>
Key key_of(T x) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
  if (std::isnan(x)) return ~Bits{0};
  const auto bits = std::bit_cast<Bits>(x == 0 ? T{0} : x);
  return bits ^ (-(bits / kSign) | kSign);  // with no branch on the sign, which could not be predicted
}

// The position breaks ties, which makes any sort stable.
struct Entry {
  Key key;
  std::int64_t position;

  bool operator<(const Entry& other) const { return key != other.key ? key < other.key : position < other.position; }
};

// A byte at a time, skipping those in which the keys agree. The low bytes of long keys matter only among the few that
// share the high ones, and so are left to the end. Returns the array that ends up sorted.
Entry* radix_sort(Entry* entries, Entry* spare, std::int64_t count) {
  Key differing = 0;
  for (std::int64_t i = 1; i < count; ++i) differing |= entries[i].key ^ entries[0].key;
  const int top = std::bit_width(differing);
  // A float64's first twelve bits, its sign and exponent, tell few keys apart.
  const int enough = std::bit_width(static_cast<std::uint64_t>(count)) + (top == 64 ? 14 : 3);
  const int lowest = top <= 32 ? 0 : std::max(top - static_cast<int>(ceil_div(enough, 8)) * 8, 0);
  for (int shift = lowest; shift < top; shift += 8) {
    if ((differing >> shift & 0xff) == 0) continue;
    std::array<std::int64_t, 256> places = {};
    for (std::int64_t i = 0; i < count; ++i) ++places[entries[i].key >> shift & 0xff];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), std::int64_t{0});
    for (std::int64_t i = 0; i < count; ++i) spare[places[entries[i].key >> shift & 0xff]++] = entries[i];
    std::swap(entries, spare);
  }
  for (std::int64_t first = 0, end = 1; lowest > 0 && first < count; first = end++) {
    while (end < count && entries[end].key >> lowest == entries[first].key >> lowest) ++end;
    if (end - first > 1 && !std::is_sorted(entries + first, entries + end)) std::sort(entries + first, entries + end);
  }
  return entries;
}

// One row of the input, and the positions of its first `wanted` elements in order.
template <class T>
struct Row {
  // Calls `visit(value, position)`.
  template <class Visit>
  void for_each(const Visit& visit) const {
    Buffer buffer;
    for (std::int64_t first = 0; first < length; first += kChunk) {
      const std::int64_t count = std::min(kChunk, length - first);
      const T* values = x.read<T>(start + first, count, buffer);
      for (std::int64_t i = 0; i < count; ++i) visit(values[i], first + i);
    }
  }

  Key key(T value) const { return descending ? ~key_of(value) : key_of(value); }

  void order_by_rank() const {
    using Signed = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
    alignas(64) Signed keys[simd::kMostRanked];
    alignas(64) Signed places[simd::kMostRanked];
    std::fill_n(keys + (length - 1) / 16 * 16, 16, 0);  // the last vector's spare lanes
    for_each(
        [&](T value, std::int64_t i) { keys[i] = static_cast<Signed>(key(value) ^ Key{1} << (8 * sizeof(T) - 1)); });
    std::get<simd::Rank<Signed>>(simd::arrays().rank)(keys, length, places);
    std::int64_t unwanted = 0;
    for (std::int64_t i = 0; i < length; ++i) *(places[i] < wanted ? out + places[i] : &unwanted) = i;
  }

  // Most elements are passed over after one comparison with the last of the best so far.
  void order_by_insertion() const {
    Key keys[kMostByInsertion];
    T values[kMostByInsertion];
    T last = 0;
    for_each([&, count = wanted, down = descending](T value, std::int64_t i) {
      if (i >= count && (down ? value <= last : value >= last)) [[likely]]
        return;
      const Key own = key(value);
      if (i >= count && own >= keys[count - 1]) return;
      std::int64_t place = std::min(i, count - 1);
      for (; place > 0 && own < keys[place - 1]; --place) {
        keys[place] = keys[place - 1];
        values[place] = values[place - 1];
        out[place] = out[place - 1];
      }
      keys[place] = own;
      values[place] = value;
      out[place] = i;
      last = values[std::min(i, count - 1)];
    });
  }

  // `entries` has room for twice the length.
  void order(Entry* entries) const {
    if (wanted <= kMostByInsertion && wanted * 16 <= length) return order_by_insertion();
    if (length <= simd::kMostRanked) return order_by_rank();
    for_each([&](T value, std::int64_t i) { entries[i] = {key(value), i}; });
    if (wanted * 16 <= length) {
      std::partial_sort(entries, entries + wanted, entries + length);
    } else {
      entries = radix_sort(entries, entries + length, length);
    }
    for (std::int64_t i = 0; i < wanted; ++i) out[i] = entries[i].position;
  }

  const Elements& x;
  std::int64_t start;
  std::int64_t length;
  std::int64_t wanted;
  bool descending;
  std::int64_t* out;
};

std::size_t entries_size(const Call& call) {
  const Tensor& x = call.input(0);
  return std::min(x.numel(), kMostSlots * x.size(-1)) * 2 * sizeof(Entry);
}

template <class T>
void argsort_as(const KernelCall& call) {
  const Tensor& x = call.input(0);
  const std::int64_t length = x.size(-1);
  const std::int64_t wanted = call.attrs[0].integer();
  const std::int64_t rows = x.numel() / length;
  const std::int64_t slots = std::min(rows, kMostSlots);
  const Elements elements(x);
  parallel_for(slots, grain_for(8 * x.numel() / slots), [&](std::int64_t begin, std::int64_t end) {
    Entry* entries = static_cast<Entry*>(call.scratch) + begin * 2 * length;
    const std::int64_t stop = rows * end / slots;
    for (std::int64_t row = rows * begin / slots; row < stop; ++row) {
      std::int64_t* out = data_of<std::int64_t>(call.outputs[0]) + row * wanted;
      Row<T>{elements, row * length, length, wanted, call.attrs[1].flag(), out}.order(entries);
    }
  });
}

void argsort(const KernelCall& call) {
  if (!is_floating(call.input(0).dtype())) return argsort_as<std::int64_t>(call);
  by_precision<argsort_as<float>, argsort_as<double>>(call);
}

// Moves each place from the start of a row past the elements that come first by `is_before(position, i)`. The searches
// take each step together and without a branch, so that none waits for its own loads.
template <class IsBefore>
void bisect(std::int64_t length, std::int64_t* places, std::int64_t count, const IsBefore& is_before) {
  for (; length > 0; length = length > 1 ? length - length / 2 : 0) {
    const std::int64_t step = std::max<std::int64_t>(length / 2, 1);
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i) places[i] += step & -std::int64_t{is_before(places[i] + step - 1, i)};
  }
}

template <class T>
void search(const KernelCall& call) {
  const Tensor& sorted = call.input(0);
  const Tensor& values = call.input(1);
  const std::int64_t length = sorted.size(-1);
  const std::int64_t per_row = sorted.ndim() == 1 ? 0 : values.size(-1);  // none if all share one row
  const bool right = call.attrs[0].flag();
  const Elements haystack(sorted);
  const Elements needles(values);
  const T* flat = sorted.dtype() == dtype_of<T>() && length > 0 ? data_of<T>(sorted) : nullptr;
  generate<std::int64_t>(call.outputs[0], 32, [&](std::int64_t first, std::int64_t count, std::int64_t* places) {
    Buffer buffer;
    Buffer one;
    const T* wanted = needles.read<T>(first, count, buffer);
    const auto add_starts = [&](std::int64_t row_length) {
      for (std::int64_t i = 0; per_row != 0 && i < count; ++i) places[i] += (first + i) / per_row * row_length;
    };
    const bool by_keys =
        flat == nullptr || std::any_of(wanted, wanted + count, [](T value) { return std::isnan(value); });
    if constexpr (std::is_same_v<T, float>) {
      // In a short row, comparing with every element is quicker than halving.
      if (!by_keys && per_row == 0 && length <= 8 * simd::routines<T>().lanes)
        return simd::arrays().count_below({flat, flat + length}, {wanted, wanted + count}, right, places);
    }
    std::fill_n(places, count, 0);
    add_starts(length);
    if (by_keys) {
      bisect(length, places, count, [&](std::int64_t at, std::int64_t i) {
        const Key met = key_of(flat != nullptr ? flat[at] : *haystack.read<T>(at, 1, one));
        return right ? met <= key_of(wanted[i]) : met < key_of(wanted[i]);
      });
    } else if (right) {
      bisect(length, places, count, [=](std::int64_t at, std::int64_t i) { return flat[at] <= wanted[i]; });
    } else {
      bisect(length, places, count, [=](std::int64_t at, std::int64_t i) { return flat[at] < wanted[i]; });
    }
    add_starts(-length);
  });
}

void searchsorted(const KernelCall& call) {
  if (!is_floating(call.input(0).dtype())) return search<std::int64_t>(call);
  by_precision<search<float>, search<double>>(call);
}

}  // namespace

void register_sorting() {
  add_kernel("argsort", {.run = argsort, .scratch = entries_size});
  add_kernel("searchsorted", {.run = searchsorted, .layouts = {Layout::contiguous}});
}

}  // namespace reel::cpu
