// Convolutions along one axis or three, and transposed. All run on conv2d's kernels.
#include <reel/core/ops/convolution.h>

#include <reel/core/internal/autocast.h>
#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>

#include <algorithm>

namespace reel {
namespace {

// An option given as one number, or as one for each axis.
Ints per_axis(const char* who, const char* what, const Ints& values, int axes, std::int64_t least) {
  const auto is_bad = [&](std::int64_t value) { return value < least || value > INT32_MAX; };
  if ((values.size() != 1 && values.size() != axes) || std::ranges::any_of(values, is_bad)) {
    fail<ValueError>(who, ": ", what, " must be one number", axes > 1 ? " or one for each axis," : "", " from ", least,
                     " to ", INT32_MAX, ", but is ", values);
  }
  Ints all;
  for (int axis = 0; axis < axes; ++axis) all.push_back(values[values.size() == 1 ? 0 : axis]);
  return all;
}

void check_operands(const char* who, const char* input_axes, int rank, const Tensor& x, const Tensor& weight,
                    std::int64_t groups) {
  detail::expect_floating(who, x);
  if (!detail::autocasts()) detail::expect_same_dtype(who, x, weight);
  detail::expect_rank(who, "the input", x, rank, input_axes);
  const Shape& shape = weight.shape();
  if (shape.size() != rank || std::find(shape.begin() + 2, shape.end(), 0) != shape.end())
    fail<ShapeError>(who, ": the weight must have ", rank, " axes and a window that is not empty, but is ", shape);
  if (groups < 1) fail<ValueError>(who, ": groups must be at least 1, but is ", groups);
  if (shape[0] % groups != 0)
    fail<ShapeError>(who, ": axis 0 of the weight ", shape, " does not divide into ", groups, " groups");
}

void check_channels(const char* who, const Tensor& x, const Tensor& weight, Dim needed) {
  if (x.shape()[1] == needed) return;
  fail<ShapeError>(who, ": the input ", x.shape(), " does not fit the weight ", weight.shape(), "\n  it has ",
                   x.shape()[1], " channels, and the weight needs ", needed);
}

// The options with a number for each axis, and the size of the result along each.
struct Geometry {
  Geometry(const char* who, const char* input_axes, int axes, const Tensor& x, const Tensor& weight, const Tensor& bias,
           const ConvOptions& options)
      : stride(per_axis(who, "stride", options.stride, axes, 1)),
        padding(per_axis(who, "padding", options.padding, axes, 0)),
        dilation(per_axis(who, "dilation", options.dilation, axes, 1)) {
    check_operands(who, input_axes, 2 + axes, x, weight, options.groups);
    check_channels(who, x, weight, weight.shape()[1] * options.groups);
    if (bias.defined()) detail::expect_shape(who, "the bias", bias, {weight.shape()[0]});
    for (int i = 0; i < axes; ++i) {
      const Dim span = (weight.shape()[2 + i] - 1) * dilation[i] + 1;
      positions.push_back(detail::window_positions(who, x.shape(), 2 + i, span, stride[i], padding[i]));
    }
  }

  Ints stride;
  Ints padding;
  Ints dilation;
  Shape positions;
};

Tensor with_zeros(const Tensor& x, int axis, std::int64_t before, std::int64_t after) {
  return before == 0 && after == 0 ? x : detail::padded(x, axis, before, after, 0);
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  const Geometry line("conv1d", "[N, C, L]", 1, x, weight, bias, options);
  return conv2d(x.unsqueeze(2), weight.unsqueeze(2), bias,
                {.stride = {1, line.stride[0]},
                 .padding = {0, line.padding[0]},
                 .dilation = {1, line.dilation[0]},
                 .groups = options.groups,
                 .activation = options.activation})
      .squeeze(2);
}

// Each depth of the result is an image of its own, whose channels are the planes under the window.
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  const Geometry box("conv3d", "[N, C, D, H, W]", 3, x, weight, bias, options);
  const Shape& in = x.shape();
  const Shape& out = box.positions;
  const Dim taps = weight.shape()[2];
  const TensorOptions ids{.device = x.device()};
  const Tensor planes = arange(out[0], ids).unsqueeze(1) * box.stride[0] + arange(taps, ids) * box.dilation[0];
  const Tensor padded = with_zeros(x.to(detail::widened(x.dtype())), 2, box.padding[0], box.padding[0]);
  const Tensor images = index_select(padded, 2, planes.flatten())
                            .to(x.dtype())
                            .reshape({in[0], in[1], out[0], taps, in[3], in[4]})
                            .permute({0, 2, 4, 5, 1, 3})
                            .reshape({in[0] * out[0], in[3], in[4], in[1] * taps})
                            .permute({0, 3, 1, 2});
  const auto flat = [](const Ints& values) { return Ints{values[1], values[2]}; };
  const Tensor y = conv2d(images, weight.flatten(1, 2), bias,
                          {.stride = flat(box.stride),
                           .padding = flat(box.padding),
                           .dilation = flat(box.dilation),
                           .groups = options.groups,
                           .activation = options.activation});
  return y.reshape({in[0], out[0], weight.shape()[0], out[1], out[2]}).transpose(1, 2);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  constexpr const char* kWho = "conv_transpose2d";
  const Ints stride = per_axis(kWho, "stride", options.stride, 2, 1);
  const Ints padding = per_axis(kWho, "padding", options.padding, 2, 0);
  const Ints extra = per_axis(kWho, "output_padding", options.output_padding, 2, 0);
  const Ints dilation = per_axis(kWho, "dilation", options.dilation, 2, 1);
  check_operands(kWho, "[N, C, H, W]", 4, x, weight, options.groups);
  check_channels(kWho, x, weight, weight.shape()[0]);
  Shape shape{x.shape()[0], weight.shape()[1] * options.groups};
  if (bias.defined()) detail::expect_shape(kWho, "the bias", bias, {shape[1]});

  Tensor input = detail::autocast(x);
  for (const int i : {0, 1}) {
    if (extra[i] >= std::max(stride[i], dilation[i])) {
      fail<ValueError>(kWho, ": output_padding ", extra, " must be less than the stride ", stride, " or the dilation ",
                       dilation);
    }
    const Dim span = (weight.shape()[2 + i] - 1) * dilation[i] + 1;
    const Dim size = (x.shape()[2 + i] - 1) * stride[i] + span + extra[i] - 2 * padding[i];
    if (x.shape()[2 + i] == 0 || (!size.is_symbolic() && size < 1))
      fail<ShapeError>(kWho, ": the input ", x.shape(), " is too small; axis ", 2 + i, " would get the size ", size);
    shape.push_back(size);
    input = with_zeros(input, 2 + i, 0, extra[i] / stride[i]);  // for windows that only the extra cells make room for
  }
  const Tensor y = apply(detail::op<"conv2d_input_gradient">(), {input, detail::autocast(weight)},
                         {stride, padding, dilation, options.groups, shape});
  return bias.defined() ? (y + bias.reshape({shape[1], 1, 1})).to(y.dtype()) : y;
}

}  // namespace reel
