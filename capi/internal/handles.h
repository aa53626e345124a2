// A handle starts with a tag, by which one of another kind is told from it.
#pragma once

#include <reel/capi/internal/boundary.h>
#include <reel/core/tensor.h>
#include <reel/core/tensor_dict.h>

#include <cstdint>
#include <utility>
#include <vector>

namespace reel::capi::detail {

/// No address has these values, so a struct that starts with a pointer is never taken for a handle.
enum class Tag : std::uint64_t { tensor = 0xAEE1'C0DE'7A65'0001, dict, optimizer, graph, session };

template <Tag kKind, class Value>
struct Handle {
  static constexpr Tag kTag = kKind;

  template <class... Arguments>
  explicit Handle(Arguments&&... arguments) : value(std::forward<Arguments>(arguments)...) {}

  Tag tag = kKind;
  Value value;
};

void expect_handle(const void* handle, Tag tag, const char* name);
/// For a struct of another library's, which is at least as large as a tag.
void expect_no_handle(const void* pointer, const char* name);

template <class Kind>
auto& value_of(Kind* handle, const char* name) {
  expect_handle(handle, Kind::kTag, name);
  return handle->value;
}

template <class Kind>
reel_status free_handle(const char* function, Kind* handle, const char* name) noexcept {
  return guarded(function, [&] {
    if (handle != nullptr) expect_handle(handle, Kind::kTag, name);
    delete handle;
  });
}

}  // namespace reel::capi::detail

// NOLINTBEGIN(readability-identifier-naming)
struct reel_tensor : reel::capi::detail::Handle<reel::capi::detail::Tag::tensor, reel::Tensor> {
  using Handle::Handle;
};

struct reel_dict : reel::capi::detail::Handle<reel::capi::detail::Tag::dict, reel::TensorDict> {
  using Handle::Handle;
};
// NOLINTEND(readability-identifier-naming)

namespace reel::capi::detail {

/// Null for an undefined tensor.
reel_tensor* new_handle(Tensor tensor);
/// Gives a handle for each tensor, or none at all.
void give_handles(std::span<const Tensor> tensors, reel_tensor** handles);
std::vector<Tensor> tensors_of(reel_tensor* const* handles, std::size_t count, const char* name);

DType dtype_from(std::int64_t code);
reel_dtype code_of(DType dtype);
Ints ints_from(const std::int64_t* values, std::size_t count, const char* name);
Shape shape_from(const std::int64_t* sizes, std::size_t ndim, const char* name);
/// -1 if it is symbolic.
std::int64_t size_for_c(Dim size);

}  // namespace reel::capi::detail
