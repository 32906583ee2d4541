// Number types and small helpers that mean the same in C and OpenCL C, on the GPU and on the host.
#pragma once

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long i64;
typedef unsigned long u64;
typedef float f32;
typedef double f64;

#ifdef __OPENCL_C_VERSION__
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half f16;
#else
typedef _Float16 f16;
#endif

#define INLINE static inline __attribute__((always_inline, unused))
#define CALLED static __attribute__((noinline))

#define BITS(to, from, value) ((union { from in; to out; }){.in = (value)}.out)

// Processors differ in which NaN they produce, so every NaN counts as all ones.
INLINE u64 f16_bits(f16 x) { return x != x ? ~0ul : BITS(u16, f16, x); }
INLINE u64 f32_bits(f32 x) { return x != x ? ~0ul : BITS(u32, f32, x); }
INLINE u64 f64_bits(f64 x) { return x != x ? ~0ul : BITS(u64, f64, x); }
