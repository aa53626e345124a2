// Every reduction is seen as [outer, length, inner], reduced along the middle, in the order of the input's memory.
#pragma once

#include <reel/core/internal/geometry.h>
#include <reel/cpu/kernels/kernels.h>
#include <reel/cpu/simd/arrays.h>

#include <algorithm>
#include <cmath>

namespace reel::cpu::reduction {

using simd::Fold;

inline constexpr std::int64_t kShortRow = 16;  // up to which a plain loop is the quickest

struct Reduction {
  // With `logical`, the reduced axes stay in their own order, as positions need.
  Reduction(const KernelCall& call, bool logical) {
    const Tensor& x = call.input(0);
    const std::int64_t mask = call.attrs[0].integer();
    const auto is_reduced = [&](std::int64_t axis) { return (mask & bit(static_cast<int>(axis))) != 0; };
    const Ints memory = logical ? axis_range(0, x.ndim()) : detail::memory_order(x.impl());
    const std::int64_t* split = memory.end();
    while (!logical && split != memory.begin() && (!is_reduced(split[-1]) || x.size(split[-1]) == 1)) --split;

    const auto add = [&](const std::int64_t* from, const std::int64_t* to, bool reduced, std::int64_t& count) {
      for (; from != to; ++from) {
        if (is_reduced(*from) != reduced) continue;
        order.push_back(*from);
        if (!reduced) kept.push_back(*from);
        count *= x.size(*from);
      }
    };
    add(memory.begin(), split, false, outer);
    add(memory.begin(), split, true, length);
    add(split, memory.end(), false, inner);

    out_strides = x.strides();
    std::int64_t stride = 1;
    for (int axis = x.ndim() - 1; axis >= 0; --axis) {
      out_strides[axis] = stride;
      if (!is_reduced(axis)) stride *= x.size(axis);
    }
  }

  Ints order;  // of the input's axes
  Ints kept;
  Strides out_strides;  // by the input's axes
  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
};

template <Fold Kind, class T>
T combine(T a, T b) {
  if constexpr (Kind != Fold::sum) {
    return (Kind == Fold::max ? a > b : a < b) || std::isnan(a) ? a : b;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) + b);
  } else {
    return a + b;
  }
}

template <class T>
const auto& folds() {
  if constexpr (std::is_integral_v<T>) {
    return simd::arrays();
  } else {
    return simd::routines<T>();
  }
}

// With no branch that depends on the order of the values.
template <Fold Kind, class T>
T fold_few(const T* x, std::int64_t count) {
  T total = x[0];
  if constexpr (Kind != Fold::sum && std::floating_point<T>) {
    T sum = x[0];  // shows a NaN more cheaply than a test of each
    for (std::int64_t i = 1; i < count; ++i) {
      sum += x[i];
      total = Kind == Fold::max ? std::max(total, x[i]) : std::min(total, x[i]);
    }
    if (!std::isnan(sum)) [[likely]]
      return total;
  }
  for (std::int64_t i = 1; i < count; ++i) total = combine<Kind>(total, x[i]);
  return total;
}

}  // namespace reel::cpu::reduction
