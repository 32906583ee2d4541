// Table kernels: each work-item takes two numbers, a and b, and emits a row of results.
#pragma once

#include "device.h"

#define TABLE(name)                                                            \
    INLINE void name##_row(u64 a, u64 b, GLOBAL u64 *row);                     \
    KERNEL name(GLOBAL const u64 *pairs, GLOBAL u64 *rows, u32 row_length) {   \
        u32 i = global_id(x);                                                  \
        name##_row(pairs[2 * i], pairs[2 * i + 1], rows + i * row_length);     \
    }                                                                          \
    INLINE void name##_row(u64 a, u64 b, GLOBAL u64 *row)

#define EMIT(value) (*row++ = (value))
