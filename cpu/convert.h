#pragma once

#include <reel/core/dtype.h>
#include <reel/cpu/simd/arrays.h>

#include <cstdint>

namespace reel::cpu {

/// Copies `count` elements, converting each. Strides are in elements.
using Converter = void (*)(void* to, std::int64_t to_stride, const void* from, std::int64_t from_stride,
                           std::int64_t count);

/// A float becomes an integer by dropping its fraction; NaN gives 0, and a value past int64 the nearest end.
Converter converter(DType to, DType from);

/// The same for a matrix.
void convert_plane(DType to, DType from, const simd::Plane& plane);

}  // namespace reel::cpu
