// What a Tensor points to. It is here so that accessors inline; use Tensor's functions, not these fields.
#pragma once

#include <reel/core/dtype.h>
#include <reel/core/shape.h>
#include <reel/core/storage.h>

#include <cstdint>

namespace reel::detail {

struct Node;    // one recorded op; autograd defines it
struct Leaf;    // a leaf's gradient and hooks; likewise
struct Origin;  // how a tensor on meta would be computed

struct TensorImpl {
  int references = 1;
  DType dtype = float32;
  bool requires_grad = false;
  Device device;

  bool contiguous = true;    // row-major, without gaps
  bool dense = true;         // without gaps or overlap, in some order of the axes
  bool is_number = false;    // made from a C++ number, and so weakest in type promotion
  bool untracked = false;    // a view made under NoGrad
  std::uint32_t output = 0;  // which of `node`'s outputs this is

  Storage* storage = nullptr;  // none on the meta device
  std::int64_t offset = 0;     // in elements
  std::int64_t numel = 1;      // -1 if the shape is symbolic

  Node* node = nullptr;
  Leaf* leaf = nullptr;
  TensorImpl* base = nullptr;  // of a view: the tensor that owns the memory, never itself a view
  std::uint64_t epoch = 0;     // counts changes of a base's history; a view keeps the count that it last saw

  Origin* origin = nullptr;
  int watchers = 0;  // how many of the references are held by captured steps, only to see that nothing has changed

  Shape shape;
  Strides strides;
};

void release(TensorImpl* impl) noexcept;
[[noreturn]] void throw_undefined();

}  // namespace reel::detail
