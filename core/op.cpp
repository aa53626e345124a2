#include <reel/core/op.h>

#include <reel/core/internal/block_pool.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/geometry.h>

#include <new>

namespace reel {
namespace {

void expect_room(int size) {
  if (size == kMaxOutputs) fail<ValueError>("an op has at most ", kMaxOutputs, " outputs");
}

}  // namespace

Outputs::Outputs(std::initializer_list<Tensor> tensors) {
  for (const Tensor& tensor : tensors) push_back(tensor);
}

void Outputs::push_back(const Tensor& computed) {
  expect_room(size_);
  tensors_[size_++] = computed;
}

inline detail::TensorImpl& Outputs::next() {
  expect_room(size_);
  auto* impl = new (detail::take_block(sizeof(detail::TensorImpl))) detail::TensorImpl;
  new (&tensors_[size_++]) Tensor(impl);  // over an undefined one
  return *impl;
}

void Outputs::add(const Shape& shape, DType dtype, Layout layout) {
  detail::TensorImpl& output = next();
  output.dtype = dtype;
  output.shape = shape;
  detail::lay_out(output, layout);
}

void Outputs::add_like(const Tensor& model, DType dtype) {
  const detail::TensorImpl& like = model.impl();
  if (!like.dense) [[unlikely]] {
    add(like.shape, dtype);
    return;
  }
  detail::TensorImpl& output = next();
  output.dtype = dtype;
  output.contiguous = like.contiguous;
  output.numel = like.numel;
  output.shape = like.shape;
  output.strides = like.strides;
}

}  // namespace reel
