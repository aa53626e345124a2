// Device memory as kernels and vendor libraries see it.
#pragma once

#include <reel/core/tensor.h>

#include <cstddef>
#include <cstdint>

namespace reel::gpu {

/// A place in device memory. The handle is one that `Backend::allocate` gave, or null for an absent operand.
struct Buffer {
  void* handle = nullptr;
  std::int64_t offset = 0;  ///< In bytes.

  Buffer operator+(std::int64_t bytes) const { return {handle, offset + bytes}; }
};

/// The first element of a tensor on a device; null if the tensor is undefined.
inline Buffer buffer_of(const Tensor& x) {
  if (!x.defined()) return {};
  const detail::TensorImpl& self = x.impl();
  return {self.storage->handle, self.offset * static_cast<std::int64_t>(size_of(self.dtype))};
}

/// Strided elements in device memory: a tensor's, or some in a kernel's scratch.
struct View {
  Buffer data;
  DType dtype = float32;
  Shape shape;
  Strides strides;  ///< In elements.
};

inline View view_of(const Tensor& x) { return {buffer_of(x), x.dtype(), x.shape(), x.strides()}; }

}  // namespace reel::gpu
