// Convolution with one filter for each channel. As products these would fill one lane, so the channels take the lanes.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/vectors-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int kTogether = 4;  // sums that share each factor

// For each of `count` starts, adds up `image[start + steps[i]] * factors[i]`, and gives that to `finish`.
template <class T, class Finish>
HWY_INLINE void correlate(const ChannelPatches& patches, const T* image, const std::int64_t* starts, std::int64_t count,
                          const std::int64_t* steps, std::int64_t depth, const T* factors, const Finish& finish) {
  for (std::int64_t first = 0; first < count; first += kTogether) {
    const T* rows[kTogether];
#pragma GCC unroll 4
    for (int i = 0; i < kTogether; ++i) rows[i] = image + starts[std::min(first + i, count - 1)];
    for_each_vector<T>(patches.channels, [&](std::int64_t channel, std::int64_t length) REEL_LAMBDA {
      Vector<T> sums[kTogether];
#pragma GCC unroll 4
      for (Vector<T>& sum : sums) sum = Zero(Tag<T>());
      for (std::int64_t step = 0; step < depth; ++step) {
        const Vector<T> factor = load(factors + step * patches.stride + channel, length);
        const std::int64_t at = steps[step] + channel;
#pragma GCC unroll 4
        for (int i = 0; i < kTogether; ++i) sums[i] = MulAdd(load(rows[i] + at, length), factor, sums[i]);
      }
#pragma GCC unroll 4
      for (int i = 0; i < kTogether; ++i) {
        if (first + i < count) finish(sums[i], (first + i) * patches.stride + channel, channel, length);
      }
    });
  }
}

template <class T>
void depthwise(const ChannelPatches& given, const T* image, const T* weight, const T* bias, bool rectified, T* out) {
  const ChannelPatches patches = given;
  correlate(patches, image, patches.pixels, patches.pixel_count, patches.taps, patches.tap_count, weight,
            [&](Vector<T> sum, std::int64_t at, std::int64_t channel, std::int64_t length) REEL_LAMBDA {
              if (bias != nullptr) sum = Add(sum, load(bias + channel, length));
              store(rectified ? relu(sum) : sum, out + at, length);
            });
}

template <class T>
void input_gradient(const ChannelPatches& given, const T* grad, const T* weight, T* image_grad) {
  const ChannelPatches patches = given;
  for (std::int64_t pixel = 0; pixel < patches.pixel_count; ++pixel, grad += patches.stride) {
    for (std::int64_t tap = 0; tap < patches.tap_count; ++tap) {
      T* const sums = image_grad + patches.pixels[pixel] + patches.taps[tap];
      const T* const factors = weight + tap * patches.stride;
      for_each_vector<T>(patches.channels, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
        store(MulAdd(load(grad + i, length), load(factors + i, length), load(sums + i, length)), sums + i, length);
      });
    }
  }
}

// Pixels are taken a few at a time, which then stay in the cache, and whose sums stay short.
template <class T>
void weight_gradient(const ChannelPatches& given, const T* grad, const T* image, T* weight_grad) {
  constexpr std::int64_t kPixels = 128;
  const ChannelPatches patches = given;
  std::int64_t first = 0;
  do {
    correlate(patches, image, patches.taps, patches.tap_count, patches.pixels + first,
              std::min(kPixels, patches.pixel_count - first), grad + first * patches.stride,
              [&](Vector<T> sum, std::int64_t at, std::int64_t /*channel*/, std::int64_t length) REEL_LAMBDA {
                store(first > 0 ? Add(sum, load(weight_grad + at, length)) : sum, weight_grad + at, length);
              });
    first += kPixels;
  } while (first < patches.pixel_count);
}

template <class T>
void fill_for(Routines<T>& routines) {
  routines.depthwise = depthwise<T>;
  routines.depthwise_input_gradient = input_gradient<T>;
  routines.depthwise_weight_gradient = weight_gradient<T>;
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
void add_depthwise(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
