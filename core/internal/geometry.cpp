#include <reel/core/internal/geometry.h>

#include <reel/core/internal/block_pool.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/trace.h>

#include <algorithm>
#include <cstdlib>
#include <new>

namespace reel::detail {
namespace {

// The axis that comes `depth` places from the outermost.
int axis_at(Layout layout, int rank, int depth) {
  if (rank < 2 || layout == Layout::contiguous || layout == Layout::any) return depth;
  if (layout == Layout::filters_last) return depth < rank - 2 ? depth + 2 : rank - 1 - depth;
  if (depth == 0) return 0;
  return depth < rank - 1 ? depth + 1 : 1;
}

}  // namespace

void lay_out(TensorImpl& tensor, Layout layout) {
  const int rank = tensor.shape.size();
  tensor.strides.clear();
  for (int axis = 0; axis < rank; ++axis) tensor.strides.push_back(0);
  const Dim* sizes = tensor.shape.begin();
  std::int64_t* strides = tensor.strides.begin();
  std::int64_t stride = 1;
  bool empty = false;
  bool symbolic = false;
  for (int depth = rank - 1; depth >= 0; --depth) {
    const int axis = axis_at(layout, rank, depth);
    const std::int64_t size = sizes[axis].code();
    strides[axis] = stride;
    if (size <= 0) [[unlikely]] {
      if (size < 0 && !sizes[axis].is_symbolic()) fail<ShapeError>("the shape ", tensor.shape, " has a negative size");
      (size == 0 ? empty : symbolic) = true;
    } else if (__builtin_mul_overflow(stride, size, &stride) || stride > INT64_MAX / 8) {
      fail<ShapeError>("the shape ", tensor.shape, " is too large: a tensor holds fewer than 2^60 elements");
    }
  }
  tensor.numel = empty ? 0 : stride;
  if (symbolic) {
    tensor.numel = -1;
  } else if (layout > Layout::contiguous) {
    classify(tensor);
  }
}

void classify(TensorImpl& tensor) {
  tensor.contiguous = tensor.dense = true;
  if (tensor.numel <= 1) return;
  const int rank = tensor.shape.size();
  const Dim* sizes = tensor.shape.begin();
  const std::int64_t* strides = tensor.strides.begin();
  std::int64_t covered = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (sizes[axis] != 1 && strides[axis] != covered) tensor.contiguous = false;
    covered *= sizes[axis].code();
  }
  if (tensor.contiguous) return;
  // Dense if, at each turn, some axis steps over exactly what the earlier ones cover.
  for (covered = 1; covered < tensor.numel;) {
    int axis = 0;
    while (axis < rank && (strides[axis] != covered || sizes[axis] == 1)) ++axis;
    if (axis == rank) {
      tensor.dense = false;
      return;
    }
    covered *= sizes[axis].code();
  }
}

Ints memory_order(const Strides& strides) {
  // An axis that is only repeated goes outermost, so that the innermost ones run through memory.
  const auto step = [&](std::int64_t axis) { return static_cast<std::uint64_t>(std::abs(strides.begin()[axis]) - 1); };
  Ints order;
  for (int axis = 0; axis < strides.size(); ++axis) {
    order.push_back(axis);
    for (std::int64_t* at = order.end() - 1; at != order.begin() && step(at[-1]) < step(axis); --at)
      std::swap(at[-1], at[0]);
  }
  return order;
}

Ints memory_order(const TensorImpl& tensor) {
  if (!tensor.contiguous) return memory_order(tensor.strides);
  Ints order;
  for (int axis = 0; axis < tensor.shape.size(); ++axis) order.push_back(axis);
  return order;
}

Ints inverse_permutation(const Ints& axes) {
  Ints inverse = axes;
  for (int i = 0; i < axes.size(); ++i) inverse[axes[i]] = i;
  return inverse;
}

Reach reach(const Shape& shape, const Strides& strides) {
  Reach result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    std::int64_t span = 0;
    std::int64_t& end = strides[axis] < 0 ? result.lowest : result.highest;
    if (__builtin_mul_overflow(std::int64_t{shape[axis]} - 1, strides[axis], &span) ||
        __builtin_add_overflow(end, span, &end) || end > INT64_MAX / 16 || end < INT64_MIN / 16) {
      fail<ShapeError>("the shape ", shape, " with strides ", strides, " reaches past 64 bits");
    }
  }
  return result;
}

bool may_overlap_itself(const TensorImpl& tensor) {
  if (tensor.dense) return false;
  const Ints order = memory_order(tensor);
  std::int64_t covered = 0;
  for (int depth = order.size() - 1; depth >= 0; --depth) {
    const std::int64_t size = tensor.shape[order[depth]];
    const std::int64_t stride = std::abs(tensor.strides[order[depth]]);
    if (size > 1 && stride <= covered) return true;
    covered += (size - 1) * stride;
  }
  return false;
}

bool may_overlap(const TensorImpl& a, const TensorImpl& b) {
  if (a.storage == nullptr || b.storage == nullptr || a.numel == 0 || b.numel == 0) return false;
  // Separate storages can still wrap the same memory of a caller's.
  const auto start = [](const TensorImpl& t) { return reinterpret_cast<std::uintptr_t>(t.storage->handle); };
  if (a.storage->handle != b.storage->handle &&
      (!a.device.is_cpu() || !b.device.is_cpu() || start(a) >= start(b) + b.storage->bytes ||
       start(b) >= start(a) + a.storage->bytes)) {
    return false;
  }
  const auto span = [&](const TensorImpl& t) {
    const Reach ends = reach(t.shape, t.strides);
    return std::pair(start(t) + (t.offset + ends.lowest) * size_of(t.dtype),
                     start(t) + (t.offset + ends.highest + 1) * size_of(t.dtype));
  };
  return span(a).first < span(b).second && span(b).first < span(a).second;
}

bool reshaped_strides(const TensorImpl& tensor, const Shape& shape, Strides& strides) {
  strides.clear();
  for (int axis = 0; axis < shape.size(); ++axis) strides.push_back(1);
  // From the inside out, each new axis takes its size out of a run of evenly spaced elements. Old axes join the run
  // for as long as they continue its spacing.
  int source = tensor.shape.size() - 1;
  std::int64_t run = 1;
  std::int64_t spacing = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    const std::int64_t size = std::max<std::int64_t>(shape[axis], 1);
    for (; !tensor.contiguous && run % size != 0; --source) {
      if (tensor.shape[source] == 1) continue;
      if (run == 1) spacing = tensor.strides[source];
      if (tensor.strides[source] != run * spacing) return false;
      run *= tensor.shape[source];
    }
    strides[axis] = spacing;
    spacing *= size;
    if (!tensor.contiguous) run /= size;
  }
  return true;
}

Tensor alias_of(const TensorImpl& tensor) {
  auto* alias = new (take_block(sizeof(TensorImpl))) TensorImpl;
  Tensor result(alias);
  alias->dtype = tensor.dtype;
  alias->device = tensor.device;
  alias->contiguous = tensor.contiguous;
  alias->dense = tensor.dense;
  alias->is_number = tensor.is_number;
  alias->offset = tensor.offset;
  alias->numel = tensor.numel;
  alias->shape = tensor.shape;
  alias->strides = tensor.strides;
  alias->storage = tensor.storage;
  if (tensor.storage != nullptr) add_reference(tensor.storage->references);
  alias->origin = tensor.origin;
  if (tensor.origin != nullptr) add_reference(tensor.origin);
  return result;
}

}  // namespace reel::detail
