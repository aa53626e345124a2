// The calls into OpenBLAS.
#pragma once

#include <reel/cpu/simd/routines.h>

#include <mutex>
#include <string>

namespace reel::cpu {

/// Holds this thread's calls of OpenBLAS to so many threads, for a scope.
class BlasThreads {
 public:
  explicit BlasThreads(int count);
  BlasThreads(const BlasThreads&) = delete;
  BlasThreads& operator=(const BlasThreads&) = delete;
  ~BlasThreads();

 private:
  int previous_ = 0;
  std::unique_lock<std::mutex> lock_;
};

/// Whether the sizes and strides are ones that BLAS can express. It answers others by printing and doing nothing.
template <class T>
bool blas_accepts(const simd::Product<T>& product);

/// c = a b, on the calling thread alone.
template <class T>
void blas_multiply(const simd::Product<T>& product);

/// The version, and the kernel that it chose for this processor.
std::string blas_description();

}  // namespace reel::cpu
