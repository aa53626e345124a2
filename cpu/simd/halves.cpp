// Conversions and arithmetic for the 16-bit floating-point formats, which are computed in float and rounded once.
#include <reel/cpu/simd/arrays.h>
#include <reel/cpu/simd/targets.h>

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/halves.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/vectors-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

using Halves = Rebind<std::uint16_t, Tag<float>>;

// Highway's own conversion to this format does not round in every version.
struct BFloat16s {
  static HWY_INLINE Vector<float> read(const std::uint16_t* from) {
    return BitCast(Tag<float>(), ShiftLeft<16>(PromoteTo(Tag<std::uint32_t>(), LoadU(Halves(), from))));
  }

  static HWY_INLINE void write(Vector<float> x, std::uint16_t* to) {
    const Tag<std::uint32_t> d;
    const auto bits = BitCast(d, x);
    const auto rounded = Add(Add(bits, Set(d, 0x7fff)), And(ShiftRight<16>(bits), Set(d, 1)));
    const auto kept = IfThenElse(RebindMask(d, IsNaN(x)), Or(bits, Set(d, 0x400000)), rounded);
    StoreU(DemoteTo(Halves(), BitCast(Tag<std::int32_t>(), ShiftRight<16>(kept))), Halves(), to);
  }
};

// Only where the processor converts, since Highway's emulation does not round either.
#undef REEL_NATIVE_FLOAT16
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)
#define REEL_NATIVE_FLOAT16
struct Float16s {
  using Stored = Rebind<hwy::float16_t, Tag<float>>;

  static HWY_INLINE Vector<float> read(const std::uint16_t* from) {
    return PromoteTo(Tag<float>(), BitCast(Stored(), LoadU(Halves(), from)));
  }

  static HWY_INLINE void write(Vector<float> x, std::uint16_t* to) {
    StoreU(BitCast(Halves(), DemoteTo(Stored(), x)), Halves(), to);
  }
};
#endif

template <class Format>
HWY_INLINE Vector<float> load_halves(const void* array, std::int64_t first, std::int64_t count) {
  const std::uint16_t* from = static_cast<const std::uint16_t*>(array) + first;
  if (count >= kLanes<float>) return Format::read(from);
  std::uint16_t lanes[kLanes<float>] = {};
  std::memcpy(lanes, from, count * sizeof *from);
  return Format::read(lanes);
}

template <class Format>
HWY_INLINE void store_halves(Vector<float> x, void* array, std::int64_t first, std::int64_t count) {
  std::uint16_t* to = static_cast<std::uint16_t*>(array) + first;
  if (count >= kLanes<float>) return Format::write(x, to);
  std::uint16_t lanes[kLanes<float>];
  Format::write(x, lanes);
  std::memcpy(to, lanes, count * sizeof *to);
}

template <class Format>
void widen(void* to, const void* from, std::int64_t count) {
  for_each_vector<float>(count, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    store(load_halves<Format>(from, i, length), static_cast<float*>(to) + i, length);
  });
}

template <class Format>
void narrow(void* to, const void* from, std::int64_t count) {
  for_each_vector<float>(count, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    store_halves<Format>(load(static_cast<const float*>(from) + i, length), to, i, length);
  });
}

template <class Format, char Operator>
void arithmetic(void* out, const void* const* in, std::int64_t count) {
  for_each_vector<float>(count, [out, a = in[0], b = in[1]](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    const Vector<float> x = load_halves<Format>(a, i, length);
    const Vector<float> y = load_halves<Format>(b, i, length);
    store_halves<Format>(Operator == '+' ? Add(x, y) : Operator == '-' ? Sub(x, y) : Mul(x, y), out, i, length);
  });
}

template <class Format>
void add_format(ArrayRoutines& table, DType dtype) {
  table.convert[static_cast<int>(float32)][static_cast<int>(dtype)] = widen<Format>;
  table.convert[static_cast<int>(dtype)][static_cast<int>(float32)] = narrow<Format>;
  table.typed.push_back({"add", dtype, dtype, arithmetic<Format, '+'>});
  table.typed.push_back({"sub", dtype, dtype, arithmetic<Format, '-'>});
  table.typed.push_back({"mul", dtype, dtype, arithmetic<Format, '*'>});
}

void fill(ArrayRoutines& table) {
  add_format<BFloat16s>(table, bfloat16);
#ifdef REEL_NATIVE_FLOAT16
  add_format<Float16s>(table, float16);
#endif
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_halves(ArrayRoutines& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
