// Elements of every dtype become unsigned keys in the same order, so that one sort serves them all.
#include <reel/cpu/kernels/kernels.h>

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
constexpr std::int64_t kLeastForRadix = 96;

Key key_of(std::int64_t x) { return static_cast<Key>(x) ^ (Key{1} << 63); }

template <std::floating_point T>
Key key_of(T x) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
  if (std::isnan(x)) return ~Bits{0};
  const auto bits = std::bit_cast<Bits>(x == 0 ? T{0} : x);
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

// The position breaks ties, which makes any sort stable.
struct Entry {
  Key key;
  std::int64_t position;

  bool operator<(const Entry& other) const { return key != other.key ? key < other.key : position < other.position; }
};

// A byte at a time from the lowest, skipping those in which the keys agree. Returns the array that ends up sorted.
Entry* radix_sort(Entry* entries, Entry* spare, std::int64_t count) {
  Key differing = 0;
  for (std::int64_t i = 1; i < count; ++i) differing |= entries[i].key ^ entries[0].key;
  for (int shift = 0; shift < 64; shift += 8) {
    if ((differing >> shift & 0xff) == 0) continue;
    std::array<std::int64_t, 256> places = {};
    for (std::int64_t i = 0; i < count; ++i) ++places[entries[i].key >> shift & 0xff];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), std::int64_t{0});
    for (std::int64_t i = 0; i < count; ++i) spare[places[entries[i].key >> shift & 0xff]++] = entries[i];
    std::swap(entries, spare);
  }
  return entries;
}

// `entries` has room for twice `length`.
const Entry* first_in_order(Entry* entries, std::int64_t length, std::int64_t wanted) {
  if (wanted * 16 <= length) {
    std::partial_sort(entries, entries + wanted, entries + length);
  } else if (length < kLeastForRadix) {
    std::sort(entries, entries + length);
  } else {
    return radix_sort(entries, entries + length, length);
  }
  return entries;
}

template <class T>
void read_entries(Entry* entries, const Elements& x, std::int64_t start, std::int64_t length, Key inversion) {
  Buffer buffer;
  for (std::int64_t first = 0; first < length; first += kChunk) {
    const std::int64_t count = std::min(kChunk, length - first);
    const T* values = x.read<T>(start + first, count, buffer);
    for (std::int64_t i = 0; i < count; ++i) entries[first + i] = {key_of(values[i]) ^ inversion, first + i};
  }
}

std::size_t entries_size(const Call& call) {
  const Tensor& x = call.input(0);
  return std::min(x.numel(), kMostSlots * x.size(-1)) * 2 * sizeof(Entry);
}

void argsort(const KernelCall& call) {
  const Tensor& x = call.input(0);
  const std::int64_t length = x.size(-1);
  const std::int64_t wanted = call.attrs[0].integer();
  const std::int64_t rows = x.numel() / length;
  const std::int64_t slots = std::min(rows, kMostSlots);
  const Elements elements(x);
  auto* read = x.dtype() == float64 ? read_entries<double> : read_entries<float>;
  if (!is_floating(x.dtype())) read = read_entries<std::int64_t>;
  parallel_for(slots, grain_for(8 * x.numel() / slots), [&](std::int64_t begin, std::int64_t end) {
    Entry* entries = static_cast<Entry*>(call.scratch) + begin * 2 * length;
    for (std::int64_t row = rows * begin / slots; row < rows * end / slots; ++row) {
      read(entries, elements, row * length, length, call.attrs[1].flag() ? ~Key{0} : 0);
      const Entry* sorted = first_in_order(entries, length, wanted);
      std::int64_t* out = data_of<std::int64_t>(call.outputs[0]) + row * wanted;
      for (std::int64_t i = 0; i < wanted; ++i) out[i] = sorted[i].position;
    }
  });
}

template <class T>
void search(const KernelCall& call) {
  const Tensor& sorted = call.input(0);
  const Tensor& values = call.input(1);
  const std::int64_t length = sorted.size(-1);
  const std::int64_t per_row = sorted.ndim() == 1 ? values.numel() : values.size(-1);
  const bool right = call.attrs[0].flag();
  const Elements haystack(sorted);
  const Elements needles(values);
  const T* flat = sorted.dtype() == dtype_of<T>() && length > 0 ? data_of<T>(sorted) : nullptr;
  generate<std::int64_t>(call.outputs[0], 16, [&](std::int64_t first, std::int64_t count, std::int64_t* places) {
    Buffer buffer;
    Buffer one;
    const T* wanted = needles.read<T>(first, count, buffer);
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t start = (first + i) / per_row * length;
      const Key key = key_of(wanted[i]);
      std::int64_t low = 0;
      for (std::int64_t high = length; low < high;) {
        const std::int64_t middle = std::midpoint(low, high);
        const Key met = key_of(flat != nullptr ? flat[start + middle] : *haystack.read<T>(start + middle, 1, one));
        if (met < key || (right && met == key)) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      places[i] = low;
    }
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
