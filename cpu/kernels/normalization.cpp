#include <reel/cpu/kernels/kernels.h>

#include <algorithm>

namespace reel::cpu {
namespace {

template <class T>
simd::NormRows<T> rows_of(const Call& call, std::int64_t begin, std::int64_t end) {
  const std::int64_t length = call.input(0).size(-1);
  return {.x = data_of<T>(call.input(0)) + begin * length,
          .weight = data_if_any<T>(call.input(1)),
          .rows = end - begin,
          .length = length,
          .centres = call.attrs[0].flag(),
          .eps = call.attrs[1].real()};
}

template <class T>
void row_norm(const KernelCall& call) {
  const std::int64_t length = call.input(0).size(-1);
  parallel_for(call.input(0).numel() / length, grain_for(length), [&](std::int64_t begin, std::int64_t end) {
    simd::routines<T>().normalize(rows_of<T>(call, begin, end), data_if_any<T>(call.input(2)),
                                  data_of<T>(call.outputs[0]) + begin * length);
  });
}

// Each band of rows has a sum of its own for the weight's gradient. The sizes fix the bands, and so the bits.
struct Bands {
  explicit Bands(const Call& call)
      : rows(call.input(0).numel() / call.input(0).size(-1)),
        height(call.input(1).defined() ? std::max<std::int64_t>(32, ceil_div(rows, 256))
                                       : std::clamp<std::int64_t>(2048 / call.input(0).size(-1), 1, 32)),
        count(ceil_div(rows, height)) {}

  std::int64_t rows;
  std::int64_t height;
  std::int64_t count;
};

std::size_t band_sums_size(const Call& call) {
  const Tensor& weight = call.input(1);
  return weight.defined() ? Bands(call).count * weight.numel() * size_of(weight.dtype()) : 0;
}

template <class T>
void row_norm_backward(const KernelCall& call) {
  const simd::Routines<T>& routines = simd::routines<T>();
  const std::int64_t length = call.input(0).size(-1);
  const bool has_weight = call.input(1).defined();
  const Bands bands(call);
  const T* grad = data_of<T>(call.input(2));
  T* out = data_of<T>(call.outputs[0]);
  T* sums = static_cast<T*>(call.scratch);
  parallel_for(bands.count, grain_for(2 * bands.height * length), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t band = begin; band < end; ++band) {
      T* sum = has_weight ? sums + band * length : nullptr;
      if (has_weight) std::fill_n(sum, length, 0);
      const std::int64_t first = band * bands.height;
      routines.normalize_backward(rows_of<T>(call, first, std::min(first + bands.height, bands.rows)),
                                  grad + first * length, out + first * length, sum);
    }
  });
  if (!has_weight) return;
  if (bands.count == 0) {
    std::fill_n(data_of<T>(call.outputs[1]), length, 0);
  } else {
    routines.fold_rows(simd::Fold::sum, sums, bands.count, length, length, data_of<T>(call.outputs[1]));
  }
}

}  // namespace

void register_normalization() {
  constexpr Layout kFlat = Layout::contiguous;
  add_kernel("row_norm", {.run = by_precision<row_norm<float>, row_norm<double>>, .layouts = {kFlat, kFlat, kFlat}});
  add_kernel("row_norm_backward", {.run = by_precision<row_norm_backward<float>, row_norm_backward<double>>,
                                   .scratch = band_sums_size,
                                   .layouts = {kFlat, kFlat, kFlat}});
}

}  // namespace reel::cpu
