// What generated kernels are made of. The helpers give every operation a defined result.
#pragma once

#ifdef __AMDGCN__
#include "../suite/device.h"
#else
#include "host.h"
#endif

typedef struct {
    u64 words[256];
    f64 f64[256];
    f32 f32[256];
    f16 f16[256];
    u64 zero;
} Inputs;

// Memory that one work-item reads and writes at any width.
typedef union {
    u8 u8[32];
    i8 i8[32];
    u16 u16[16];
    i16 i16[16];
    u32 u32[8];
    i32 i32[8];
    u64 u64[4];
    i64 i64[4];
} Cells;

// Each way of combining values has its own cell, so that the order does not matter.
typedef struct {
    u32 u32[8];
    i32 i32[8];
    u64 u64[8];
} Totals;

typedef struct {
    Cells cells;
    u64 traces[60];
} Row;

typedef struct {
    Totals totals;
    Row rows[];
} Outputs;

typedef u8 u8x4 __attribute__((ext_vector_type(4)));
typedef u16 u16x2 __attribute__((ext_vector_type(2)));
typedef i16 i16x2 __attribute__((ext_vector_type(2)));
typedef f16 f16x2 __attribute__((ext_vector_type(2)));

// Folds a value into the work-item's results, so that a difference leads back to its statement.
#define TRACE(index, bits) (row->traces[index] = row->traces[index] * 3 + (u64)(bits))

// Hides a value from the optimiser, where clang 19 would otherwise generate wrong GPU code.
// docs/internals/kernel-tests.md lists the cases.
#define OPAQUE(T, U, value) BITS(T, U, BITS(U, T, value) ^ (U)in->zero)

#define INTEGER_HELPERS(T)                                                          \
    INLINE T divisor_##T(T x) { return x == 0 || x == (T)-1 ? 3 : x; }              \
    INLINE T min_##T(T x, T y) { return x < y ? x : y; }                            \
    INLINE T max_##T(T x, T y) { return x > y ? x : y; }                            \
    INLINE T distance_##T(T x, T y) { return x > y ? (u64)x - y : (u64)y - x; }     \
    INLINE T add_or_max_##T(T x, T y) { T r; return __builtin_add_overflow(x, y, &r) ? -1 : r; } \
    INLINE T sub_or_zero_##T(T x, T y) { T r; return __builtin_sub_overflow(x, y, &r) ? 0 : r; } \
    INLINE T mul_or_first_##T(T x, T y) { T r; return __builtin_mul_overflow(x, y, &r) ? x : r; }

INTEGER_HELPERS(i8)
INTEGER_HELPERS(u8)
INTEGER_HELPERS(i16)
INTEGER_HELPERS(u16)
INTEGER_HELPERS(i32)
INTEGER_HELPERS(u32)
INTEGER_HELPERS(i64)
INTEGER_HELPERS(u64)

// `number` keeps the sign and payload of a NaN from mattering; `within` makes a conversion defined.
#define FLOAT_HELPERS(T)                                                            \
    INLINE T number_##T(T x) { return x != x ? 1 : x; }                             \
    INLINE T within_##T(T x, f32 low, f32 high) { return x > low && x < high ? x : 0; }

FLOAT_HELPERS(f16)
FLOAT_HELPERS(f32)
FLOAT_HELPERS(f64)

INLINE f16 difference(f16x2 pair) { return pair.x - pair.y; }
