// Tensors to and from other libraries, with no copy.
#include <reel/capi/internal/dlpack.h>

#include <reel/capi/internal/handles.h>
#include <reel/capi/internal/loans.h>

#include <algorithm>
#include <array>
#include <memory>

using namespace reel;
using namespace reel::capi::detail;
using namespace reel::capi::detail::dlpack;

namespace {

Element element_of(DType dtype) {
  const auto bits = static_cast<std::uint8_t>(8 * size_of(dtype));
  switch (dtype) {
    case bool_: return {Code::boolean, bits, 1};
    case uint8: return {Code::unsigned_integer, bits, 1};
    case bfloat16: return {Code::brain_real, bits, 1};
    default: return {is_floating(dtype) ? Code::real : Code::signed_integer, bits, 1};
  }
}

DType dtype_for(const Element& element) {
  for (reel_dtype code = REEL_BOOL; code <= REEL_FLOAT64; ++code) {
    if (element_of(dtype_from(code)) == element) return dtype_from(code);
  }
  refuse({"reel has no dtype for DLPack's code ", std::to_string(static_cast<int>(element.code)), " with ",
          std::to_string(element.bits), " bits and ", std::to_string(element.lanes), " lanes",
          "\n  it has bool, uint8, int8, int32, int64, float16, bfloat16, float32 and float64"},
         REEL_ERROR_DTYPE);
}

template <class Managed>
struct Export {
  Managed managed = {};
  Tensor tensor;
  std::array<std::int64_t, kMaxRank> shape = {};
  std::array<std::int64_t, kMaxRank> strides = {};
};

template <class Managed>
Managed* lend(const Tensor& tensor) {
  void* const data = tensor.raw_data();  // refuses other devices
  auto made = std::make_unique<Export<Managed>>();
  made->tensor = tensor.detach();  // the receiver should not keep the tape alive
  std::ranges::copy(tensor.shape(), made->shape.begin());
  std::ranges::copy(tensor.strides(), made->strides.begin());
  made->managed.array = {.data = tensor.numel() > 0 ? data : nullptr,
                         .place = Place::cpu,
                         .device_index = 0,
                         .ndim = tensor.ndim(),
                         .element = element_of(tensor.dtype()),
                         .shape = made->shape.data(),
                         .strides = made->strides.data(),
                         .byte_offset = 0};
  made->managed.manager = made.get();
  made->managed.deleter = [](Managed* self) { delete static_cast<Export<Managed>*>(self->manager); };
  return &made.release()->managed;
}

template <class Managed>
reel_tensor* adopt(Managed* managed, bool read_only) {
  const Array& array = managed->array;
  if (array.place != Place::cpu && array.place != Place::cuda_host && array.place != Place::rocm_host) {
    refuse({"the tensor is on DLPack's device type ", std::to_string(static_cast<int>(array.place)),
            ", and only CPU memory can be shared"},
           REEL_ERROR_DEVICE);
  }
  const DType dtype = dtype_for(array.element);
  const auto ndim = static_cast<std::size_t>(array.ndim);
  const Shape shape = shape_from(array.shape, ndim, "shape");
  const Ints strides = array.strides != nullptr ? ints_from(array.strides, ndim, "strides") : Ints();
  const void* const data =
      numel(shape) != 0 ? static_cast<const char*>(not_null(array.data, "data")) + array.byte_offset : nullptr;
  const auto release = [](void* context) {
    auto* const self = static_cast<Managed*>(context);
    if (self->deleter != nullptr) self->deleter(self);
  };
  return borrow(data, dtype, shape, strides, {read_only, release, managed});
}

}  // namespace

reel_status reel_to_dlpack(const reel_tensor* tensor, DLManagedTensorVersioned** managed) {
  return guarded(__func__, [&] {
    DLManagedTensorVersioned*& result = cleared(managed, "managed");
    const Tensor& x = value_of(tensor, "tensor");
    auto* const lent = lend<Versioned>(x);
    lent->major = kMajor;
    lent->minor = kMinor;
    lent->flags = is_read_only(x) ? kReadOnly : 0;
    result = reinterpret_cast<DLManagedTensorVersioned*>(lent);
  });
}

reel_status reel_from_dlpack(DLManagedTensorVersioned* managed, reel_tensor** tensor) {
  return guarded(__func__, [&] {
    reel_tensor*& result = cleared(tensor, "tensor");
    expect_no_handle(managed, "managed");
    auto* const given = reinterpret_cast<Versioned*>(managed);
    if (given->major != kMajor) {
      refuse({"the tensor has DLPack's major version ", std::to_string(given->major), ", and reel reads ",
              std::to_string(kMajor), "\n  for a DLManagedTensor, use reel_from_dlpack_legacy"},
             REEL_ERROR_VERSION);
    }
    result = adopt(given, (given->flags & kReadOnly) != 0);
  });
}

reel_status reel_to_dlpack_legacy(const reel_tensor* tensor, DLManagedTensor** managed) {
  return guarded(__func__, [&] {
    DLManagedTensor*& result = cleared(managed, "managed");
    result = reinterpret_cast<DLManagedTensor*>(lend<Legacy>(writable(value_of(tensor, "tensor"))));
  });
}

reel_status reel_from_dlpack_legacy(DLManagedTensor* managed, reel_tensor** tensor) {
  return guarded(__func__, [&] {
    reel_tensor*& result = cleared(tensor, "tensor");
    expect_no_handle(managed, "managed");
    result = adopt(reinterpret_cast<Legacy*>(managed), false);
  });
}
