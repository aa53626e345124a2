// Resizes one axis by a table of the cells that each new one is made from. The arithmetic is the decomposition's.
#include <reel/core/ops/interpolation.h>
#include <reel/cpu/elements.h>
#include <reel/cpu/kernels/kernels.h>
#include <reel/cpu/simd/arrays.h>

#include <algorithm>
#include <cmath>

namespace reel::cpu {
namespace {

template <class T, int Count>
struct Taps {
  std::int64_t offsets[Count];
  T weights[Count];
};

std::size_t table_size(const Call& call) { return call.attrs[1].integer() * sizeof(Taps<double, 4>); }

struct Resizing {
  explicit Resizing(const KernelCall& resize) : call(resize) {}

  // The old cells that one new cell spans.
  double step() const {
    if (factor != 0 && !aligns_corners) return 1 / factor;
    const int ends = aligns_corners ? 1 : 0;
    return static_cast<double>(from - ends) / static_cast<double>(std::max<std::int64_t>(to - ends, 1));
  }

  std::int64_t offset_of(std::int64_t cell) const { return std::clamp<std::int64_t>(cell, 0, from - 1) * stride; }

  // `across(out, x, first entry, count)` makes a run along the axis, and `down(out, x, entry, count, x's stride)` one
  // along another.
  template <class T, class Across, class Down>
  void run(const Across& across, const Down& down) const {
    using Steps = Walk<3>::Steps;
    const Tensor& out = call.outputs[0];
    const Walk<3> walk(out.shape(), detail::memory_order(out.impl()), [&](std::int64_t each) {
      return Steps{out.strides()[each], each == axis ? 0 : x.strides()[each], each == axis ? 1 : 0};
    });
    const Steps steps = walk.strides[0];
    T* const result = data_of<T>(out);
    const T* const source = data_of<T>(x);
    parallel_for(out.numel(), steps[2] != 0 ? kGrain / 2 : kGrain, [&](std::int64_t begin, std::int64_t end) {
      walk.for_each_run(begin, end - begin, [&](const Steps& at, std::int64_t length) {
        if (steps[2] != 0) {
          across(result + at[0], source + at[1], at[2], length);
        } else {
          down(result + at[0], source + at[1], at[2], length, steps[1]);
        }
      });
      if (streams) simd::arrays().end_streams();
    });
  }

  const KernelCall& call;
  const Tensor& x = call.input(0);
  std::int64_t axis = call.attrs[0].integer();
  std::int64_t from = x.size(axis);
  std::int64_t stride = x.strides()[axis];
  std::int64_t to = call.attrs[1].integer();
  Interpolation mode = static_cast<Interpolation>(call.attrs[2].integer());
  bool aligns_corners = call.attrs[3].flag();
  double factor = call.attrs[4].real();
  bool streams = is_streamed(call.outputs[0]);
};

template <class T>
std::int64_t whole_part(T place) {
  return static_cast<std::int64_t>(std::min<T>(place, 0x1p62));
}

void take_nearest(const Resizing& job) {
  auto* offsets = static_cast<std::int64_t*>(job.call.scratch);
  const std::int64_t repeats = job.to / job.from;
  const bool is_whole = repeats * job.from == job.to && job.factor == std::floor(job.factor);
  const auto step = static_cast<float>(job.step());
  const float into = job.mode == Interpolation::nearest ? 0 : 0.5;
  const Resizing sizes = job;  // which the writes cannot change
  for (std::int64_t i = 0; i < sizes.to; ++i)
    offsets[i] = sizes.offset_of(is_whole ? i / repeats : whole_part((static_cast<float>(i) + into) * step));
  with_bits_of(job.x.dtype(), [&]<class T>(T /*zero*/) {
    job.run<T>(
        [=](T* out, const T* x, std::int64_t first, std::int64_t count) {
#pragma GCC unroll 4
          for (std::int64_t i = 0; i < count; ++i) out[i] = x[offsets[first + i]];
        },
        [=](T* out, const T* x, std::int64_t entry, std::int64_t count, std::int64_t stride) {
          x += offsets[entry];
          const auto copy = sizes.streams && count >= kChunk ? simd::arrays().stream : simd::arrays().copy;
          if (stride == 1 && count >= 16) return copy(out, x, count * sizeof(T));
          for (std::int64_t i = 0; i < count; ++i) out[i] = x[i * stride];
        });
  });
}

// Keys's kernel with a = -0.75, at the distances d and 1 + d.
template <class T>
T near_weight(T d) {
  return (T{1.25} * d - T{2.25}) * d * d + 1;
}

template <class T>
T far_weight(T d) {
  return T{-0.75} * d * ((1 - d) * (1 - d));
}

template <class T, int Count>
[[gnu::always_inline]] inline T weighted_sum(const Taps<T, Count>& taps, const T* x) {
  T total = x[taps.offsets[0]] * taps.weights[0];
#pragma GCC unroll 4
  for (int k = 1; k < Count; ++k) total += x[taps.offsets[k]] * taps.weights[k];
  return total;
}

template <class T, int Count>
void blend(const Resizing& job) {
  auto* table = static_cast<Taps<T, Count>*>(job.call.scratch);
  const auto step = static_cast<T>(job.step());
  const T into = job.aligns_corners ? 0 : 0.5;
  const Resizing sizes = job;
  for (std::int64_t i = 0; i < sizes.to; ++i) {
    T place = (static_cast<T>(i) + into) * step - into;
    if (Count == 2) place = std::max<T>(place, 0);
    const std::int64_t cell = place < 0 ? -1 : whole_part(place);
    const T past = place - static_cast<T>(cell);
    if constexpr (Count == 2) {
      table[i] = {{sizes.offset_of(cell), sizes.offset_of(cell + 1)}, {1 - past, past}};
    } else {
      table[i] = {
          {sizes.offset_of(cell - 1), sizes.offset_of(cell), sizes.offset_of(cell + 1), sizes.offset_of(cell + 2)},
          {far_weight(past), near_weight(past), near_weight(1 - past), far_weight(1 - past)}};
    }
  }
  job.run<T>(
      [=](T* out, const T* x, std::int64_t first, std::int64_t count) {
        for (std::int64_t i = 0; i < count; ++i) out[i] = weighted_sum(table[first + i], x);
      },
      [=](T* out, const T* x, std::int64_t entry, std::int64_t count, std::int64_t stride) {
        const Taps<T, Count> taps = table[entry];
        if (stride == 1) {
#pragma omp simd
          for (std::int64_t i = 0; i < count; ++i) out[i] = weighted_sum(taps, x + i);
        } else {
          for (std::int64_t i = 0; i < count; ++i) out[i] = weighted_sum(taps, x + i * stride);
        }
      });
}

void resize_axis(const KernelCall& call) {
  const Resizing job(call);
  const bool is_wide = job.x.dtype() == float64;
  switch (job.mode) {
    case Interpolation::linear: (is_wide ? blend<double, 2> : blend<float, 2>)(job); break;
    case Interpolation::cubic: (is_wide ? blend<double, 4> : blend<float, 4>)(job); break;
    default: take_nearest(job);
  }
}

}  // namespace

void register_interpolation() { add_kernel("resize_axis", {.run = resize_axis, .scratch = table_size}); }

}  // namespace reel::cpu
