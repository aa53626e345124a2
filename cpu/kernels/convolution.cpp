// Convolution as a product that reads its patches in place. In a padded, channels-last image, the value for output
// pixel p and tap t (row, column, channel) lies at pixels[p] + taps[t], so two tables stand in for an unfolded copy.
#include <reel/core/threads.h>
#include <reel/cpu/float_mode.h>
#include <reel/cpu/gemm.h>
#include <reel/cpu/kernels/convolution_plan.h>
#include <reel/cpu/kernels/kernels.h>
#include <reel/cpu/simd/arrays.h>

#include <algorithm>
#include <optional>
#include <span>

namespace reel::cpu {
namespace {

using Plan = ConvolutionPlan;

template <class T>
void copy_padded(const Plan& plan, const T* image, T* padded) {
  plan.for_each_row(0, [&](std::int64_t from, std::int64_t to, std::int64_t length) {
    simd::arrays().copy(padded + to, image + from, length * sizeof(T));
  });
}

template <class T>
const T* with_padding(const Plan& plan, const Tensor& x, void* scratch) {
  const T* source = data_of<T>(x);
  if (!plan.is_padded()) return source;
  T* padded = plan.padded<T>(scratch);
  parallel_for(plan.images, grain_for(plan.image_size), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t image = begin; image < end; ++image) {
      std::fill_n(padded + image * plan.image_size, plan.image_size, 0);
      copy_padded(plan, source + image * plan.unpadded_size(), padded + image * plan.image_size);
    }
  });
  return padded;
}

// Some images that are worked on together.
template <class T>
struct Batch {
  std::int64_t share;
  bool is_first;  // of its share
  const T* padded;
  std::int64_t first_pixel;
  std::int64_t pixels;
  std::span<const simd::Stretches<T>> next;  // what the batch after it will read
};

// Deals the batches into `shares`, and those among threads. `grad` may be null.
template <class T, class Visit>
void for_each_batch(const Plan& plan, std::int64_t shares, const T* x, const T* grad, void* scratch,
                    const Visit& visit) {
  const std::int64_t work = plan.images * plan.pixels * plan.taps * plan.filters / shares;
  const auto start = [&](std::int64_t share) { return plan.images * share / shares; };
  parallel_for(shares, ceil_div(kProductGrain, work), [&](std::int64_t begin, std::int64_t end) {
    T* const room = plan.padded<T>(scratch) + (plan.is_padded() ? begin * plan.batch * plan.image_size : 0);
    if (plan.is_padded()) std::fill_n(room, plan.batch * plan.image_size, 0);
    for (std::int64_t share = begin; share < end; ++share) {
      for (std::int64_t image = start(share), count = 0; image < start(share + 1); image += count) {
        const std::int64_t left = start(share + 1) - image;
        count = ceil_div(left, ceil_div(left, plan.batch));
        const T* const source = x + image * plan.unpadded_size();
        for (std::int64_t i = 0; i < count && plan.is_padded(); ++i)
          copy_padded(plan, source + i * plan.unpadded_size(), room + i * plan.image_size);

        const std::int64_t coming = std::min(count, start(end) - image - count);
        const auto rows_after = [&](const T* all, std::int64_t rows, std::int64_t length) {
          return simd::Stretches<T>{all + (image + count) * rows * length, coming * rows, length, length};
        };
        simd::Stretches<T> next[2] = {rows_after(x, plan.down.input, plan.across.input * plan.channels)};
        if (grad != nullptr) next[1] = rows_after(grad, plan.down.output, plan.across.output * plan.filters);
        visit(Batch<T>{share,
                       image == start(share),
                       plan.is_padded() ? room : source,
                       image * plan.pixels,
                       count * plan.pixels,
                       {next, grad != nullptr ? 2U : 1U}});
      }
    }
  });
}

Plan forward_plan(const Call& call) {
  return Plan(call.input(0).shape(), call.input(1).shape(), call.attrs).in_batches();
}
Plan input_plan(const Call& call) { return {call.attrs[4].shape(), call.input(1).shape(), call.attrs}; }
Plan weight_plan(const Call& call) {
  return Plan(call.input(1).shape(), call.attrs[4].shape(), call.attrs).in_batches();
}

// The weight has a row for each tap. The bias may be null.
template <class T>
void convolve(const Plan& plan, const KernelCall& call, const T* weight, const T* bias, bool relu) {
  const std::int64_t* pixels = plan.write_tables(call.scratch);
  const std::int64_t rows = plan.images * plan.pixels;
  T* out = data_of<T>(call.outputs[0]);
  const auto product = [&](const T* x, std::int64_t first, std::int64_t count, std::int64_t group) {
    const std::int64_t filter = group * plan.group_filters;
    return simd::Product<T>{
        .m = count,
        .n = plan.group_filters,
        .k = plan.taps,
        .a = {x + group * plan.group_channels, {.table = pixels + first}, {.table = plan.taps_in(pixels)}},
        .b = {weight + filter, {plan.filters}, {1}},
        .c = {out + first * plan.filters + filter, {plan.filters}, {1}},
        .bias = {bias != nullptr ? bias + filter : nullptr, {0}, {1}},
        .relu = relu};
  };
  const FlushDenormals flush;
  if (plan.has_batches()) {
    for_each_batch<T>(plan, plan.shares(), data_of<T>(call.input(0)), nullptr, call.scratch,
                      [&](const Batch<T>& batch) {
                        simd::Product<T> part = product(batch.padded, 0, batch.pixels, 0);
                        part.c.data += batch.first_pixel * plan.filters;
                        part.wanted = batch.next;
                        simd::routines<T>().multiply(part);
                      });
    return;
  }
  const T* x = with_padding<T>(plan, call.input(0), call.scratch);
  if (plan.groups == 1) {
    gemm(product(x, 0, rows, 0));
    return;
  }
  // Groups share cache lines, so all take their turn on a band of pixels before the next band.
  constexpr std::int64_t kBand = 192;
  const std::int64_t work = std::max<std::int64_t>(kBand * plan.taps * plan.filters, 1);
  parallel_for(ceil_div(rows, kBand), ceil_div(kProductGrain, work), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t first = begin * kBand; first < end * kBand; first += kBand) {
      const std::int64_t count = std::min(kBand, rows - first);
      if (plan.is_depthwise()) {
        simd::routines<T>().depthwise(plan.patches(pixels, first, count), x, weight, bias, relu,
                                      out + first * plan.filters);
        continue;
      }
      for (std::int64_t group = 0; group < plan.groups; ++group)
        simd::routines<T>().multiply(product(x, first, count, group));
    }
  });
}

template <class T>
void forward(const KernelCall& call) {
  convolve(forward_plan(call), call, data_of<const T>(call.input(1)), data_if_any<T>(call.input(2)),
           call.attrs[4].flag());
}

template <class T>
void weight_gradient_in_batches(const Plan& plan, const KernelCall& call) {
  const std::int64_t* pixels = plan.write_tables(call.scratch);
  const T* grad = data_of<T>(call.input(0));
  const std::int64_t size = plan.taps * plan.filters;
  T* sums = plan.padded<T>(call.scratch) + plan.padded_size();
  const FlushDenormals flush;
  for_each_batch<T>(plan, plan.stretches(), data_of<T>(call.input(1)), grad, call.scratch, [&](const Batch<T>& batch) {
    gemm<T>({.m = plan.taps,
             .n = plan.filters,
             .k = batch.pixels,
             .a = {batch.padded, {.table = plan.taps_in(pixels), .run = plan.run()}, {.table = pixels}},
             .b = {grad + batch.first_pixel * plan.filters, {plan.filters}, {1}},
             .c = {sums + batch.share * size, {plan.filters}, {1}},
             .accumulate = !batch.is_first,
             .wanted = batch.next});
  });
  simd::routines<T>().fold_rows(simd::Fold::sum, sums, plan.stretches(), size, size, data_of<T>(call.outputs[0]));
}

template <class T>
void weight_gradient(const KernelCall& call) {
  const Plan plan = weight_plan(call);
  if (plan.has_batches()) return weight_gradient_in_batches<T>(plan, call);
  const std::int64_t* pixels = plan.write_tables(call.scratch);
  const std::int64_t rows = plan.images * plan.pixels;
  const T* x = with_padding<T>(plan, call.input(1), call.scratch);
  const T* grad = data_of<T>(call.input(0));
  T* out = data_of<T>(call.outputs[0]);
  const FlushDenormals flush;
  const auto product = [&](std::int64_t first, std::int64_t end, std::int64_t group, T* to) {
    const std::int64_t filter = group * plan.group_filters;
    return simd::Product<T>{
        .m = plan.taps,
        .n = plan.group_filters,
        .k = end - first,
        .a = {x + group * plan.group_channels, {.table = pixels + rows, .run = plan.run()}, {.table = pixels + first}},
        .b = {grad + first * plan.filters + filter, {plan.filters}, {1}},
        .c = {to + filter, {plan.filters}, {1}}};
  };
  if (const std::int64_t stretches = plan.stretches(); stretches > 0) {
    const std::int64_t size = plan.taps * plan.filters;
    T* sums = plan.padded<T>(call.scratch) + plan.padded_size();
    const bool shares_each_product = !plan.has_small_weight() && num_threads() > stretches;
    parallel_for(stretches, shares_each_product ? stretches : ceil_div(kProductGrain, rows / stretches * size),
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t i = begin; i < end; ++i)
                     gemm(product(rows * i / stretches, rows * (i + 1) / stretches, 0, sums + i * size));
                 });
    simd::routines<T>().fold_rows(simd::Fold::sum, sums, stretches, size, size, out);
    return;
  }
  // Threads share the groups if there are many, by whole cache lines of the result, and otherwise each product.
  const std::int64_t share = plan.groups < 8 ? plan.groups : ceil_div(16, plan.group_filters);
  const std::int64_t work = std::max<std::int64_t>(share * plan.group_filters * plan.taps * rows, 1);
  parallel_for(ceil_div(plan.groups, share), ceil_div(kProductGrain, work), [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t first = begin * share;
    const std::int64_t stop = std::min(end * share, plan.groups);
    if (plan.is_depthwise()) {
      simd::ChannelPatches patches = plan.patches(pixels, 0, rows);
      patches.channels = stop - first;
      simd::routines<T>().depthwise_weight_gradient(patches, grad + first, x + first, out + first);
      return;
    }
    for (std::int64_t group = first; group < stop; ++group) gemm(product(0, rows, group, out));
  });
}

std::size_t weight_scratch(const Call& call) {
  const Plan plan = weight_plan(call);
  return plan.scratch(call.input(0).dtype(), plan.stretches() * plan.taps * plan.filters);
}

// The dense routine needs flat rows in `c`.
template <class T>
void multiply_run_by_run(const simd::Product<T>& whole) {
  simd::Product<T> part = whole;
  part.n = whole.c.columns.run;
  part.c.columns = {1};
  for (std::int64_t tap = 0; tap < whole.n; tap += part.n) {
    part.b.data = whole.b.data + tap;
    part.c.data = whole.c.data + whole.c.columns[tap];
    simd::routines<T>().multiply(part);
  }
}

template <class T>
void convolve_turned(const Plan& turned, const KernelCall& call) {
  const Tensor& weight = call.input(1);
  const Strides& strides = weight.strides();
  T* last = data_of<T>(weight) + (weight.size(2) - 1) * strides[2] + (weight.size(3) - 1) * strides[3];
  T* copy = turned.padded<T>(call.scratch) + turned.padded_size();
  Elements(reinterpret_cast<std::byte*>(last), weight.dtype(),
           {weight.size(2), weight.size(3), turned.group_channels, turned.groups, turned.group_filters},
           {-strides[2], -strides[3], strides[0], turned.group_channels * strides[0], strides[1]}, axis_range(0, 5))
      .copy_to(copy, weight.dtype(), 0, weight.numel());
  convolve<T>(turned, call, copy, nullptr, false);
}

std::size_t input_scratch(const Call& call) {
  const Plan plan = input_plan(call);
  const auto size = [&](const Plan& of) { return of.scratch(call.input(0).dtype(), call.input(1).numel()); };
  return std::max(size(plan), size(plan.turned().value_or(plan)));
}

// Each pixel adds its gradient times the weights to its own patch. Patches overlap, so the order of those additions
// is fixed by working on batches of whole images that do not depend on the thread count.
template <class T>
void input_gradient(const KernelCall& call) {
  const Plan plan = input_plan(call);
  const auto* pixels = static_cast<const std::int64_t*>(call.scratch);
  const std::int64_t* taps = pixels + plan.images * plan.pixels;
  const T* grad = data_of<T>(call.input(0));
  T* out = data_of<T>(call.outputs[0]);
  T* sums = plan.is_padded() ? plan.padded<T>(call.scratch) : out;
  const Tensor& weight = call.input(1);
  T* weight_copy = plan.padded<T>(call.scratch) + plan.padded_size();

  const auto product = [&](std::int64_t image, std::int64_t images, std::int64_t group) {
    const std::int64_t filter = group * plan.group_filters;
    return simd::Product<T>{.m = images * plan.pixels,
                            .n = plan.taps,
                            .k = plan.group_filters,
                            .a = {grad + image * plan.pixels * plan.filters + filter, {plan.filters}, {1}},
                            .b = {weight_copy + filter * plan.taps, {plan.taps}, {1}},
                            .c = {sums + group * plan.group_channels,
                                  {.table = pixels + image * plan.pixels},
                                  {.table = taps, .run = plan.run()}},
                            .accumulate = true};
  };
  const FlushDenormals flush;
  const std::optional<Plan> turned = plan.turned();
  simd::Product<T> dense = product(0, plan.images, 0);
  if (turned) {
    dense = {.m = plan.images * turned->pixels,
             .n = turned->group_filters,
             .k = turned->taps,
             .a = {grad, {.table = pixels}, {.table = taps}},
             .b = {weight_copy, {plan.channels}, {1}},
             .c = {out, {plan.channels}, {1}}};
  }
  const bool sparse = !plan.is_depthwise() && is_sparse_enough(product(0, plan.images, 0), dense);
  if (turned && !sparse && weight.numel() > 0) {
    convolve_turned<T>(*turned, call);
    return;
  }
  plan.write_tables(call.scratch);
  Elements(weight, weight.shape(), plan.is_depthwise() ? Ints{2, 3, 1, 0} : Ints{0, 2, 3, 1})
      .copy_to(weight_copy, weight.dtype(), 0, weight.numel());
  const std::int64_t batch = std::max<std::int64_t>(2 * simd::kSparseRows / plan.pixels, 1);
  const std::int64_t work = std::max<std::int64_t>(batch * plan.pixels * weight.numel(), 1);
  parallel_for(ceil_div(plan.images, batch), ceil_div(kProductGrain, work), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t image = begin * batch; image < std::min(end * batch, plan.images); image += batch) {
      const std::int64_t images = std::min(batch, plan.images - image);
      std::fill_n(sums + image * plan.image_size, images * plan.image_size, 0);
      if (plan.is_depthwise()) {
        simd::routines<T>().depthwise_input_gradient(plan.patches(pixels, image * plan.pixels, images * plan.pixels),
                                                     grad + image * plan.pixels * plan.filters, weight_copy, sums);
      } else {
        for (std::int64_t group = 0; group < plan.groups; ++group)
          (sparse ? simd::routines<T>().multiply_sparse : multiply_run_by_run<T>)(product(image, images, group));
      }
      for (std::int64_t i = image; i < image + images && plan.is_padded(); ++i) {
        plan.for_each_row(i, [&](std::int64_t to, std::int64_t from, std::int64_t length) {
          std::copy_n(sums + from, length, out + to);
        });
      }
    }
  });
}

}  // namespace

void register_convolution() {
  using enum Layout;
  add_kernel("conv2d", {.run = by_precision<forward<float>, forward<double>>,
                        .scratch = [](const Call& call) { return forward_plan(call).scratch(call.input(0).dtype()); },
                        .layouts = {channels_last, filters_last, contiguous},
                        .widen_half = true});
  add_kernel("conv2d_input_gradient", {.run = by_precision<input_gradient<float>, input_gradient<double>>,
                                       .scratch = input_scratch,
                                       .layouts = {channels_last},
                                       .widen_half = true});
  add_kernel("conv2d_weight_gradient", {.run = by_precision<weight_gradient<float>, weight_gradient<double>>,
                                        .scratch = weight_scratch,
                                        .layouts = {channels_last, channels_last},
                                        .widen_half = true});
}

}  // namespace reel::cpu
