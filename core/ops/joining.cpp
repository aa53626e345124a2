#include <reel/core/ops/joining.h>

#include <reel/core/internal/aliasing.h>
#include <reel/core/internal/axes.h>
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

std::vector<Tensor> pieces_of(const Tensor& x, const std::vector<Dim>& sizes, std::int64_t axis) {
  const int at = detail::existing_axis("split", axis, x);
  Dim total = 0;
  for (const Dim size : sizes) {
    if (detail::is_negative(size)) fail<ValueError>("split: the sizes must not be negative, but one is ", size);
    total = total + size;
  }
  if (total != x.shape()[at])
    fail<ShapeError>("split: the sizes add up to ", total, ", which is not that of axis ", at, " of ", x.shape());
  std::vector<Tensor> pieces;
  Dim start = 0;
  for (const Dim size : sizes) {
    pieces.push_back(x.narrow(at, start, size));
    start = start + size;
  }
  return pieces;
}

// Each view takes a few hundred bytes, and a repeated axis can be far longer than memory.
std::int64_t checked_count(const char* who, const Tensor& x, std::int64_t pieces) {
  if (pieces > INT32_MAX) fail<MemoryError>(who, ": out of memory: cannot cut ", x.shape(), " into ", pieces, " views");
  return pieces;
}

// `count` pieces, of which the last takes what the others leave.
std::vector<Tensor> pieces_of(const Tensor& x, std::int64_t count, Dim size, std::int64_t axis) {
  std::vector<Dim> sizes(checked_count("split", x, count), size);
  sizes.back() = x.shape()[axis] - size * (count - 1);
  return pieces_of(x, sizes, axis);
}

// Rounds up, in a form that stays simple for a symbolic multiple.
Dim parts_in(Dim whole, Dim part) { return whole / part * part == whole ? whole / part : (whole - 1) / part + 1; }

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
  Shape shape = tensors[0].unsqueeze(axis).shape();
  for (std::size_t i = 1; i < tensors.size(); ++i) {
    if (tensors[i].shape() != tensors[0].shape()) {
      fail<ShapeError>("stack: tensor ", +i, " is ", tensors[i].shape(), " and tensor 0 is ", tensors[0].shape(),
                       "\n  all must have one shape");
    }
  }
  // Joining along the axis that follows the new one saves a view of each tensor.
  if (const int at = detail::axis_of("stack", axis, shape); at < tensors[0].ndim() && !tensors[0].device().is_meta()) {
    shape[at] = std::ssize(tensors);
    Tensor stacked = cat(tensors, at).reshape(shape);
    detail::forget_base(stacked.impl());
    return stacked;
  }
  std::vector<Tensor> slices;
  slices.reserve(tensors.size());
  for (const Tensor& tensor : tensors) slices.push_back(tensor.unsqueeze(axis));
  return cat(slices, axis);
}

std::vector<Tensor> split(const Tensor& x, Dim size, std::int64_t axis) {
  const Dim whole = x.shape()[detail::existing_axis("split", axis, x)];
  if (detail::is_negative(size) || (size == 0 && whole != 0))
    fail<ValueError>("split: cannot cut ", x.shape(), " into pieces of size ", size);
  return pieces_of(x, whole == 0 ? Dim(1) : parts_in(whole, size), size, axis);
}

std::vector<Tensor> split(const Tensor& x, const std::vector<std::int64_t>& sizes, std::int64_t axis) {
  return pieces_of(x, {sizes.begin(), sizes.end()}, axis);
}

std::vector<Tensor> split(const Tensor& x, std::initializer_list<Dim> sizes, std::int64_t axis) {
  return pieces_of(x, sizes, axis);
}

std::vector<Tensor> chunk(const Tensor& x, std::int64_t count, std::int64_t axis) {
  const Dim whole = x.shape()[detail::existing_axis("chunk", axis, x)];
  if (count < 1) fail<ValueError>("chunk: the count must be at least 1, but is ", count);
  const Dim size = parts_in(whole, count);
  return whole.is_symbolic() || whole == 0 ? pieces_of(x, count, size, axis) : split(x, size, axis);
}

std::vector<Tensor> unbind(const Tensor& x, std::int64_t axis) {
  const int at = detail::existing_axis("unbind", axis, x);
  const auto count = checked_count("unbind", x, x.size(at));
  // If the axis and the next are one in memory, a piece takes one view instead of two.
  if (!x.device().is_meta() && x.numel() > 0 && at + 1 < x.ndim() &&
      x.strides()[at] == x.size(at + 1) * x.strides()[at + 1])
    return split(x.flatten(at, at + 1), x.size(at + 1), at);
  std::vector<Tensor> slices(count);
  for (std::size_t i = 0; i < slices.size(); ++i) slices[i] = x.select(axis, static_cast<std::int64_t>(i));
  return slices;
}

}  // namespace reel
