#include "tests/ops/placement.h"

#include <reel/core/indexing.h>
#include <reel/core/ops/creation.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace reel::test {
namespace {

// `value` is exact in the format.
std::uint16_t half_bits(DType dtype, double value) {
  const auto [fraction_bits, least_exponent] = format_of(dtype);
  if (std::isnan(value)) return 0x7fff;
  int bits = 0x7fff >> fraction_bits << fraction_bits;
  if (std::isfinite(value)) {
    const int exponent = value == 0 ? least_exponent : std::max(std::ilogb(value), least_exponent);
    bits = ((exponent - least_exponent) << fraction_bits) +
           static_cast<int>(std::ldexp(std::abs(value), fraction_bits - exponent));
  }
  return static_cast<std::uint16_t>(bits | (std::signbit(value) ? 0x8000 : 0));
}

double half_value(DType dtype, std::uint16_t bits) {
  const auto [fraction_bits, least_exponent] = format_of(dtype);
  const int field = (bits & 0x7fff) >> fraction_bits;
  const int fraction = bits & ((1 << fraction_bits) - 1);
  double magnitude = fraction == 0 ? HUGE_VAL : std::nan("");
  if (field != 0x7fff >> fraction_bits) {
    magnitude = std::ldexp(fraction + (field > 0 ? 1 << fraction_bits : 0),
                           least_exponent + std::max(field - 1, 0) - fraction_bits);
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

// Calls `use` with the memory as an array of the dtype's elements; halves come as their bits.
template <class Use>
void as_elements(void* data, DType dtype, const Use& use) {
  switch (dtype) {
    case bool_:
    case uint8: use(static_cast<std::uint8_t*>(data)); break;
    case int8: use(static_cast<std::int8_t*>(data)); break;
    case int32: use(static_cast<std::int32_t*>(data)); break;
    case int64: use(static_cast<std::int64_t*>(data)); break;
    case float32: use(static_cast<float*>(data)); break;
    case float64: use(static_cast<double*>(data)); break;
    default: use(static_cast<std::uint16_t*>(data));
  }
}

void store(const Values& values, DType dtype, void* data, const Sizes& offsets) {
  as_elements(data, dtype, [&]<class T>(T* elements) {
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      elements[offsets[i]] = static_cast<T>(sizeof(T) == 2 ? half_bits(dtype, values[i]) : values[i]);
    }
  });
}

Values load(DType dtype, void* data, const Sizes& offsets) {
  Values values(offsets.size());
  as_elements(data, dtype, [&]<class T>(T* elements) {
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      const T element = elements[offsets[i]];
      values[i] =
          sizeof(T) == 2 ? half_value(dtype, static_cast<std::uint16_t>(element)) : static_cast<double>(element);
    }
  });
  return values;
}

Sizes offsets_of(const Sizes& shape, const Sizes& strides, std::int64_t first) {
  Sizes offsets = {first};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    Sizes longer(offsets.size() * shape[axis]);
    auto next = longer.begin();
    for (const std::int64_t offset : offsets) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) *next++ = offset + i * strides[axis];
    }
    offsets = std::move(longer);
  }
  return offsets;
}

// The axes from the slowest in memory to the fastest.
Sizes memory_order(std::int64_t rank, Placement placement) {
  Sizes order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (rank < 2) return order;
  if (placement == Placement::transposed || placement == Placement::padded_transposed) {
    std::swap(order[rank - 2], order[rank - 1]);
  } else if (placement == Placement::channels_last) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  } else if (placement == Placement::filters_last) {
    std::swap(order[0], order[1]);
    std::rotate(order.begin(), order.begin() + 2, order.end());
  }
  return order;
}

// Where the elements lie along one axis of the block.
struct Span {
  std::int64_t room;
  std::int64_t first;
  std::int64_t step;
  std::int64_t length;
};

Span span_of(const Array& array, std::int64_t axis, Placement placement) {
  const std::int64_t size = array.size(axis);
  const bool is_last = axis == array.rank() - 1;
  if (size == 0) return {0, 0, 1, 0};
  if (placement == Placement::padded || placement == Placement::padded_transposed) return {size + 1, 1, 1, size};
  if (placement == Placement::stepped && (is_last || axis == 0)) return {2 * size + 1, 1, 2, size};
  if (placement == Placement::reversed) return {size + (is_last ? 1 : 0), size - 1, -1, size};
  if (placement == Placement::repeated_first && axis == 0) return {3, 1, 1, 1};
  if (placement == Placement::repeated_last && is_last) return {3, 1, 1, 1};
  return {size, 0, 1, size};
}

Tensor sliced(const Tensor& x, std::int64_t axis, const Span& span) {
  using namespace indexing;
  if (span.step == 1) return span.length == span.room ? x : x.narrow(axis, span.first, span.length);
  return x.transpose(0, axis)[slice(span.first, _, span.step)].transpose(0, axis);
}

}  // namespace

std::string name_of(Placement placement) {
  const char* const names[] = {
      "contiguous", "transposed",    "padded",       "padded and transposed", "stepped",
      "reversed",   "channels last", "filters last", "first axis repeated",   "last axis repeated"};
  return names[static_cast<int>(placement)];
}

Array fitted(const Array& array, Placement placement) {
  if (!repeats(placement) || !array.present || array.rank() == 0) return array;
  Sizes source;
  return build(array.shape, [&](const Sizes& index) {
    source = index;
    (placement == Placement::repeated_first ? source.front() : source.back()) = 0;
    return array.at(source);
  });
}

Placed::Placed(const Array& array, DType dtype, Placement placement) {
  if (!array.present) return;
  const Sizes order = memory_order(array.rank(), placement);
  Sizes room(order.size());
  Sizes strides(order.size());
  Sizes to_user_order(order.size());
  std::int64_t first = 0;
  std::int64_t stride = 1;
  for (std::int64_t k = array.rank() - 1; k >= 0; --k) {
    const Span span = span_of(array, order[k], placement);
    room[k] = span.room;
    to_user_order[order[k]] = k;
    strides[order[k]] = span.length == 1 ? 0 : stride * span.step;
    first += stride * span.first;
    stride *= span.room;
  }
  offsets_ = offsets_of(array.shape, strides, first);
  original_.assign(count_of(room) * size_of(dtype), is_floating(dtype) ? 0xff : (dtype == bool_ ? 1 : 0x7f));
  store(array.values, dtype, original_.data(), offsets_);

  const Tensor host = empty(room, {.dtype = dtype});
  if (!original_.empty()) std::memcpy(host.raw_data(), original_.data(), original_.size());
  block_ = host.to(test_device());
  tensor_ = block_;
  if (placement == Placement::contiguous) return;
  tensor_ = tensor_.permute(to_user_order);
  for (std::int64_t axis = 0; axis < array.rank(); ++axis) {
    tensor_ = sliced(tensor_, axis, span_of(array, axis, placement));
  }
  tensor_ = tensor_.expand(array.shape).detach();
}

std::vector<unsigned char> Placed::block_bytes() const {
  if (original_.empty()) return {};
  const Tensor host = block_.detach().to(Device());
  const auto* bytes = static_cast<const unsigned char*>(host.raw_data());
  return {bytes, bytes + original_.size()};
}

bool Placed::is_unchanged() const { return block_bytes() == original_; }

bool Placed::gaps_are_unchanged() const {
  std::vector<unsigned char> bytes = block_bytes();
  for (const std::int64_t offset : offsets_) {
    const std::size_t width = size_of(block_.dtype());
    std::memcpy(&bytes[offset * width], &original_[offset * width], width);
  }
  return bytes == original_;
}

Sizes sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

Array read_array(const Tensor& tensor) {
  const Tensor host = tensor.detach().to(Device());
  const Sizes shape = sizes_of(host.shape());
  if (host.numel() == 0) return {shape, {}};
  const Sizes offsets = offsets_of(shape, {host.strides().begin(), host.strides().end()}, 0);
  return {shape, load(host.dtype(), host.raw_data(), offsets)};
}

}  // namespace reel::test
