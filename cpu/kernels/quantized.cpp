#include <reel/core/internal/blocks.h>
#include <reel/cpu/float_mode.h>
#include <reel/cpu/gemm.h>
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>

namespace reel::cpu {
namespace {

constexpr std::int64_t kTileRows = 64;  // of the weight
constexpr std::int64_t kFewRows = 4;    // of the input, for which decoding again is quicker than storing

struct Packed {
  Packed(const Tensor& blocks, const Attr& encoding, std::int64_t length)
      : format(*detail::find_block_format(encoding.integer())),
        routines(*std::ranges::find(simd::loaded->packed, encoding.integer(), &simd::PackedRoutines::encoding)),
        data(data_of<std::uint8_t>(blocks)),
        columns(length) {}

  const std::uint8_t* row(std::int64_t i) const { return data + i * format.row_bytes(columns); }

  const detail::BlockFormat& format;
  const simd::PackedRoutines& routines;
  const std::uint8_t* data;
  std::int64_t columns;
};

void dequantize(const KernelCall& call) {
  const Tensor& out = call.outputs[0];
  const Packed packed(call.input(0), call.attrs[0], out.size(-1));
  parallel_for(out.numel() / packed.columns, grain_for(packed.columns), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i)
      packed.routines.decode(packed.row(i), packed.columns, data_of<float>(out) + i * packed.columns);
  });
}

// In these two, `p` is the product with some rows of the weight, from `first` on, but lacks its `b`.

void multiply_in_registers(const simd::Product<float>& p, const Packed& weight, std::int64_t first) {
  for (std::int64_t i = 0; i < p.m; ++i) {
    float* const y = p.c.data + p.c.rows[i];
    weight.routines.dots(weight.row(first), p.n, p.a.data + p.a.rows[i], p.k, y);
    for (std::int64_t j = 0; j < p.n && p.bias.data != nullptr; ++j) y[j] += p.bias.data[j];
    for (std::int64_t j = 0; j < p.n && p.relu; ++j) y[j] = y[j] <= 0 ? 0 : y[j];
  }
}

template <class T>
void multiply_by_tiles(const simd::Product<T>& p, const Packed& weight, std::int64_t first) {
  constexpr std::int64_t kDepth = 2048 / sizeof(T);  // whole blocks of every format
  constexpr std::int64_t kPitch = kDepth + 16;       // so that the rows do not share their sets in the cache
  alignas(64) T tile[kTileRows * kPitch];
  for (std::int64_t column = 0; column == 0 || column < p.k; column += kDepth) {
    simd::Product<T> part = p;
    part.k = std::min(kDepth, p.k - column);
    for (std::int64_t j = 0; j < p.n; ++j) {
      const std::uint8_t* blocks = weight.row(first + j) + weight.format.row_bytes(column);
      if constexpr (std::is_same_v<T, float>) {
        weight.routines.decode(blocks, part.k, tile + j * kPitch);
      } else {
        float decoded[kDepth];
        weight.routines.decode(blocks, part.k, decoded);
        std::copy_n(decoded, part.k, tile + j * kPitch);
      }
    }
    part.a.data += column;
    part.b = {tile, {1}, {kPitch}};
    part.accumulate = column > 0;
    if (column + kDepth < p.k) {
      part.bias = {};
      part.relu = false;
    }
    gemm(part);
  }
}

template <class T>
void qmatmul(const KernelCall& call) {
  const Tensor& x = call.input(0);
  const Tensor& bias = call.input(2);
  const Tensor& y = call.outputs[0];
  const std::int64_t m = y.size(0);
  const std::int64_t n = y.size(1);
  const std::int64_t k = x.size(1);
  const Packed weight(call.input(1), call.attrs[0], k);
  const auto part = [&](std::int64_t first, std::int64_t count) {
    return simd::Product<T>{.m = m,
                            .n = count,
                            .k = k,
                            .a = {data_of<T>(x), {k}, {1}},
                            .b = {},
                            .c = {data_of<T>(y) + first, {n}, {1}},
                            .bias = {bias.defined() ? data_of<T>(bias) + first : nullptr, {0}, {1}},
                            .relu = call.attrs[1].flag()};
  };
  const FlushDenormals flush;
  if constexpr (std::is_same_v<T, float>) {
    if (m <= kFewRows) {
      parallel_for(n, grain_for(m * k), [&](std::int64_t begin, std::int64_t end) {
        const std::int64_t step = m == 1 ? n : kTileRows;
        for (std::int64_t first = begin; first < end; first += step)
          multiply_in_registers(part(first, std::min(step, end - first)), weight, first);
      });
      return;
    }
  }
  parallel_for(ceil_div(n, kTileRows), grain_for(kTileRows * m * k), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t first = begin * kTileRows; first < end * kTileRows; first += kTileRows)
      multiply_by_tiles(part(first, std::min(kTileRows, n - first)), weight, first);
  });
}

}  // namespace

void register_quantized() {
  constexpr Layout kFlat = Layout::contiguous;
  add_kernel("dequantize", {.run = dequantize, .layouts = {kFlat}});
  add_kernel(
      "qmatmul",
      {.run = by_precision<qmatmul<float>, qmatmul<double>>, .layouts = {kFlat, kFlat, kFlat}, .widen_half = true});
}

}  // namespace reel::cpu
