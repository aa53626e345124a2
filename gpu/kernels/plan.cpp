#include <reel/gpu/kernels/plan.h>

#include <algorithm>

namespace reel::gpu {

Buffer Plan::reserve(std::int64_t count, DType dtype) {
  constexpr std::int64_t kAlignment = 128;
  if (count == 0) return {};
  const std::int64_t start = ceil_div(reserved_, kAlignment) * kAlignment;
  reserved_ = start + count * static_cast<std::int64_t>(size_of(dtype));
  return scratch_ + start;
}

void Plan::allow_for(std::int64_t bytes) {
  Plan other = *this;
  other.reserve(bytes, uint8);
  allowed_ = std::max(allowed_, other.reserved_);
}

View Plan::with_strides(const View& from, const Strides& strides) {
  const std::int64_t count = numel(from.shape);
  View to{from.data, from.dtype, from.shape, strides};
  bool same = true;
  for (int axis = 0; axis < strides.size(); ++axis)
    same &= from.shape[axis] == 1 || from.strides[axis] == strides[axis];
  if (same || count == 0) return to;
  to.data = reserve(count, from.dtype);
  copy(to, from);
  return to;
}

Ints axes_between(int first, int last) {
  Ints axes;
  for (int axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

Strides packed_strides(const Shape& shape, const Ints& order) {
  Strides strides = order;
  std::int64_t stride = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    strides[order[i]] = stride;
    stride *= std::max<std::int64_t>(shape[order[i]], 1);
  }
  return strides;
}

Strides packed_strides(const Shape& shape) { return packed_strides(shape, axes_between(0, shape.size())); }

Strides strides_like(const Tensor& model) {
  return model.impl().dense ? model.strides() : packed_strides(model.shape());
}

Variant for_elements(DType dtype, bool wide) {
  Variant variant("values");
  variant.dtype("T", compute_type(dtype)).define("MIXED", flag(dtype != float32 && dtype != float64)).wide(wide);
  return variant;
}

void add_element_variants(std::vector<Variant>& variants, Variant (*make)(DType, bool), bool with_integers) {
  for (const DType dtype : {int64, float16, float32, float64}) {
    if (dtype == int64 && !with_integers) continue;
    for (const bool wide : {false, true}) variants.push_back(make(dtype, wide));
  }
}

}  // namespace reel::gpu
