// A tensor's lifetime and its values on the host. Its ops are in core/ops, and its gradients in autograd.
#include <reel/core/tensor.h>

#include <reel/core/internal/allocator.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/recording.h>
#include <reel/core/internal/tape.h>
#include <reel/core/internal/trace.h>

#include <cstring>
#include <optional>

namespace reel {
namespace {

void expect_data(const char* who, const Tensor& x) {
  if (x.device().is_meta())
    fail<NoDataError>(who, ": the tensor ", x.shape(), " is on meta, and has a shape but no values");
}

}  // namespace

void detail::release(TensorImpl* impl) noexcept {
  while (impl != nullptr && drop_reference(impl->references)) {
    if (impl->leaf != nullptr) {
      count_leaf(*impl, -1);
      release(impl->leaf);
    }
    if (impl->storage != nullptr) {
      release(impl->storage);
    } else if (impl->origin != nullptr) {
      release(impl->origin);
    }
    if (impl->node != nullptr) release(impl->node);
    TensorImpl* base = impl->base;
    impl->~TensorImpl();
    give_block(impl, sizeof(TensorImpl));
    impl = base;
  }
}

void detail::throw_undefined() {
  fail<ValueError>("the tensor is undefined: it was never given a value, or was moved from");
}

Tensor detail::host_tensor(const Shape& shape, DType dtype) {
  Outputs out;
  out.add(shape, dtype);
  out[0].impl().storage = allocate_storage(out[0].numel() * size_of(dtype), {});
  if (thread_state.recording != nullptr) [[unlikely]]
    thread_state.recording->made_on_host(out[0]);
  return std::move(out[0]);
}

void* Tensor::raw_data(SourceLine where) const {
  expect_data("data", *this);
  if (detail::Recording* recording = detail::thread_state.recording)
    recording->reads(*this, detail::Recording::Access::address, where);
  if (!device().is_cpu()) fail<DeviceError>("data: the tensor is on ", device(), "; copy it with to(\"cpu\") first");
  return static_cast<char*>(impl_->storage->handle) + impl_->offset * static_cast<std::int64_t>(size_of(dtype()));
}

void Tensor::expect_dtype(DType wanted) const {
  if (dtype() != wanted) fail<DTypeError>("data: the tensor is ", dtype(), ", not ", wanted);
}

void Tensor::read_all(void* vector, void* (*make_room)(void*, std::size_t), DType as, SourceLine where) const {
  expect_data("reading values", *this);
  void* destination = nullptr;
  try {
    destination = make_room(vector, static_cast<std::size_t>(numel()));
  } catch (const std::exception&) {
    fail<MemoryError>("to_vector: out of memory: cannot hold the ", numel(), " values of ", shape());
  }
  read(destination, as, numel(), where);
}

void Tensor::read(void* destination, DType as, std::int64_t count, SourceLine where) const {
  expect_data("reading values", *this);
  if (numel() != count) fail<ShapeError>("item: needs a tensor with one element, but the shape is ", shape());
  if (count == 0) return;
  std::optional<detail::Unobserved> unrecorded;
  if (detail::Recording* recording = detail::thread_state.recording) {
    recording->reads(*this, detail::Recording::Access::values, where);
    unrecorded.emplace();
  }
  const NoGrad no_grad;
  std::memcpy(destination, to(Device()).to(as).contiguous().raw_data(), count * size_of(as));
}

}  // namespace reel
