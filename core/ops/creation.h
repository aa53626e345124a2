#pragma once

#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>

#include <initializer_list>
#include <optional>
#include <vector>

namespace reel {

/// `{.dtype = float64, .device = "cuda"}`. Without a dtype, floats make float32 and integers int64.
struct TensorOptions {
  std::optional<DType> dtype = std::nullopt;
  Device device = {};
  bool requires_grad = false;
};

/// A number, or braces around more of these. It borrows the braces, so it serves only as an argument.
class NestedList {
 public:
  template <std::convertible_to<Scalar> Number>
  NestedList(Number number) : value_(number), is_number_(true) {}
  NestedList(std::initializer_list<NestedList> items) : NestedList(Range{items.begin(), items.size()}) {}

  /// A number has a value, and a list has items.
  bool is_number() const { return is_number_; }
  Scalar value() const { return value_; }
  const NestedList* begin() const { return first_; }
  const NestedList* end() const { return first_ + size_; }

 private:
  struct Range {
    const NestedList* first;
    std::size_t size;
  };
  explicit NestedList(Range range) : first_(range.first), size_(range.size) {}

  const NestedList* first_ = nullptr;
  std::size_t size_ = 0;
  Scalar value_ = 0;
  bool is_number_ = false;
};

/// `tensor({{1, 2}, {3, 4}})`; `tensor(2.5)` has no axes.
Tensor tensor(const NestedList& values, const TensorOptions& options = {});

/// Options of `from_blob`.
struct BlobOptions {
  /// In elements; row-major if empty.
  Strides strides = {};
  /// Called once no tensor uses the memory any more. If `from_blob` throws, the memory stays the caller's.
  std::function<void()> release = nullptr;
};

/// Wraps the caller's CPU memory without a copy. It must be aligned for the dtype and outlive every tensor on it.
Tensor from_blob(void* data, const Shape& shape, DType dtype, const BlobOptions& options = {});

/// The same, with the dtype of the pointer.
template <class T>
Tensor from_blob(T* data, const Shape& shape, const BlobOptions& options = {}) {
  return from_blob(data, shape, dtype_of<T>(), options);
}

namespace detail {
Tensor copy_of(const void* data, std::size_t count, DType dtype, const TensorOptions& options);
}

/// A copy of a vector, of the vector's own type unless the options give another.
template <class T>
Tensor tensor(const std::vector<T>& values, const TensorOptions& options = {}) {
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<std::uint8_t> bytes(values.begin(), values.end());
    return detail::copy_of(bytes.data(), bytes.size(), bool_, options);
  } else {
    return detail::copy_of(values.data(), values.size(), dtype_of<T>(), options);
  }
}

/// A tensor whose values are not set.
Tensor empty(const Shape& shape, const TensorOptions& options = {});
/// A tensor of zeros, of ones, or of one value.
Tensor zeros(const Shape& shape, const TensorOptions& options = {});
Tensor ones(const Shape& shape, const TensorOptions& options = {});
Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});

/// These keep `model`'s shape, dtype, device and order in memory.
Tensor zeros_like(const Tensor& model);
Tensor ones_like(const Tensor& model);
Tensor full_like(const Tensor& model, Scalar value);

/// Values from `start` up to but not including `stop`.
Tensor arange(Scalar stop, const TensorOptions& options = {});
Tensor arange(Scalar start, Scalar stop, Scalar step = 1, const TensorOptions& options = {});
/// `count` evenly spaced values, both ends included.
Tensor linspace(double start, double stop, Dim count, const TensorOptions& options = {});
/// The identity matrix.
Tensor eye(Dim size, const TensorOptions& options = {});

}  // namespace reel
