// Convolution as a product that reads its patches in place. In a padded, channels-last image, the value for output
// pixel p and tap t (row, column, channel) lies at pixels[p] + taps[t], so two tables stand in for an unfolded copy.
#include <reel/core/threads.h>
#include <reel/cpu/float_mode.h>
#include <reel/cpu/gemm.h>
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>
#include <optional>

namespace reel::cpu {
namespace {

simd::Window window_along(int axis, const Shape& x, const Shape& weight, Attrs attrs) {
  simd::Window window{x[axis], 0, weight[axis], along(attrs[0], axis), along(attrs[1], axis), along(attrs[2], axis)};
  window.output = (window.input + 2 * window.padding - (window.size - 1) * window.dilation - 1) / window.stride + 1;
  return window;
}

// The sizes of one convolution, and how it divides its scratch space.
struct Plan {
  Plan(const Shape& x, const Shape& weight, Attrs attrs)
      : Plan(window_along(2, x, weight, attrs), window_along(3, x, weight, attrs), x[0], x[1], weight[0],
             attrs[3].integer()) {}

  Plan(const simd::Window& rows, const simd::Window& columns, std::int64_t count, std::int64_t in, std::int64_t out,
       std::int64_t parts)
      : down(rows),
        across(columns),
        images(count),
        channels(in),
        filters(out),
        groups(parts),
        group_channels(channels / groups),
        group_filters(filters / groups),
        taps(down.size * across.size * group_channels),
        pixels(down.output * across.output),
        row_size(Dim(across.input + 2 * across.padding) * channels),
        image_size(Dim(down.input + 2 * down.padding) * row_size) {}

  // With a stride of 1, the input's gradient is the convolution of the output's with the filters turned round. That has
  // longer sums and no overlapping writes, but more pixels if the output is smaller than the input.
  std::optional<Plan> turned() const {
    const auto turn = [](const simd::Window& w) {
      return simd::Window{w.output, w.input, w.size, 1, (w.size - 1) * w.dilation - w.padding, w.dilation};
    };
    if (down.stride != 1 || across.stride != 1 || turn(down).padding < 0 || turn(across).padding < 0 ||
        3 * down.input * across.input > 4 * pixels)
      return std::nullopt;
    return Plan(turn(down), turn(across), images, filters, channels, groups);
  }

  // A small weight's gradient is too little for threads to share, so they sum over stretches of pixels instead. Two
  // threads do that with a larger one too, since each already holds half of the images. The sizes fix how many
  // stretches there are, and so the bits.
  std::int64_t stretches() const {
    const std::int64_t most = images * pixels / 1024;
    if (groups != 1 || most < 2 || taps * filters > 65536) return 0;
    return has_small_weight() && most >= 4 ? std::min<std::int64_t>(most, 16) / 4 * 4 : 2;
  }

  bool has_small_weight() const { return taps * filters <= 4096; }
  bool is_depthwise() const { return groups > 1 && group_channels == 1 && group_filters == 1; }
  bool is_padded() const { return down.padding != 0 || across.padding != 0; }
  // The taps that lie side by side in the image: a row of the window, or else one cell's channels.
  std::int64_t run() const {
    return std::max<std::int64_t>(group_channels, 1) * (groups == 1 && across.dilation == 1 ? across.size : 1);
  }
  std::int64_t table_size() const { return ceil_div(images * pixels + taps, 8) * 8; }
  std::int64_t padded_size() const { return is_padded() ? Dim(images) * image_size : Dim(0); }

  std::size_t scratch(DType dtype, std::int64_t extra = 0) const {
    return table_size() * sizeof(std::int64_t) + (Dim(padded_size()) + extra) * size_of(dtype);
  }

  // Writes the table of pixels, followed by the table of taps.
  const std::int64_t* write_tables(void* scratch) const {
    auto* entry = static_cast<std::int64_t*>(scratch);
    for (std::int64_t image = 0; image < images; ++image) {
      for (std::int64_t y = 0; y < down.output; ++y) {
        const std::int64_t first = image * image_size + y * down.stride * row_size;
        const std::int64_t step = across.stride * channels;
        const std::int64_t count = across.output;
        for (std::int64_t x = 0; x < count; ++x) *entry++ = first + x * step;
      }
    }
    for (std::int64_t y = 0; y < down.size; ++y) {
      for (std::int64_t x = 0; x < across.size; ++x) {
        for (std::int64_t c = 0; c < group_channels; ++c)
          *entry++ = y * down.dilation * row_size + x * across.dilation * channels + c;
      }
    }
    return static_cast<const std::int64_t*>(scratch);
  }

  simd::ChannelPatches patches(const std::int64_t* tables, std::int64_t first, std::int64_t count) const {
    return {tables + first, count, tables + images * pixels, taps, channels, channels};
  }

  template <class T>
  T* padded(void* scratch) const {
    return reinterpret_cast<T*>(static_cast<std::int64_t*>(scratch) + table_size());
  }

  // Calls `visit(offset, offset with padding, length)` for each row of an image.
  template <class Visit>
  void for_each_row(std::int64_t image, const Visit& visit) const {
    const std::int64_t length = across.input * channels;
    for (std::int64_t y = 0; y < down.input; ++y) {
      visit((image * down.input + y) * length,
            image * image_size + (y + down.padding) * row_size + across.padding * channels, length);
    }
  }

  simd::Window down;
  simd::Window across;
  std::int64_t images;
  std::int64_t channels;
  std::int64_t filters;
  std::int64_t groups;
  std::int64_t group_channels;
  std::int64_t group_filters;
  std::int64_t taps;        // of one filter
  std::int64_t pixels;      // of one output image
  std::int64_t row_size;    // in elements, with padding
  std::int64_t image_size;  // likewise
};

template <class T>
const T* with_padding(const Plan& plan, const Tensor& x, void* scratch) {
  const T* source = data_of<T>(x);
  if (!plan.is_padded()) return source;
  T* padded = plan.padded<T>(scratch);
  parallel_for(plan.images, grain_for(plan.image_size), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t image = begin; image < end; ++image) {
      std::fill_n(padded + image * plan.image_size, plan.image_size, 0);
      plan.for_each_row(image, [&](std::int64_t from, std::int64_t to, std::int64_t length) {
        std::copy_n(source + from, length, padded + to);
      });
    }
  });
  return padded;
}

Plan forward_plan(const Call& call) { return {call.input(0).shape(), call.input(1).shape(), call.attrs}; }
Plan input_plan(const Call& call) { return {call.attrs[4].shape(), call.input(1).shape(), call.attrs}; }
Plan weight_plan(const Call& call) { return {call.input(1).shape(), call.attrs[4].shape(), call.attrs}; }

// The weight has a row for each tap. The bias may be null.
template <class T>
void convolve(const Plan& plan, const KernelCall& call, const T* weight, const T* bias, bool relu) {
  const std::int64_t* pixels = plan.write_tables(call.scratch);
  const std::int64_t rows = plan.images * plan.pixels;
  const T* x = with_padding<T>(plan, call.input(0), call.scratch);
  T* out = data_of<T>(call.outputs[0]);
  const auto product = [&](std::int64_t first, std::int64_t count, std::int64_t group) {
    const std::int64_t filter = group * plan.group_filters;
    return simd::Product<T>{.m = count,
                            .n = plan.group_filters,
                            .k = plan.taps,
                            .a = {x + group * plan.group_channels, {.table = pixels + first}, {.table = pixels + rows}},
                            .b = {weight + filter, {plan.filters}, {1}},
                            .c = {out + first * plan.filters + filter, {plan.filters}, {1}},
                            .bias = {bias != nullptr ? bias + filter : nullptr, {0}, {1}},
                            .relu = relu};
  };
  const FlushDenormals flush;
  if (plan.groups == 1) {
    gemm(product(0, rows, 0));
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
        simd::routines<T>().multiply(product(first, count, group));
    }
  });
}

template <class T>
void forward(const KernelCall& call) {
  convolve(forward_plan(call), call, data_of<const T>(call.input(1)), data_if_any<T>(call.input(2)),
           call.attrs[4].flag());
}

template <class T>
void weight_gradient(const KernelCall& call) {
  const Plan plan = weight_plan(call);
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
