#include <reel/cpu/convert.h>

#include <reel/core/internal/half.h>

#include <array>
#include <cmath>
#include <cstring>
#include <tuple>
#include <utility>

namespace reel::cpu {
namespace {

using detail::BFloat16;
using detail::Float16;

// Any byte but zero is true, since a caller's memory may hold more than 0 and 1.
enum class Bool : std::uint8_t {};

// In the order of DType.
using Stored =
    std::tuple<Bool, std::uint8_t, std::int8_t, std::int32_t, std::int64_t, Float16, BFloat16, float, double>;
constexpr std::size_t kDTypes = std::tuple_size_v<Stored>;

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, Bool>) {
    return convert<To>(static_cast<std::int32_t>(value != Bool{}));
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return static_cast<Bool>(value != 0);
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (std::abs(value) < 0x1p63F) return static_cast<To>(static_cast<std::int64_t>(value));
    if (std::isnan(value)) return 0;
    return static_cast<To>(value > 0 ? INT64_MAX : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
void convert_run(void* to, std::int64_t to_stride, const void* from, std::int64_t from_stride, std::int64_t count) {
  auto* out = static_cast<To*>(to);
  const auto* in = static_cast<const From*>(from);
  if (to_stride == 1 && from_stride == 0) {
    const To value = convert<To>(*in);
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) out[i] = value;
  } else if (to_stride != 1 || from_stride != 1) {
    for (std::int64_t i = 0; i < count; ++i) out[i * to_stride] = convert<To>(in[i * from_stride]);
  } else if constexpr (std::is_same_v<To, From>) {
    std::memmove(out, in, count * sizeof(To));
  } else {
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) out[i] = convert<To>(in[i]);
  }
}

template <std::size_t... Pair>
constexpr std::array<Converter, sizeof...(Pair)> all_pairs(std::index_sequence<Pair...> /*pairs*/) {
  return {convert_run<std::tuple_element_t<Pair / kDTypes, Stored>, std::tuple_element_t<Pair % kDTypes, Stored>>...};
}

}  // namespace

Converter converter(DType to, DType from) {
  static constexpr std::array kConverters = all_pairs(std::make_index_sequence<kDTypes * kDTypes>());
  return kConverters[static_cast<std::size_t>(to) * kDTypes + static_cast<std::size_t>(from)];
}

}  // namespace reel::cpu
