#pragma once

#include <reel/core/device.h>
#include <reel/core/dtype.h>
#include <reel/core/scalar.h>
#include <reel/core/shape.h>
#include <reel/core/source_line.h>
#include <reel/core/std_handles.h>
#include <reel/core/tensor_impl.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <vector>

namespace reel {

class Index;
class IndexedTensor;

/// Options of `Tensor::backward`.
struct BackwardOptions {
  /// Keep the saved values, so that backward can run through the same ops again.
  bool retain_graph = false;
};

/// A shared handle to an n-dimensional array. Copying the handle copies no data; `clone` does.
/// As with a pointer, `const` fixes the handle and not the values.
class Tensor {
 public:
  /// An undefined tensor, which stands for "none".
  Tensor() = default;
  Tensor(const Tensor& other) noexcept : impl_(other.impl_) {
    if (impl_ != nullptr) __atomic_add_fetch(&impl_->references, 1, __ATOMIC_RELAXED);
  }
  Tensor(Tensor&& other) noexcept : impl_(other.impl_) { other.impl_ = nullptr; }
  /// Rebinds the handle. To write values, use `copy_` or `x[index] = value`.
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(impl_, other.impl_);
    return *this;
  }
  ~Tensor() {
    if (impl_ != nullptr) detail::release(impl_);
  }

  /// False for a handle that refers to nothing.
  bool defined() const { return impl_ != nullptr; }
  /// Whether both handles refer to one tensor.
  bool is_same(const Tensor& other) const { return impl_ == other.impl_; }

  /// The sizes of the axes, and how many axes there are.
  const Shape& shape() const { return impl().shape; }
  int ndim() const { return shape().size(); }
  /// The size of one axis; a negative one counts from the end. For one that may be symbolic, use `shape()[axis]`.
  std::int64_t size(std::int64_t axis) const { return shape()[axis]; }
  /// The number of elements.
  std::int64_t numel() const { return impl().numel >= 0 ? impl().numel : std::int64_t{reel::numel(shape())}; }
  /// The elements' type, and where they live.
  DType dtype() const { return impl().dtype; }
  Device device() const { return impl().device; }

  /// How many elements apart neighbours lie along each axis.
  const Strides& strides() const { return impl().strides; }
  /// Whether the elements lie in row-major order with no gaps.
  bool is_contiguous() const { return impl().contiguous; }

  // Reading values. Each converts to T, and waits for the device.

  /// The value of a tensor with one element.
  template <class T>
  T item(SourceLine where = SourceLine::current()) const {
    T value{};
    read(&value, dtype_of<T>(), 1, where);
    return value;
  }

  /// All values, in row-major order.
  template <class T>
  std::vector<T> to_vector(SourceLine where = SourceLine::current()) const {
    if constexpr (std::is_same_v<T, bool>) {
      const std::vector<std::uint8_t> bytes = to(bool_).to_vector<std::uint8_t>(where);
      return {bytes.begin(), bytes.end()};
    } else {
      std::vector<T> values;
      const auto make_room = [](void* vector, std::size_t count) -> void* {
        auto& room = *static_cast<std::vector<T>*>(vector);
        std::vector<T>(count).swap(room);
        return room.data();
      };
      read_all(&values, make_room, dtype_of<T>(), where);
      return values;
    }
  }

  /// The address of the first element of a CPU tensor; mind `strides()`. The tape cannot see writes through it.
  void* raw_data(SourceLine where = SourceLine::current()) const;
  /// The same, checked against the dtype.
  template <class T>
  T* data(SourceLine where = SourceLine::current()) const {
    expect_dtype(dtype_of<T>());
    return static_cast<T*>(raw_data(where));
  }

  // Copies. `to` and `contiguous` return the tensor itself when nothing would change.

  /// The values in another dtype, or on another device.
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;
  /// The values in row-major order.
  Tensor contiguous() const;
  /// The values in new memory. Gradients flow back through it.
  Tensor clone() const;

  // Views, which share this tensor's memory.

  /// One size may be -1. Copies if the strides allow no view.
  Tensor reshape(const Shape& shape) const;
  /// Joins the axes from `first` to `last` into one. Copies if the strides allow no view.
  Tensor flatten(std::int64_t first = 0, std::int64_t last = -1) const;
  /// Adds an axis of size 1 at this position.
  Tensor unsqueeze(std::int64_t axis) const;
  /// Drops the given axes if their size is 1; with none given, every such axis.
  Tensor squeeze(const Ints& axes = {}) const;
  /// Axis i of the result is `axes[i]` of this tensor.
  Tensor permute(const Ints& axes) const;
  /// Swaps two axes; by default the last two.
  Tensor transpose(std::int64_t a = -2, std::int64_t b = -1) const;
  /// Repeats axes of size 1, and adds leading ones. -1 keeps a size.
  Tensor expand(const Shape& shape) const;
  /// `length` positions along an axis, from `start`.
  Tensor narrow(std::int64_t axis, Dim start, Dim length) const;
  /// One position along an axis, which is dropped.
  Tensor select(std::int64_t axis, std::int64_t position) const;

  /// NumPy's indexing, for reading and writing: see <reel/core/indexing.h>.
  IndexedTensor operator[](const Index& index) const;
  IndexedTensor operator[](std::initializer_list<Index> indices) const;

  // Writing in place. The right side broadcasts to this tensor's shape.

  /// Overwrites every element, and returns this tensor.
  Tensor copy_(const Tensor& source) const;
  Tensor fill_(Scalar value) const;
  Tensor zero_() const;
  /// Arithmetic in place.
  const Tensor& operator+=(const Tensor& other) const;
  const Tensor& operator-=(const Tensor& other) const;
  const Tensor& operator*=(const Tensor& other) const;
  const Tensor& operator/=(const Tensor& other) const;
  const Tensor& operator+=(Scalar other) const;
  const Tensor& operator-=(Scalar other) const;
  const Tensor& operator*=(Scalar other) const;
  const Tensor& operator/=(Scalar other) const;

  /// Makes every handle to this leaf refer to `data`'s memory, shape, dtype and device. Its gradient is dropped.
  void set_data(const Tensor& data) const;

  // Gradients.

  /// Whether backward computes a gradient for it.
  bool requires_grad() const {
    const detail::TensorImpl& self = impl();
    if (self.base == nullptr || self.untracked) return self.requires_grad;
    const bool current = __atomic_load_n(&self.epoch, __ATOMIC_ACQUIRE) == self.base->epoch;
    return current ? self.requires_grad : self.base->requires_grad;
  }
  /// Makes a floating-point leaf collect gradients, or stop doing so.
  Tensor requires_grad_(bool required = true) const;
  /// Whether it was made by the user, as opposed to recorded on the tape.
  bool is_leaf() const;
  /// The same memory with no history.
  Tensor detach() const;

  /// Adds the gradient of this one-element tensor to `grad()` of each leaf that it depends on.
  /// If it throws, no leaf's gradient has changed.
  void backward(const BackwardOptions& options = {}) const;
  /// The same for a tensor of any shape, given the gradient that reaches it.
  void backward(const Tensor& upstream, const BackwardOptions& options = {}) const;

  /// A leaf's gradient; undefined until backward has reached it.
  Tensor grad() const;
  /// Replaces a leaf's gradient; an undefined tensor clears it.
  void set_grad(const Tensor& gradient) const;

  /// Calls `hook` with this tensor's whole gradient in each backward pass. The hook returns the gradient to use
  /// instead, or an undefined tensor to keep it. The result identifies the hook to `remove_hook`.
  int register_hook(std::function<Tensor(const Tensor&)> hook) const;
  void remove_hook(int id) const;

  // For the library's own use.

  /// Takes over one reference.
  explicit Tensor(detail::TensorImpl* impl) : impl_(impl) {}
  /// Stops `Tensor(0)`, which would be undefined. `tensor(0)` makes a number.
  explicit Tensor(std::nullptr_t) = delete;
  /// What the handle points to.
  detail::TensorImpl& impl() const {
    if (impl_ == nullptr) detail::throw_undefined();
    return *impl_;
  }

 private:
  void read(void* destination, DType dtype, std::int64_t count, SourceLine where) const;
  void read_all(void* vector, void* (*make_room)(void*, std::size_t), DType dtype, SourceLine where) const;
  void expect_dtype(DType dtype) const;

  detail::TensorImpl* impl_ = nullptr;
};

namespace detail {
/// An operator has no default arguments, so this one's left side takes note of the line.
struct StreamAt {
  StreamAt(std::ostream& out, SourceLine line = SourceLine::current()) : stream(&out), where(line) {}

  std::ostream* stream;
  SourceLine where;
};
}  // namespace detail

/// The values, shortened to a screenful, with the shape and anything else that is not the default.
std::string to_string(const Tensor& tensor, SourceLine where = SourceLine::current());
std::ostream& operator<<(detail::StreamAt out, const Tensor& tensor);

}  // namespace reel
