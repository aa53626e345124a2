// Convolution and its two gradients. Each is linear in both of its inputs, so each one's gradients are the other two.
// All three begin their attributes with stride, padding, dilation and groups.
#include <reel/core/ops/convolution.h>

#include <reel/core/internal/autocast.h>
#include <reel/core/internal/builtin.h>

namespace reel {

using detail::op;

namespace {

constexpr const char* kWho = "conv2d";

Shape output_shape(const Shape& x, const Shape& weight, Attrs attrs) {
  if (x.size() != 4) fail<ShapeError>("conv2d: the input must be [N, C, H, W], but is ", x);
  if (weight.size() != 4 || weight[2] == 0 || weight[3] == 0) {
    fail<ShapeError>("conv2d: the weight must be [O, C / groups, KH, KW] with a window that is not empty, but is ",
                     weight);
  }
  const Ints stride = detail::height_and_width(kWho, "stride", attrs[0].ints(), 1);
  const Ints padding = detail::height_and_width(kWho, "padding", attrs[1].ints(), 0);
  const Ints dilation = detail::height_and_width(kWho, "dilation", attrs[2].ints(), 1);
  const std::int64_t groups = attrs[3].integer();
  if (groups < 1) fail<ValueError>("conv2d: groups must be at least 1, but is ", groups);
  if (weight[0] % groups != 0)
    fail<ShapeError>("conv2d: the ", weight[0], " filters of the weight ", weight, " do not divide into ", groups,
                     " groups");
  if (x[1] != weight[1] * groups) {
    fail<ShapeError>("conv2d: the input ", x, " does not fit the weight ", weight, "\n  it has ", x[1],
                     " channels, and with groups = ", groups, " the weight needs ", weight[1] * groups);
  }
  Shape shape{x[0], weight[0]};
  for (const int i : {0, 1}) {
    shape.push_back(
        detail::window_positions(kWho, x, 2 + i, (weight[2 + i] - 1) * dilation[i] + 1, stride[i], padding[i]));
  }
  return shape;
}

void check_dtypes(const Call& call) {
  detail::expect_floating(kWho, call.input(0));
  for (const TensorRef input : call.inputs) {
    if (input->defined()) detail::expect_same_dtype(kWho, call.input(0), *input);
  }
}

void infer_forward(const Call& call, Outputs& out) {
  const Tensor& weight = call.input(1);
  const Shape shape = output_shape(call.input(0).shape(), weight.shape(), call.attrs);
  check_dtypes(call);
  detail::expect_activation(kWho, call.attrs[4]);
  if (call.input(2).defined()) detail::expect_shape(kWho, "the bias", call.input(2), {weight.shape()[0]});
  out.add(shape, weight.dtype(), Layout::channels_last);
}

void infer_input_gradient(const Call& call, Outputs& out) {
  const Shape& x = call.attrs[4].shape();
  detail::expect_shape(kWho, "the gradient", call.input(0), output_shape(x, call.input(1).shape(), call.attrs));
  check_dtypes(call);
  out.add(x, call.input(0).dtype(), Layout::channels_last);
}

void infer_weight_gradient(const Call& call, Outputs& out) {
  const Shape& weight = call.attrs[4].shape();
  detail::expect_shape(kWho, "the gradient", call.input(0), output_shape(call.input(1).shape(), weight, call.attrs));
  check_dtypes(call);
  out.add(weight, call.input(0).dtype(), Layout::filters_last);
}

Tensor convolve(const Tensor& x, const Tensor& weight, Attrs attrs) {
  return apply(op<"conv2d">(), {x, weight, Tensor()}, {attrs[0], attrs[1], attrs[2], attrs[3], 0});
}

Tensor input_gradient(const Tensor& grad, const Tensor& weight, const Shape& shape, Attrs attrs) {
  return apply(op<"conv2d_input_gradient">(), {grad, weight}, {attrs[0], attrs[1], attrs[2], attrs[3], shape});
}

Tensor weight_gradient(const Tensor& grad, const Tensor& x, const Shape& shape, Attrs attrs) {
  return apply(op<"conv2d_weight_gradient">(), {grad, x}, {attrs[0], attrs[1], attrs[2], attrs[3], shape});
}

}  // namespace

std::vector<Op> detail::convolution_ops() {
  const auto attrs = [](AttrSpec last) {
    return std::vector<AttrSpec>{
        {"stride", kInts}, {"padding", kInts}, {"dilation", kInts}, {"groups", kInteger}, last};
  };
  return {
      {.name = "conv2d",
       .inputs = 3,
       .optional = bit(2),
       .attrs = attrs({"activation", kInteger}),
       .infer = infer_forward,
       .gradient =
           [](Backward& b) {
             const Tensor grad = with_layout(before_activation(b, b.attrs()[4]), Layout::channels_last);
             if (b.needs(2)) b.set(2, sum(grad, {0, 2, 3}));
             if (b.needs(1)) b.set(1, weight_gradient(grad, b.input(0), b.input_shape(1), b.attrs()));
             if (b.needs(0)) b.set(0, input_gradient(grad, b.input(1), b.input_shape(0), b.attrs()));
           },
       .saves_inputs = bit(0) | bit(1),
       .saves_outputs = bit(0),
       .reads = [](const Call& c) -> SavedValues {
         return {each_for_the_other(c).inputs, read_for_activation(c.attrs[4])};
       }},
      {.name = "conv2d_input_gradient",
       .inputs = 2,
       .attrs = attrs({"input_shape", kShape}),
       .infer = infer_input_gradient,
       .gradient =
           [](Backward& b) {
             if (b.needs(0)) b.set(0, convolve(b.grad(), b.input(1), b.attrs()));
             if (b.needs(1)) b.set(1, weight_gradient(b.input(0), b.grad(), b.input_shape(1), b.attrs()));
           },
       .saves_inputs = bit(0) | bit(1),
       .reads = each_for_the_other},
      {.name = "conv2d_weight_gradient",
       .inputs = 2,
       .attrs = attrs({"weight_shape", kShape}),
       .infer = infer_weight_gradient,
       .gradient =
           [](Backward& b) {
             if (b.needs(0)) b.set(0, convolve(b.input(1), b.grad(), b.attrs()));
             if (b.needs(1)) b.set(1, input_gradient(b.input(0), b.grad(), b.input_shape(1), b.attrs()));
           },
       .saves_inputs = bit(0) | bit(1),
       .reads = each_for_the_other},
  };
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return apply(
      op<"conv2d">(), {detail::autocast(x), detail::autocast(weight), detail::autocast(bias)},
      {options.stride, options.padding, options.dilation, options.groups, static_cast<int>(options.activation)});
}

}  // namespace reel
