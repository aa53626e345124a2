#include <reel/core/ops/joining.h>

#include <reel/core/internal/builtin.h>

namespace reel {
namespace {

Shape joined_shape(const Call& call) {
  const Shape& first = call.input(0).shape();
  if (first.empty()) fail<ShapeError>("cat: a tensor of shape [] has no axis to join along; use stack");
  const int axis = detail::axis_of("cat", call.attrs[0].integer(), first);
  Shape joined = first;
  for (int i = 1; i < call.inputs.size(); ++i) {
    Shape shape = call.input(i).shape();
    if (shape.size() == first.size()) {
      joined[axis] = joined[axis] + shape[axis];
      shape[axis] = first[axis];
    }
    if (shape != first) {
      fail<ShapeError>("cat: tensor ", i, " is ", call.input(i).shape(), " and tensor 0 is ", first,
                       "\n  they may differ only along axis ", axis);
    }
  }
  return joined;
}

DType joined_dtype(const Call& call) {
  DType dtype = bool_;
  for (const TensorRef input : call.inputs) dtype = promote_types(dtype, input->dtype());
  return dtype;
}

void cat_gradient(Backward& b) {
  const std::int64_t axis = b.attrs()[0].integer();
  Dim start = 0;
  for (int i = 0; i < b.input_count(); ++i) {
    const Dim length = b.input_shape(i)[axis];
    if (b.needs(i)) b.set(i, b.grad().narrow(axis, start, length));
    start = start + length;
  }
}

Outputs decompose_cat(const Call& call) {
  const std::int64_t axis = call.attrs[0].integer();
  Tensor joined = empty(joined_shape(call), {.dtype = joined_dtype(call), .device = call.input(0).device()});
  Dim start = 0;
  for (const TensorRef input : call.inputs) {
    joined.narrow(axis, start, input->shape()[axis]).copy_(*input);
    start = start + input->shape()[axis];
  }
  return joined;
}

}  // namespace

std::vector<Op> detail::joining_ops() {
  return {{.name = "cat",
           .inputs = 1,
           .variadic = true,
           .attrs = {{"axis", kInteger}},
           .infer = [](const Call& call, Outputs& out) { out.add(joined_shape(call), joined_dtype(call)); },
           .gradient = cat_gradient,
           .decompose = decompose_cat}};
}

Tensor cat(const std::vector<Tensor>& tensors, std::int64_t axis) {
  if (tensors.empty()) fail<ValueError>("cat: needs at least one tensor");
  return apply(detail::op<"cat">(), detail::refs(tensors), {axis});
}

Tensor stack(const std::vector<Tensor>& tensors, std::int64_t axis) {
  if (tensors.empty()) fail<ValueError>("stack: needs at least one tensor");
  std::vector<Tensor> slices;
  for (const Tensor& tensor : tensors) {
    if (tensor.shape() != tensors[0].shape()) {
      fail<ShapeError>("stack: tensor ", slices.size(), " is ", tensor.shape(), " and tensor 0 is ", tensors[0].shape(),
                       "\n  all must have one shape");
    }
    slices.push_back(tensor.unsqueeze(axis));
  }
  return cat(slices, axis);
}

}  // namespace reel
