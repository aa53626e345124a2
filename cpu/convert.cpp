#include <reel/cpu/convert.h>

#include <reel/cpu/conversions.h>

#include <array>
#include <bit>
#include <cstddef>
#include <tuple>
#include <utility>

namespace reel::cpu {
namespace {

using detail::BFloat16;
using detail::Float16;

// In the order of DType.
using Stored =
    std::tuple<Bool, std::uint8_t, std::int8_t, std::int32_t, std::int64_t, Float16, BFloat16, float, double>;
constexpr std::size_t kDTypes = std::tuple_size_v<Stored>;

// Below this many elements, a call of a SIMD routine costs more than it saves.
constexpr std::int64_t kFew = 16;

template <std::size_t ToNumber, std::size_t FromNumber>
void convert_run(void* to, std::int64_t to_stride, const void* from, std::int64_t from_stride, std::int64_t count) {
  using To = std::tuple_element_t<ToNumber, Stored>;
  using From = std::tuple_element_t<FromNumber, Stored>;
  auto* out = static_cast<To*>(to);
  const auto* in = static_cast<const From*>(from);
  constexpr int kWidth = std::countr_zero(sizeof(To));
  if (count > kFew) {
    if (ToNumber == FromNumber) return simd::arrays().move[kWidth]({to, from, 1, count, 0, to_stride, 0, from_stride});
    if (from_stride == 0) {
      const To value = convert<To>(*in);
      return simd::arrays().move[kWidth]({to, &value, 1, count, 0, to_stride, 0, 0});
    }
  }
  if (ToNumber == FromNumber || to_stride != 1 || from_stride != 1) {
    for (std::int64_t i = 0; i < count; ++i) out[i * to_stride] = convert<To>(in[i * from_stride]);
  } else if (const auto flat = simd::arrays().convert[ToNumber][FromNumber]) {
    flat(to, from, count);
  } else if constexpr (std::is_same_v<From, std::int64_t> && std::is_floating_point_v<To>) {
#pragma GCC unroll 4  // since few processors have a vector instruction for this
    for (std::int64_t i = 0; i < count; ++i) out[i] = convert<To>(in[i]);
  } else {
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) out[i] = convert<To>(in[i]);
  }
}

template <std::size_t... Pair>
constexpr std::array<Converter, sizeof...(Pair)> all_pairs(std::index_sequence<Pair...> /*pairs*/) {
  return {convert_run<Pair / kDTypes, Pair % kDTypes>...};
}

}  // namespace

Converter converter(DType to, DType from) {
  static constexpr std::array kConverters = all_pairs(std::make_index_sequence<kDTypes * kDTypes>());
  return kConverters[static_cast<std::size_t>(to) * kDTypes + static_cast<std::size_t>(from)];
}

void convert_plane(DType to, DType from, const simd::Plane& p) {
  if (to == from) return simd::arrays().move[std::countr_zero(size_of(to))](p);
  const Converter convert = converter(to, from);
  const std::int64_t to_row = p.to_row * static_cast<std::int64_t>(size_of(to));
  const std::int64_t from_row = p.from_row * static_cast<std::int64_t>(size_of(from));
  for (std::int64_t row = 0; row < p.rows; ++row) {
    convert(static_cast<std::byte*>(p.to) + row * to_row, p.to_column,
            static_cast<const std::byte*>(p.from) + row * from_row, p.from_column, p.columns);
  }
}

}  // namespace reel::cpu
