// Making tensors, looking at them, and their gradients.
#include <reel/capi/internal/handles.h>
#include <reel/capi/internal/loans.h>
#include <reel/capi/internal/signature.h>
#include <reel/core/grad_mode.h>
#include <reel/core/ops/creation.h>

#include <algorithm>
#include <cstring>

using namespace reel;
using namespace reel::capi::detail;

namespace {

template <class T>
void give_axes(const PerAxis<T>& axes, std::span<int64_t> room, size_t& ndim) {
  expect_room(axes.size(), room.size(), ndim);
  std::ranges::transform(axes, room.begin(), size_for_c);
}

void give_text(const std::string& whole, char* text, size_t capacity, size_t* length) {
  if (capacity > 0) not_null(text, "text");
  *not_null(length, "length") = whole.size();
  if (capacity > 0) text[whole.copy(text, capacity - 1)] = '\0';
}

}  // namespace

reel_status reel_tensor_new(const void* values, reel_dtype dtype, const int64_t* shape, size_t ndim,
                            reel_tensor** tensor) {
  return guarded(__func__, [&] {
    reel_tensor*& result = cleared(tensor, "tensor");
    const Shape sizes = shape_from(shape, ndim, "shape");
    const Tensor made = empty(sizes, {.dtype = dtype_from(dtype)});
    if (made.numel() > 0)
      std::memcpy(made.raw_data(), not_null(values, "values"), made.numel() * size_of(made.dtype()));
    result = new_handle(made);
  });
}

reel_status reel_tensor_wrap(const void* data, reel_dtype dtype, const int64_t* shape, const int64_t* strides,
                             size_t ndim, uint32_t flags, reel_release_fn release, void* context,
                             reel_tensor** tensor) {
  return guarded(__func__, [&] {
    reel_tensor*& result = cleared(tensor, "tensor");
    if (flags != 0 && flags != REEL_READ_ONLY) refuse({"'flags' must be 0 or REEL_READ_ONLY"});
    const Shape sizes = shape_from(shape, ndim, "shape");
    if (numel(sizes) != 0) not_null(data, "data");
    const Ints steps = strides != nullptr ? ints_from(strides, ndim, "strides") : Ints();
    result = borrow(data, dtype_from(dtype), sizes, steps, {flags == REEL_READ_ONLY, release, context});
  });
}

reel_status reel_tensor_share(const reel_tensor* tensor, reel_tensor** other) {
  return guarded(__func__, [&] {
    reel_tensor*& result = cleared(other, "other");
    result = new_handle(value_of(tensor, "tensor"));
  });
}

reel_status reel_tensor_free(reel_tensor* tensor) { return free_handle(__func__, tensor, "tensor"); }

reel_status reel_tensor_dtype(const reel_tensor* tensor, reel_dtype* dtype) {
  return guarded(__func__, [&] { *not_null(dtype, "dtype") = code_of(value_of(tensor, "tensor").dtype()); });
}

reel_status reel_tensor_flags(const reel_tensor* tensor, uint32_t* flags) {
  return guarded(__func__, [&] {
    const Tensor& x = value_of(tensor, "tensor");
    *not_null(flags, "flags") = (is_read_only(x) ? REEL_READ_ONLY : 0) | (x.is_contiguous() ? REEL_CONTIGUOUS : 0) |
                                (x.requires_grad() ? REEL_REQUIRES_GRAD : 0);
  });
}

reel_status reel_tensor_numel(const reel_tensor* tensor, int64_t* count) {
  return guarded(__func__, [&] { *not_null(count, "count") = value_of(tensor, "tensor").numel(); });
}

reel_status reel_tensor_shape(const reel_tensor* tensor, int64_t* sizes, size_t capacity, size_t* ndim) {
  return guarded(__func__, [&] {
    give_axes(value_of(tensor, "tensor").shape(), array_of(sizes, capacity, "sizes"), *not_null(ndim, "ndim"));
  });
}

reel_status reel_tensor_strides(const reel_tensor* tensor, int64_t* strides, size_t capacity, size_t* ndim) {
  return guarded(__func__, [&] {
    const Tensor& x = value_of(tensor, "tensor");
    if (x.device().is_meta()) refuse({"the tensor is on meta, and has no memory"}, REEL_ERROR_NO_DATA);
    give_axes(x.strides(), array_of(strides, capacity, "strides"), *not_null(ndim, "ndim"));
  });
}

reel_status reel_tensor_device(const reel_tensor* tensor, char* text, size_t capacity, size_t* length) {
  return guarded(__func__, [&] { give_text(to_string(value_of(tensor, "tensor").device()), text, capacity, length); });
}

reel_status reel_tensor_to_string(const reel_tensor* tensor, char* text, size_t capacity, size_t* length) {
  return guarded(__func__, [&] { give_text(to_string(value_of(tensor, "tensor")), text, capacity, length); });
}

reel_status reel_tensor_read(const reel_tensor* tensor, reel_dtype dtype, void* values, size_t count) {
  return guarded(__func__, [&] {
    const Tensor& x = value_of(tensor, "tensor");
    const DType wanted = dtype_from(dtype);
    expect_array(values, count, "values");
    if (x.device().is_meta()) refuse({"the tensor is on meta, and has no values"}, REEL_ERROR_NO_DATA);
    if (std::cmp_not_equal(count, x.numel())) {
      refuse({"the tensor ", to_string(x.shape()), " has ", std::to_string(x.numel()), " values, but 'count' is ",
              std::to_string(count)},
             REEL_ERROR_SHAPE);
    }
    const NoGrad no_grad;
    if (count > 0) std::memmove(values, x.to(Device()).to(wanted).contiguous().raw_data(), count * size_of(wanted));
  });
}

reel_status reel_tensor_data(const reel_tensor* tensor, const void** data) {
  return guarded(__func__, [&] {
    const void*& result = cleared(data, "data");
    result = value_of(tensor, "tensor").raw_data();
  });
}

reel_status reel_tensor_mutable_data(reel_tensor* tensor, void** data) {
  return guarded(__func__, [&] {
    void*& result = cleared(data, "data");
    result = writable(value_of(tensor, "tensor")).raw_data();
  });
}

reel_status reel_backward(const reel_tensor* output, const reel_arg* options, size_t option_count) {
  return guarded(__func__, [&] {
    const Tensor& x = value_of(output, "output");
    Tensor upstream;
    BackwardOptions chosen;
    read_options("backward", array_of(options, option_count, "options"), [&](Binder& binder) {
      binder.option("upstream", upstream);
      binder.option("retain_graph", chosen.retain_graph);
    });
    upstream.defined() ? x.backward(upstream, chosen) : x.backward(chosen);
  });
}

reel_status reel_tensor_grad(const reel_tensor* leaf, reel_tensor** gradient) {
  return guarded(__func__, [&] {
    reel_tensor*& result = cleared(gradient, "gradient");
    result = new_handle(value_of(leaf, "leaf").grad());
  });
}

reel_status reel_tensor_clear_grad(reel_tensor* leaf) {
  return guarded(__func__, [&] { value_of(leaf, "leaf").set_grad({}); });
}
