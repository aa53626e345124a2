#include <reel/cpu/float_mode.h>
#include <reel/cpu/gemm.h>
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>

namespace reel::cpu {
namespace {

// The last two axes. One of size 1 may have any stride, and is given the most useful.
template <class T>
simd::Matrix<T> matrix_of(const Tensor& x) {
  const detail::TensorImpl& self = x.impl();
  const Dim* size = self.shape.end();
  const std::int64_t* stride = self.strides.end();
  return {data_of<T>(x), {size[-2] == 1 ? 1 : stride[-2]}, {size[-1] == 1 ? 1 : stride[-1]}};
}

// Each thread takes some of the longer side, in whole tiles of any width.
template <class T>
void multiply_integers(const simd::Product<T>& p) {
  constexpr std::int64_t kShare = 96;
  const bool by_rows = p.m >= p.n;
  const std::int64_t length = std::max(p.m, p.n);
  const std::int64_t work = std::max<std::int64_t>(kShare * std::min(p.m, p.n) * p.k, 1);
  parallel_for(ceil_div(length, kShare), ceil_div(kProductGrain, work), [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t first = begin * kShare;
    simd::Product<T> part = p;
    (by_rows ? part.m : part.n) = std::min(end * kShare, length) - first;
    (by_rows ? part.a : part.b).data += by_rows ? p.a.rows[first] : p.b.columns[first];
    part.c.data += by_rows ? p.c.rows[first] : first;
    std::get<simd::IntegerProduct<T>>(simd::loaded->integer_products)(part);
  });
}

template <class T>
void multiply(const simd::Product<T>& p) {
  if constexpr (std::is_floating_point_v<T>) {
    gemm(p);
  } else {
    multiply_integers(p);
  }
}

template <class T>
void matmul_as(const KernelCall& call) {
  const Tensor& a = call.input(0);
  const Tensor& b = call.input(1);
  const Tensor& c = call.outputs[0];
  const simd::Product<T> first{c.size(-2),     c.size(-1), a.size(-1), matrix_of<const T>(a), matrix_of<const T>(b),
                               matrix_of<T>(c)};
  if (c.ndim() == 2) {
    multiply(first);
    return;
  }
  const std::int64_t size = first.m * first.n;
  const std::int64_t grain = ceil_div(kProductGrain, std::max<std::int64_t>(size * first.k, 1));
  parallel_for(c.numel() / size, grain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t batch = begin; batch < end; ++batch) {
      simd::Product<T> product = first;
      product.a.data += batch_offset(a, batch);
      product.b.data += batch_offset(b, batch);
      product.c.data += batch * size;
      multiply(product);
    }
  });
}

void matmul(const KernelCall& call) {
  const FlushDenormals flush;
  // Unsigned arithmetic gives signed integers the right bits too, and may wrap around.
  switch (call.input(0).dtype()) {
    case float32: matmul_as<float>(call); break;
    case float64: matmul_as<double>(call); break;
    case int64: matmul_as<std::uint64_t>(call); break;
    case int32: matmul_as<std::uint32_t>(call); break;
    default: matmul_as<std::uint8_t>(call);
  }
}

template <class T>
void linear(const KernelCall& call) {
  const Tensor& x = call.input(0);
  const Tensor& bias = call.input(2);
  const Tensor& y = call.outputs[0];
  const simd::Matrix<const T> weight = matrix_of<const T>(call.input(1));
  const FlushDenormals flush;
  gemm<T>({.m = y.size(0),
           .n = y.size(1),
           .k = x.size(1),
           .a = matrix_of<const T>(x),
           .b = {weight.data, weight.columns, weight.rows},
           .c = matrix_of<T>(y),
           .bias = {bias.defined() ? data_of<T>(bias) : nullptr, {0}, {bias.defined() ? bias.strides()[0] : 0}},
           .relu = call.attrs[0].flag()});
}

}  // namespace

void register_products() {
  add_kernel("matmul", {.run = matmul, .widen_half = true});
  add_kernel("linear", {.run = by_precision<linear<float>, linear<double>>, .widen_half = true});
}

}  // namespace reel::cpu
