// All pooling ops begin their attributes with window, stride and padding.
#include <reel/core/ops/pooling.h>

#include <reel/core/internal/builtin.h>

namespace reel {

using detail::op;

namespace {

Shape pooled_shape(const Call& call, const Shape& x) {
  const char* who = call.op.name.c_str();
  if (x.size() != 4) fail<ShapeError>(who, ": the input must be [N, C, H, W], but is ", x);
  detail::expect_floating(who, call.input(0));
  const Ints window = detail::height_and_width(who, "window", call.attrs[0].ints(), 1);
  const Ints stride = detail::height_and_width(who, "stride", call.attrs[1].ints(), 1);
  const Ints padding = detail::height_and_width(who, "padding", call.attrs[2].ints(), 0);
  Shape shape{x[0], x[1]};
  for (const int i : {0, 1}) {
    if (2 * padding[i] > window[i])
      fail<ValueError>(who, ": padding ", padding, " must be at most half of the window ", window);
    shape.push_back(detail::window_positions(who, x, 2 + i, window[i], stride[i], padding[i]));
  }
  return shape;
}

void infer_pool(const Call& call, Outputs& out) {
  out.add(pooled_shape(call, call.input(0).shape()), call.input(0).dtype(), Layout::channels_last);
}

// The second output is the cell that each maximum came from, as row * W + column.
void infer_max_pool(const Call& call, Outputs& out) {
  infer_pool(call, out);
  const Shape& x = call.input(0).shape();
  if (const Dim cells = x[2] * x[3]; !cells.is_symbolic() && cells > INT32_MAX) {
    fail<ShapeError>("max_pool2d: an image of ", x, " has more than ", INT32_MAX, " cells");
  }
  out.add(out[0].shape(), int32, Layout::channels_last);
}

void infer_pool_backward(const Call& call, Outputs& out) {
  const Shape& x = call.attrs[3].shape();
  const Shape pooled = pooled_shape(call, x);
  for (const TensorRef input : call.inputs) detail::expect_shape(call.op.name.c_str(), "each input", *input, pooled);
  if (call.inputs.size() > 1 && call.input(1).dtype() != int32)
    fail<DTypeError>(call.op.name, ": the cells must be int32");
  out.add(x, call.input(0).dtype(), Layout::channels_last);
}

Outputs decompose_max_pool_backward(const Call& call) {
  const Tensor& grad = call.input(0);
  const Shape& x = call.attrs[3].shape();
  const TensorOptions ids{.device = grad.device()};
  const Tensor planes = zeros({x[0], x[1], x[2] * x[3]}, {.dtype = grad.dtype(), .device = grad.device()});
  const Tensor images = arange(x[0], ids).reshape({x[0], 1, 1, 1});
  const Tensor channels = arange(x[1], ids).reshape({x[1], 1, 1});
  return index_put(planes, {images, channels, call.input(1)}, grad, true).reshape(x);
}

Tensor pool(const Op& pooling, const Tensor& x, const Ints& window, const PoolOptions& options) {
  return apply(pooling, {x}, {window, options.stride.empty() ? window : options.stride, options.padding});
}

Tensor unpool(const Op& backward, Inputs inputs, Backward& b) {
  return apply(backward, inputs, {b.attrs()[0], b.attrs()[1], b.attrs()[2], b.input_shape(0)});
}

}  // namespace

std::vector<Op> detail::pooling_ops() {
  const std::vector<AttrSpec> forward = {{"window", kInts}, {"stride", kInts}, {"padding", kInts}};
  std::vector<AttrSpec> backward = forward;
  backward.push_back({"input_shape", kShape});
  return {
      {.name = "max_pool2d",
       .inputs = 1,
       .attrs = forward,
       .infer = infer_max_pool,
       .gradient = [](Backward& b) { b.set(0, unpool(op<"max_pool2d_backward">(), {b.grad(), b.output(1)}, b)); },
       .saves_outputs = bit(1)},
      {.name = "max_pool2d_backward",
       .inputs = 2,
       .attrs = backward,
       .infer = infer_pool_backward,
       .decompose = decompose_max_pool_backward},
      {.name = "avg_pool2d",
       .inputs = 1,
       .attrs = forward,
       .infer = infer_pool,
       .gradient = [](Backward& b) { b.set(0, unpool(op<"avg_pool2d_backward">(), {b.grad()}, b)); }},
      {.name = "avg_pool2d_backward",
       .inputs = 1,
       .attrs = backward,
       .infer = infer_pool_backward,
       .gradient =
           [](Backward& b) {
             b.set(0, apply(op<"avg_pool2d">(), {b.grad()}, {b.attrs()[0], b.attrs()[1], b.attrs()[2]}));
           }},
  };
}

Tensor max_pool2d(const Tensor& x, const Ints& window, const PoolOptions& options) {
  return pool(op<"max_pool2d">(), x, window, options);
}
Tensor avg_pool2d(const Tensor& x, const Ints& window, const PoolOptions& options) {
  return pool(op<"avg_pool2d">(), x, window, options);
}

}  // namespace reel
