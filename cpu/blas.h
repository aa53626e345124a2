// The calls into OpenBLAS.
#pragma once

#include <reel/cpu/simd/routines.h>

#include <string>

namespace reel::cpu {

/// Whether the sizes and strides are ones that BLAS can express. It answers others by printing and doing nothing.
template <class T>
bool blas_accepts(const simd::Product<T>& product);

/// c = a b, on the calling thread alone.
template <class T>
void blas_multiply(const simd::Product<T>& product);

/// The version, and the kernel that it chose for this processor.
std::string blas_description();

}  // namespace reel::cpu
