// Lets the host's compiler take CUDA source. It comes before each kernel, and includes little, to be quick.
#include <math.h>

#include "module.h"

extern "C" {
reel::fake_kernel::Thread fake_thread;
}

#define __global__
#define __device__ static
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() fake_thread.barrier()
#define threadIdx fake_thread.index
#define blockIdx fake_thread.block
#define blockDim fake_thread.block_size
#define gridDim fake_thread.grid_size

namespace {

template <class To, class From>
To same_bits(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
constexpr int kSize = sizeof(T);
template <class T>
constexpr int kSize<T*> = -1;

template <class Function, Function kKernel>
struct Caller;

template <class... Parameters, void (*kKernel)(Parameters...)>
struct Caller<void (*)(Parameters...), kKernel> {
  static reel::fake_kernel::Entry entry() {
    static const int sizes[] = {kSize<Parameters>...};
    return {[](void** values) { Call{*static_cast<Parameters*>(*values++)...}; }, sizeof...(Parameters), sizes};
  }

  // Braces evaluate their arguments in order.
  struct Call {
    Call(Parameters... values) { kKernel(values...); }
  };
};

}  // namespace

#define ENTRY(name)                                                                \
  extern "C" {                                                                     \
  reel::fake_kernel::Entry name##_entry = Caller<decltype(&name), &name>::entry(); \
  }

inline unsigned __float_as_uint(float x) { return same_bits<unsigned>(x); }
inline float __uint_as_float(unsigned x) { return same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return same_bits<double>(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned long long>(a) * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}
inline int atomicCAS(int* word, int expected, int value) { return __sync_val_compare_and_swap(word, expected, value); }

inline float rsqrt(float x) { return 1 / sqrt(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
template <class A, class B>
auto min(A a, B b) {
  return b < a || a != a ? b : a;
}
template <class A, class B>
auto max(A a, B b) {
  return b > a || a != a ? b : a;
}
