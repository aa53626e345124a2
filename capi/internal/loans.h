// Tensors over memory that a caller has lent, perhaps only for reading.
#pragma once

#include <reel/core/tensor.h>
#include <reel/reel_c.h>

#include <string_view>

namespace reel::capi::detail {

struct Loan {
  bool is_read_only = false;
  reel_release_fn release = nullptr;
  void* context = nullptr;
};

/// Empty strides mean row-major order. If it throws, the loan has not begun, and nothing is released.
reel_tensor* borrow(const void* data, DType dtype, const Shape& shape, const Strides& strides, const Loan& loan);

/// True of every view on such memory. Only the C ABI knows of it, so each of its ways to write must ask.
bool is_read_only(const Tensor& tensor);
/// Gives the tensor back.
const Tensor& writable(const Tensor& tensor, std::string_view what = "the tensor");

}  // namespace reel::capi::detail
