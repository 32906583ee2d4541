// What the test kernels need of the GPU, spelled so that one source is both C and OpenCL C.
#pragma once

#include "types.h"

#ifdef __OPENCL_C_VERSION__
#define KERNEL kernel void
#define GLOBAL global
#define CONSTANT constant
#define KERNARG constant
#define LOCAL local
#define SHARED local
#else
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define GLOBAL
#define CONSTANT const
#define KERNARG __attribute__((address_space(4)))
#define LOCAL __attribute__((address_space(3)))
#define SHARED static __attribute__((loader_uninitialized)) LOCAL
#endif

#define local_id(axis) __builtin_amdgcn_workitem_id_##axis()
#define group_id(axis) __builtin_amdgcn_workgroup_id_##axis()
#if __clang_major__ < 23
#define group_size(axis) __builtin_amdgcn_workgroup_size_##axis()
#else
// The builtin now gives a partial group its own size, and the kernels want the packet's.
enum { SIZE_INDEX_x = 2, SIZE_INDEX_y, SIZE_INDEX_z };
#ifdef __OPENCL_C_VERSION__
typedef const __constant unsigned short packet_word;
#else
typedef const __attribute__((address_space(4))) unsigned short packet_word;
#endif
#define group_size(axis) ((packet_word *)__builtin_amdgcn_dispatch_ptr())[SIZE_INDEX_##axis]
#define __AMDGCN_WAVEFRONT_SIZE__ __builtin_amdgcn_wavefrontsize()
#endif
#define grid_size(axis) __builtin_amdgcn_grid_size_##axis()
#define global_id(axis) (group_id(axis) * group_size(axis) + local_id(axis))

INLINE void group_barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
