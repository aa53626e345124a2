// Kernels that only move or count elements.
#include <reel/core/internal/geometry.h>
#include <reel/cpu/convert.h>
#include <reel/cpu/kernels/kernels.h>

namespace reel::cpu {
namespace {

// Copies `source`, broadcast to `shape`, to the elements of `whole` that the strides and offset pick out.
void copy_into(const Tensor& whole, const Shape& shape, const Strides& strides, std::int64_t offset,
               const Tensor& source) {
  const Ints order = detail::memory_order(strides);
  std::byte* first = address_of(whole) + offset * static_cast<std::int64_t>(size_of(whole.dtype()));
  copy_elements({first, whole.dtype(), shape, strides, order}, {source, shape, order}, whole.dtype(), numel(shape));
}

void copy(const KernelCall& call) {
  const Tensor& out = call.outputs[0];
  const Tensor& source = call.input(0);
  if (source.numel() == 1 && out.impl().dense && out.numel() < kGrain) {
    converter(out.dtype(), source.dtype())(address_of(out), 1, address_of(source), 0, out.numel());
  } else {
    copy_into(out, out.shape(), out.strides(), 0, source);
  }
}

void cat(const KernelCall& call) {
  const Tensor& out = call.outputs[0];
  const std::int64_t axis = call.attrs[0].integer();
  std::int64_t start = 0;
  for (const TensorRef input : call.inputs) {
    copy_into(out, input->shape(), out.strides(), start * out.strides()[axis], *input);
    start += input->size(axis);
  }
}

void unslice(const KernelCall& call) {
  const Tensor& out = call.outputs[0];
  fill_with_zeros(out);
  Strides strides = out.strides();
  std::int64_t& stride = strides[call.attrs[0].integer()];
  const std::int64_t offset = call.attrs[1].integer() * stride;
  stride *= call.attrs[3].integer();
  copy_into(out, call.input(0).shape(), strides, offset, call.input(0));
}

void strided_write(const KernelCall& call) {
  const Tensor& out = call.outputs[0];
  if (address_of(out) != address_of(call.input(0))) copy(call);
  copy_into(out, call.input(1).shape(), call.attrs[0].ints(), call.attrs[1].integer(), call.input(1));
}

void arange(const KernelCall& call) {
  const std::int64_t start = call.attrs[3].integer();
  const std::int64_t step = call.attrs[4].integer();
  generate<std::int64_t>(call.outputs[0], 1, [&](std::int64_t first, std::int64_t count, std::int64_t* values) {
    for (std::int64_t i = 0; i < count; ++i) values[i] = start + (first + i) * step;
  });
}

void linspace(const KernelCall& call) {
  const double start = call.attrs[3].real();
  const double step = call.attrs[4].real();
  const std::int64_t total = call.outputs[0].numel();
  generate<double>(call.outputs[0], 1, [&](std::int64_t first, std::int64_t count, double* values) {
    for (std::int64_t i = 0; i < count; ++i) values[i] = start + static_cast<double>(first + i) * step;
    if (first + count == total) values[count - 1] = call.attrs[5].real();
  });
}

}  // namespace

void register_copies() {
  for (const char* op : {"copy", "full", "full_like"}) add_kernel(op, {.run = copy});
  add_kernel("empty", {.run = [](const KernelCall& /*call*/) {}});
  add_kernel("cat", {.run = cat});
  add_kernel("unslice", {.run = unslice});
  add_kernel("strided_write", {.run = strided_write});
  add_kernel("arange", {.run = arange});
  add_kernel("linspace", {.run = linspace});
}

}  // namespace reel::cpu
