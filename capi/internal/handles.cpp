#include <reel/capi/internal/handles.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace reel::capi::detail {
namespace {

// In the order of their codes, which start at 1.
constexpr std::array kDTypes = {bool_, uint8, int8, int32, int64, float16, bfloat16, float32, float64};

Tag tag_at(const void* pointer) {
  Tag tag{};
  std::memcpy(&tag, pointer, sizeof tag);
  return tag;
}

const char* name_of(Tag tag) {
  switch (tag) {
    case Tag::tensor: return "reel_tensor";
    case Tag::dict: return "reel_dict";
    case Tag::optimizer: return "reel_optimizer";
    case Tag::graph: return "reel_graph";
    case Tag::session: return "reel_session";
  }
  return nullptr;
}

}  // namespace

void expect_handle(const void* handle, Tag tag, const char* name) {
  const Tag found = tag_at(not_null(handle, name));
  if (found == tag) [[likely]]
    return;
  const char* const other = name_of(found);
  refuse({"'", name, "' must be a ", name_of(tag), ", but is ", other != nullptr ? "a " : "no handle of reel's",
          other != nullptr ? other : ""});
}

void expect_no_handle(const void* pointer, const char* name) {
  if (const char* const kind = name_of(tag_at(not_null(pointer, name))))
    refuse({"'", name, "' must not be a handle, but is a ", kind});
}

reel_tensor* new_handle(Tensor tensor) { return tensor.defined() ? new reel_tensor(std::move(tensor)) : nullptr; }

void give_handles(std::span<const Tensor> tensors, reel_tensor** handles) {
  std::size_t given = 0;
  try {
    for (; given < tensors.size(); ++given) handles[given] = new_handle(tensors[given]);
  } catch (...) {
    while (given > 0) delete std::exchange(handles[--given], nullptr);
    throw;
  }
}

std::vector<Tensor> tensors_of(reel_tensor* const* handles, std::size_t count, const char* name) {
  std::vector<Tensor> tensors;
  for (const reel_tensor* handle : array_of(handles, count, name)) {
    if (handle == nullptr) refuse({"item ", std::to_string(tensors.size()), " of '", name, "' is NULL"});
    tensors.push_back(value_of(handle, name));
  }
  return tensors;
}

DType dtype_from(std::int64_t code) {
  if (code < 1 || code > std::ssize(kDTypes)) refuse({std::to_string(code), " is not a reel_dtype"});
  return kDTypes[code - 1];
}

reel_dtype code_of(DType dtype) {
  return static_cast<reel_dtype>(std::ranges::find(kDTypes, dtype) - kDTypes.begin() + 1);
}

Ints ints_from(const std::int64_t* values, std::size_t count, const char* name) {
  static_assert(REEL_MAX_RANK == kMaxRank);
  expect_array(values, count, name);
  if (count > kMaxRank) {
    refuse({"'", name, "' has ", std::to_string(count), " items, and a tensor has at most ", std::to_string(kMaxRank),
            " axes"},
           REEL_ERROR_SHAPE);
  }
  Ints ints;
  for (const std::int64_t value : std::span(values, count)) ints.push_back(value);
  return ints;
}

Shape shape_from(const std::int64_t* sizes, std::size_t ndim, const char* name) {
  Shape shape;
  for (const std::int64_t size : ints_from(sizes, ndim, name)) shape.push_back(size);
  return shape;
}

std::int64_t size_for_c(Dim size) { return size.is_symbolic() ? -1 : size.code(); }

}  // namespace reel::capi::detail
