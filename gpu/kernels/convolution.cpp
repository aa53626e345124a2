// Convolution and its two gradients: a vendor's library if it takes them, and the portable product if not.
#include <reel/gpu/kernels/contraction.h>

#include <algorithm>
#include <numeric>

namespace reel::gpu {
namespace {

using Pass = Convolution::Pass;

View packed(Buffer data, DType dtype, const Shape& shape, const Ints& order) {
  return {data, dtype, shape, packed_strides(shape, order)};
}

Convolution convolution_of(const Call& call, const Plan& plan, Pass pass) {
  const auto pair = [&](int attr) { return std::array{call.attrs[attr].ints()[0], call.attrs[attr].ints()[-1]}; };
  const DType dtype = call.input(0).dtype();
  const auto image = [&](Buffer data, const Shape& shape) { return packed(data, dtype, shape, {0, 2, 3, 1}); };
  const auto filters = [&](Buffer data, const Shape& shape) { return packed(data, dtype, shape, {2, 3, 1, 0}); };
  const Tensor& first = call.input(0);
  const Tensor& second = call.input(1);
  Convolution c{.pass = pass, .x = {}, .weight = {}, .y = {}};
  c.stride = pair(0);
  c.padding = pair(1);
  c.dilation = pair(2);
  c.groups = call.attrs[3].integer();
  if (pass == Pass::forward) {
    Shape result{first.shape()[0], second.shape()[0]};
    for (const int i : {0, 1}) {
      const std::int64_t span = (second.size(2 + i) - 1) * c.dilation[i] + 1;
      result.push_back((first.size(2 + i) + 2 * c.padding[i] - span) / c.stride[i] + 1);
    }
    c.x = image(buffer_of(first), first.shape());
    c.weight = filters(buffer_of(second), second.shape());
    c.y = image(plan.output(), result);
    c.bias = buffer_of(call.input(2));
    c.relu = call.attrs[4].flag();
    return c;
  }
  const bool of_input = pass == Pass::input_gradient;
  const Shape& result = call.attrs[4].shape();
  c.y = image(buffer_of(first), first.shape());
  c.x = of_input ? image(plan.output(), result) : image(buffer_of(second), second.shape());
  c.weight = of_input ? filters(buffer_of(second), second.shape()) : filters(plan.output(), result);
  return c;
}

// The forward pass and the weight's gradient both pair each pixel of y with each tap of the window, to find a cell of
// x. One sums over the taps, and the other over the pixels.
void correlate(Plan& plan, const Convolution& c) {
  const Strides& x = c.x.strides;
  const Strides& w = c.weight.strides;
  const Strides& y = c.y.strides;
  const std::int64_t channels = c.weight.shape[1];
  const std::int64_t filters = c.weight.shape[0] / c.groups;
  const Counter pixels = {Digit{c.y.shape[0], x[0], y[0]}, Digit{c.y.shape[2], c.stride[0] * x[2], y[2], c.stride[0]},
                          Digit{c.y.shape[3], c.stride[1] * x[3], y[3], 0, c.stride[1]}};
  const Counter taps = {Digit{c.weight.shape[2], c.dilation[0] * x[2], w[2], c.dilation[0]},
                        Digit{c.weight.shape[3], c.dilation[1] * x[3], w[3], 0, c.dilation[1]},
                        Digit{channels, 1, w[1]}};
  const bool forward = c.pass == Pass::forward;
  contract(plan, {.dtype = c.x.dtype,
                  .a = c.x.data,
                  .b = (forward ? c.weight : c.y).data,
                  .c = (forward ? c.y : c.weight).data,
                  .rows = forward ? pixels : taps,
                  .steps = forward ? taps : pixels,
                  .columns = filters,
                  .batches = c.groups,
                  .a_batches = walk_of({c.groups}, {channels}),
                  .b_batches = walk_of({c.groups}, {filters}),
                  .c_batch_stride = filters,
                  .a_origin = -c.padding[0] * x[2] - c.padding[1] * x[3],
                  .top = -c.padding[0],
                  .left = -c.padding[1],
                  .height = c.x.shape[2],
                  .width = c.x.shape[3],
                  .bias = c.bias,
                  .relu = c.relu});
}

// Along one axis, the cells of x that lie a stride apart from `first_cell` on. The same taps reach them all.
struct Phase {
  Phase(const Convolution& c, int axis, std::int64_t first_cell) {
    const std::int64_t stride = c.stride[axis];
    const std::int64_t dilation = c.dilation[axis];
    const std::int64_t window = c.weight.shape[2 + axis];
    const auto distance = [&](std::int64_t tap) { return first_cell + c.padding[axis] - tap * dilation; };
    while (first_tap < window && distance(first_tap) % stride != 0) ++first_tap;
    cells = ceil_div(c.x.shape[2 + axis] - first_cell, stride);
    tap_step = stride / std::gcd(stride, dilation);
    taps = ceil_div(window - first_tap, tap_step);
    if (taps == 0) first_tap = 0;
    first_pixel = distance(first_tap) / stride;
    pixel_step = -dilation / std::gcd(stride, dilation);
  }

  std::int64_t cells;
  std::int64_t taps;
  std::int64_t first_tap = 0;
  std::int64_t tap_step;
  std::int64_t first_pixel;  // of y, through which the first tap reaches the first cell
  std::int64_t pixel_step;   // from one tap to the next
};

// Each cell gathers its gradient. Taking the phases one by one skips the taps that a stride leaves out.
void gather_input_gradient(Plan& plan, const Convolution& c) {
  const Strides& x = c.x.strides;
  const Strides& w = c.weight.strides;
  const Strides& y = c.y.strides;
  const auto bytes = static_cast<std::int64_t>(size_of(c.x.dtype));
  const std::int64_t channels = c.weight.shape[1];
  const std::int64_t filters = c.weight.shape[0] / c.groups;
  for (std::int64_t top = 0; top < std::min<std::int64_t>(c.stride[0], c.x.shape[2]); ++top) {
    const Phase down(c, 0, top);
    for (std::int64_t left = 0; left < std::min<std::int64_t>(c.stride[1], c.x.shape[3]); ++left) {
      const Phase across(c, 1, left);
      contract(plan,
               {.dtype = c.x.dtype,
                .a = c.y.data,
                .b = c.weight.data + (down.first_tap * w[2] + across.first_tap * w[3]) * bytes,
                .c = c.x.data + (top * x[2] + left * x[3]) * bytes,
                .rows = {Digit{c.x.shape[0], y[0], x[0]}, Digit{down.cells, y[2], c.stride[0] * x[2], 1},
                         Digit{across.cells, y[3], c.stride[1] * x[3], 0, 1}},
                .steps = {Digit{down.taps, down.pixel_step * y[2], down.tap_step * w[2], down.pixel_step},
                          Digit{across.taps, across.pixel_step * y[3], across.tap_step * w[3], 0, across.pixel_step},
                          Digit{filters, 1, 1}},
                .columns = channels,
                .b_column_stride = w[1],
                .batches = c.groups,
                .a_batches = walk_of({c.groups}, {filters}),
                .b_batches = walk_of({c.groups}, {filters}),
                .c_batch_stride = channels,
                .a_origin = down.first_pixel * y[2] + across.first_pixel * y[3],
                .top = down.first_pixel,
                .left = across.first_pixel,
                .height = c.y.shape[2],
                .width = c.y.shape[3],
                .may_split = c.stride[0] == 1 && c.stride[1] == 1});
    }
  }
}

template <Pass Which>
void convolve(const Call& call, Plan& plan) {
  const Convolution c = convolution_of(call, plan, Which);
  const View bias{c.bias, c.y.dtype, {c.y.shape[1], 1, 1}, {1, 1, 1}};
  const bool is_empty = numel(c.x.shape) == 0 || numel(c.y.shape) == 0;
  if (!is_empty && hand_to_vendor(plan, c, &Runtime::convolve, c.y, bias)) return;
  (Which == Pass::input_gradient ? gather_input_gradient : correlate)(plan, c);
}

}  // namespace

Family convolution_family() {
  return {[](DeviceType type) {
            using enum Layout;
            set_kernel("conv2d", type, planned<convolve<Pass::forward>>(channels_last, filters_last, contiguous));
            set_kernel("conv2d_input_gradient", type,
                       planned<convolve<Pass::input_gradient>>(channels_last, filters_last));
            set_kernel("conv2d_weight_gradient", type,
                       planned<convolve<Pass::weight_gradient>>(channels_last, channels_last));
          },
          [](std::vector<Variant>& /*variants*/) {}};  // those of the products
}

}  // namespace reel::gpu
