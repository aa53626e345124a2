// The dialect that every kernel is written in: the C that both OpenCL 1.2 and CUDA accept, and these definitions.
//
//     KERNEL void twice(BUFFER(STORED(T), out), BUFFER(const STORED(T), x), Walk walk, i64 count) {
//       OPEN(out);
//       OPEN(x);
//       FOR_EACH(i, count) STORE(T, out, i, 2 * LOAD(T, x, offset_in(&walk, i)));
//     }
//
// A helper is a FUNCTION, and its pointers are GLOBAL, LOCAL or, unmarked, private. `SHARED float tile[256];` goes at
// the top of a kernel. Write 1.0f or (VALUE(T))1, since a device may lack doubles; HAS_FLOAT64 is 1 where a variant has
// a float64 dtype. The compilers may contract a * b + c. OpenCL reserves `half`, `local`, `global` and `kernel`.

#ifdef __OPENCL_VERSION__

#if HAS_FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

typedef char i8;
typedef long i64;
typedef unsigned long u64;

#define KERNEL __kernel
#define FUNCTION static inline
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local

// BARRIER orders local and global memory within a group. Every item of the group must reach it.
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define LOCAL_ID(axis) ((int)get_local_id(axis))
#define GROUP_ID(axis) ((int)get_group_id(axis))
#define GROUP_SIZE(axis) ((int)get_local_size(axis))
#define GROUP_COUNT(axis) ((int)get_num_groups(axis))

#define float_bits(x) as_uint((float)(x))
#define bits_float(x) as_float((uint)(x))
#define double_bits(x) as_long((double)(x))
#define bits_double(x) as_double((long)(x))
#define high_product32(a, b) mul_hi((uint)(a), (uint)(b))
#define high_product64(a, b) mul_hi((ulong)(a), (ulong)(b))
#define compare_and_swap(word, expected, value) atomic_cmpxchg(word, expected, value)

FUNCTION float from_float16(ushort bits) { return vload_half(0, (const half*)&bits); }

FUNCTION ushort to_float16(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}

#else

typedef signed char i8;
typedef long long i64;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__
#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__

#define ALONG(triple, axis) ((int)((axis) == 0 ? triple.x : (axis) == 1 ? triple.y : triple.z))
#define BARRIER() __syncthreads()
#define LOCAL_ID(axis) ALONG(threadIdx, axis)
#define GROUP_ID(axis) ALONG(blockIdx, axis)
#define GROUP_SIZE(axis) ALONG(blockDim, axis)
#define GROUP_COUNT(axis) ALONG(gridDim, axis)

#define float_bits(x) __float_as_uint(x)
#define bits_float(x) __uint_as_float(x)
#define double_bits(x) __double_as_longlong(x)
#define bits_double(x) __longlong_as_double(x)
#define high_product32(a, b) __umulhi(a, b)
#define high_product64(a, b) __umul64hi(a, b)
#define compare_and_swap(word, expected, value) atomicCAS(word, expected, value)

#ifndef INFINITY
#define INFINITY bits_float(0x7f800000u)
#endif
#ifndef NAN
#define NAN bits_float(0x7fc00000u)
#endif

FUNCTION float from_float16(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

FUNCTION unsigned short to_float16(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

#endif

typedef unsigned char u8;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;

#if WIDE
typedef i64 index_t;
#else
typedef i32 index_t;
#endif

#define GLOBAL_ID(axis) ((index_t)GROUP_ID(axis) * GROUP_SIZE(axis) + LOCAL_ID(axis))
#define GLOBAL_SIZE(axis) ((index_t)GROUP_COUNT(axis) * GROUP_SIZE(axis))

// Neighbouring items take neighbouring values of `i`, so that their loads coalesce.
#define FOR_EACH(i, count) for (index_t i = GLOBAL_ID(0); i < (index_t)(count); i += GLOBAL_SIZE(0))

// OpenCL cannot point into a block, so a buffer comes as a block and an offset in bytes. OPEN it before any use.
#define BUFFER(type, name) GLOBAL type *name, i64 name##_offset
#define OPEN(name) name += (u64)name##_offset / sizeof(*name)

// Dtypes are numbers, so that `#if T == FLOAT64` works.
#define BOOL 0
#define UINT8 1
#define INT8 2
#define INT32 3
#define INT64 4
#define FLOAT16 5
#define BFLOAT16 6
#define FLOAT32 7
#define FLOAT64 8
#define IS_FLOATING(T) ((T) >= FLOAT16)

#define PASTE_EXPANDED(a, b) a##b
#define PASTE(a, b) PASTE_EXPANDED(a, b)

// An element in memory is a STORED(T). It is computed with as a VALUE(T): an i64, a float (for the two 16-bit formats
// too) or a double. PACK and STORE take a value of any type, and convert it as a cast would.
#define STORED(T) PASTE(stored_, T)
#define VALUE(T) PASTE(value_, T)
#define UNPACK(T, stored) PASTE(unpack_, T)(stored)
#define PACK(T, value) PASTE(pack_, T)(value)
#define LOAD(T, pointer, i) UNPACK(T, (pointer)[i])
#define STORE(T, pointer, i, value) ((pointer)[i] = PACK(T, value))

typedef u8 stored_0, stored_1;
typedef i8 stored_2;
typedef i32 stored_3;
typedef u16 stored_5, stored_6;
typedef i64 stored_4, value_0, value_1, value_2, value_3, value_4;
typedef float stored_7, value_5, value_6, value_7;
#if HAS_FLOAT64
typedef double stored_8, value_8;
#endif

FUNCTION u16 to_bfloat16(float x) {
  const u32 bits = float_bits(x);
  return (u16)((x != x ? bits | 0x400000u : bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16);
}

#define unpack_0(x) ((i64)((x) != 0))
#define unpack_1(x) ((i64)(x))
#define unpack_2(x) ((i64)(x))
#define unpack_3(x) ((i64)(x))
#define unpack_4(x) (x)
#define unpack_5(x) from_float16(x)
#define unpack_6(x) bits_float((u32)(x) << 16)
#define unpack_7(x) (x)
#define unpack_8(x) (x)

#define pack_0(x) ((u8)((x) != 0))
#define pack_1(x) ((u8)(i64)(x))
#define pack_2(x) ((i8)(i64)(x))
#define pack_3(x) ((i32)(i64)(x))
#define pack_4(x) ((i64)(x))
#define pack_5(x) to_float16((float)(x))
#define pack_6(x) to_bfloat16((float)(x))
#define pack_7(x) ((float)(x))
#define pack_8(x) ((double)(x))

// A VALUE(T) that the host passes, made by `number_as`.
typedef i64 Number;
#define AS(T, number) PASTE(number_, T)(number)
#define number_0(x) (x)
#define number_1(x) (x)
#define number_2(x) (x)
#define number_3(x) (x)
#define number_4(x) (x)
#define number_5(x) bits_float((u32)(x))
#define number_6(x) bits_float((u32)(x))
#define number_7(x) bits_float((u32)(x))
#define number_8(x) bits_double(x)

// The twin of the struct in gpu/walk.h.
#define WALK_RANK 8
typedef struct {
  struct {
    i64 size;
    i64 stride;
    u32 multiplier;
    u32 shift;
  } axes[WALK_RANK];
  i64 rank;
} Walk;

// The loop is unrolled so that the struct can stay among the kernel's parameters.
FUNCTION index_t offset_in(const Walk* walk, index_t i) {
  index_t offset = 0;
#pragma unroll
  for (int axis = 0; axis < WALK_RANK; ++axis) {
    const index_t stride = (index_t)walk->axes[axis].stride;
    if (axis + 1 == (int)walk->rank) return offset + i * stride;
#if WIDE
    const index_t rest = i / walk->axes[axis].size;
#else
    const index_t rest = (high_product32((u32)i, walk->axes[axis].multiplier) + (u32)i) >> walk->axes[axis].shift;
#endif
    offset += (i - rest * (index_t)walk->axes[axis].size) * stride;
    i = rest;
  }
  return offset;
}

// The twins of those in gpu/faults.h. A kernel takes FAULTS as a parameter, and need not OPEN it.
#define FAULT_INDEX 1
#define FAULT_CROSS_ENTROPY_CLASS 2
#define FAULT_NLL_CLASS 3
#define FAULT_PROBABILITY 4
#define FAULT_TARGET 5
#define FAULT_NONZERO_COUNT 6
#define FAULT_REQUIREMENT 7
#define FAULT_SEQUENCE_LENGTH 8

typedef struct {
  i32 kind;
  i32 unused;
  i64 values[3];
} Fault;

#define FAULTS BUFFER(Fault, faults)

FUNCTION void record_fault(GLOBAL Fault* faults, int kind, i64 first, i64 second, i64 third) {
  if (compare_and_swap(&faults->kind, 0, kind) != 0) return;
  faults->values[0] = first;
  faults->values[1] = second;
  faults->values[2] = third;
}

// For a kernel that records none itself.
FUNCTION bool has_fault(GLOBAL const Fault* faults) { return faults->kind != 0; }
