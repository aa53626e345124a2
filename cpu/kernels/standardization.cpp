// Standardising over any axes, as batch and instance norms do, and `channel_norm`, which adds a weight and a bias. As
// in normalization.cpp, the mean is kept as an estimate and the rest, and the gradient recomputes all but the estimate.
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace reel::cpu {
namespace {

using simd::kMoments;
using simd::kStatistics;

constexpr std::int64_t kWidest = 16;  // lanes in a vector

bool is_backward(const Call& call) { return call.inputs.size() == 4; }
bool is_channel_norm(const Call& call) { return call.attrs.size() == 1; }
bool is_reduced(const Call& call, std::int64_t axis) {
  return is_channel_norm(call) ? axis != 1 : (call.attrs[0].integer() & bit(static_cast<int>(axis))) != 0;
}

// An element of the weight or the bias.
template <class T>
T element_of(const Tensor& vector, std::int64_t i) {
  return data_of<T>(vector)[i * vector.strides()[0]];
}

// A flat array in which `channels` statistics take turns, seen as rows of whole vectors where that is possible.
struct Columns {
  explicit Columns(std::int64_t count)
      : channels(count),
        width(count <= kWidest ? std::lcm(count, 2 * kWidest) : count),
        pitch(ceil_div(width, kWidest) * kWidest) {}

  double total(const double* sums, int moment, std::int64_t channel) const {
    double sum = 0;
    for (std::int64_t i = channel; i < width; i += channels) sum += sums[moment * pitch + i];
    return sum;
  }

  template <class T>
  void set(T* statistics, int which, std::int64_t channel, double value) const {
    for (std::int64_t i = channel; i < width; i += channels) statistics[which * pitch + i] = static_cast<T>(value);
  }

  std::int64_t channels;
  std::int64_t width;
  std::int64_t pitch;
};

// Fills the statistics of some channels, the first of which has a given place among the op's. `measure()` sets the
// sums, about the estimates as they then stand.
template <class T, class Measure>
void find_statistics(const KernelCall& call, const Columns& columns, std::int64_t first, std::int64_t count,
                     const double* sums, T* statistics, const Measure& measure) {
  const auto mean = [&](int moment, std::int64_t c) {
    return columns.total(sums, moment, c) / static_cast<double>(count);
  };
  std::fill_n(statistics, kStatistics * columns.pitch, 0);
  if (!is_backward(call)) measure();
  for (std::int64_t c = 0; c < columns.channels; ++c)
    columns.set(statistics, 0, c, is_backward(call) ? data_of<T>(call.input(1))[first + c] : mean(0, c));
  measure();
  for (std::int64_t c = 0; c < columns.channels; ++c) {
    const double rest = mean(0, c);
    const double variance = std::max(mean(1, c) - rest * rest, 0.0);
    const double scale = 1 / std::sqrt(variance + call.attrs.end()[-1].real());
    columns.set(statistics, 1, c, rest);
    columns.set(statistics, 2, c, scale);
    const bool shifts = is_channel_norm(call) && !is_backward(call);
    columns.set(statistics, 5, c, is_channel_norm(call) ? element_of<T>(call.input(shifts ? 1 : 2), first + c) : 1);
    columns.set(statistics, 6, c, shifts ? element_of<T>(call.input(2), first + c) : -0.0);  // which changes no bit
    if (is_backward(call)) {
      const double along = (mean(3, c) - rest * mean(2, c)) * scale;
      columns.set(statistics, 3, c, mean(2, c));
      columns.set(statistics, 4, c, along);
      if (!is_channel_norm(call)) continue;
      data_of<T>(call.outputs[1])[first + c] = static_cast<T>(count > 0 ? along * static_cast<double>(count) : 0);
      data_of<T>(call.outputs[2])[first + c] = static_cast<T>(columns.total(sums, 2, c));
    } else {
      data_of<T>(call.outputs[1])[first + c] = static_cast<T>(statistics[c] + rest);
      data_of<T>(call.outputs[2])[first + c] = static_cast<T>(variance);
    }
  }
}

// The number of statistics, if they take turns in memory as they do with channels last; otherwise 0.
std::int64_t interleaved_channels(const Call& call) {
  const Tensor& x = call.input(0);
  if (!x.impl().dense || x.numel() == 0) return 0;
  std::int64_t channels = 1;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (is_reduced(call, axis) || x.size(axis) == 1) continue;
    if (channels != 1 || x.strides()[axis] != 1) return 0;
    channels = x.size(axis);
  }
  return channels;
}

// Each band of rows has sums of its own. The sizes fix the bands, and so the bits.
struct Bands : Columns {
  Bands(std::int64_t elements, std::int64_t count)
      : Columns(count),
        length(std::max<std::int64_t>({ceil_div(elements, 64 * width), ceil_div(kGrain / 2, width), 32}) * width),
        bands(ceil_div(elements, length)) {}

  std::int64_t length;
  std::int64_t bands;
};

std::size_t scratch_size(const Call& call) {
  const std::int64_t channels = interleaved_channels(call);
  if (channels == 0) return 0;
  const Bands plan(call.input(0).numel(), channels);
  return (plan.bands * kMoments + kStatistics) * plan.pitch * sizeof(double);
}

template <class T>
void standardize_interleaved(const KernelCall& call, std::int64_t channels) {
  const Tensor& x = call.input(0);
  const Tensor& result = call.outputs[0];
  const Bands plan(x.numel(), channels);
  const std::int64_t band_size = kMoments * plan.pitch;
  auto* sums = static_cast<double*>(call.scratch);
  T* statistics = reinterpret_cast<T*>(sums + plan.bands * band_size);
  T* out = data_of<T>(result);
  const T* grad = is_backward(call) ? data_of<T>(call.input(3)) : nullptr;
  if (is_backward(call) && !detail::same_strides(call.input(3).impl(), x.impl())) {
    const Ints order = detail::memory_order(x.impl());
    copy_elements({result, x.shape(), order}, {call.input(3), x.shape(), order}, x.dtype(), x.numel());
    grad = out;
  }
  const auto for_each_band = [&](const auto& visit) {
    parallel_for(plan.bands, grain_for(plan.length), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t band = begin; band < end; ++band) {
        const std::int64_t at = band * plan.length;
        visit(band, {data_of<T>(x) + at, grad != nullptr ? grad + at : nullptr, std::min(plan.length, x.numel() - at),
                     plan.width, statistics, plan.pitch});
      }
    });
  };
  find_statistics(call, plan, 0, x.numel() / channels, sums, statistics, [&] {
    for_each_band([&](std::int64_t band, const simd::NormColumns<T>& part) {
      std::fill_n(sums + band * band_size, band_size, 0);
      simd::routines<T>().add_moments(part, sums + band * band_size);
    });
    for (std::int64_t band = 1; band < plan.bands; ++band) {
      for (std::int64_t i = 0; i < band_size; ++i) sums[i] += sums[band * band_size + i];
    }
  });
  for_each_band([&](std::int64_t band, const simd::NormColumns<T>& part) {
    simd::routines<T>().standardize(part, out + band * plan.length);
  });
}

// For any strides: one statistic after another, on chunks of its elements.
template <class T>
void standardize_one_by_one(const KernelCall& call) {
  const Tensor& x = call.input(0);
  const Tensor* const tensors[] = {&x, is_backward(call) ? &call.input(3) : &x, &call.outputs[0]};
  Ints reduced;
  std::int64_t count = 1;
  std::int64_t groups = 1;
  for (const std::int64_t axis : detail::memory_order(x.impl())) {
    (is_reduced(call, axis) ? count : groups) *= x.size(static_cast<int>(axis));
    if (is_reduced(call, axis)) reduced.push_back(axis);
  }
  parallel_for(groups, grain_for(2 * count), [&](std::int64_t begin, std::int64_t end) {
    const auto elements_of = [&](int i) { return Elements(*tensors[i], x.shape(), reduced); };
    Elements elements[] = {elements_of(0), elements_of(1), elements_of(2)};
    const Columns columns(1);
    double sums[kMoments * 2 * kWidest];
    T statistics[kStatistics * 2 * kWidest];
    Buffer buffers[2];
    const auto chunk_at = [&](std::int64_t at) {
      const std::int64_t length = std::min(kChunk, count - at);
      const T* grad = is_backward(call) ? elements[1].template read<T>(at, length, buffers[1]) : nullptr;
      return simd::NormColumns<T>{
          elements[0].template read<T>(at, length, buffers[0]), grad, length, columns.width, statistics, columns.pitch};
    };
    for (std::int64_t group = begin; group < end; ++group) {
      for (int i = 0; i < 3; ++i) {
        T* first = data_of<T>(*tensors[i]);
        for (std::int64_t axis = x.ndim() - 1, rest = group; axis >= 0 && count > 0; --axis) {
          if (is_reduced(call, axis)) continue;
          first += rest % x.size(static_cast<int>(axis)) * tensors[i]->strides()[static_cast<int>(axis)];
          rest /= x.size(static_cast<int>(axis));
        }
        elements[i].move_to(reinterpret_cast<std::byte*>(first));
      }
      find_statistics(call, columns, group, count, sums, statistics, [&] {
        std::ranges::fill(sums, 0);
        for (std::int64_t at = 0; at < count; at += kChunk) simd::routines<T>().add_moments(chunk_at(at), sums);
      });
      for (std::int64_t at = 0; at < count; at += kChunk) {
        const simd::NormColumns<T> chunk = chunk_at(at);
        void* direct = elements[2].direct(at, chunk.count, x.dtype());
        simd::routines<T>().standardize(chunk, static_cast<T*>(direct != nullptr ? direct : buffers[0].bytes));
        if (direct == nullptr) elements[2].copy_from(buffers[0].bytes, x.dtype(), at, chunk.count);
      }
    }
  });
}

template <class T>
void standardize(const KernelCall& call) {
  if (const std::int64_t channels = interleaved_channels(call); channels != 0) {
    standardize_interleaved<T>(call, channels);
  } else {
    standardize_one_by_one<T>(call);
  }
}

}  // namespace

void register_standardization() {
  Kernel kernel{
      .run = by_precision<standardize<float>, standardize<double>>, .scratch = scratch_size, .widen_half = true};
  add_kernel("standardize", kernel);
  add_kernel("channel_norm", kernel);
  kernel.layouts[1] = Layout::contiguous;
  add_kernel("standardize_backward", kernel);
  add_kernel("channel_norm_backward", kernel);
}

}  // namespace reel::cpu
