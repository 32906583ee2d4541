// Floating-point arithmetic, conversions and vectors.

#define FLOAT_TABLE(bits, s)                                                      \
    TABLE(floats_##bits) {                                                        \
        f##bits x = BITS(f##bits, u##bits, a), y = BITS(f##bits, u##bits, b);     \
        EMIT(f##bits##_bits(x + y));                                              \
        EMIT(f##bits##_bits(x - y));                                              \
        EMIT(f##bits##_bits(x * y));                                              \
        EMIT(f##bits##_bits(x / y));                                              \
        EMIT(f##bits##_bits(1 / x));                                              \
        EMIT(f##bits##_bits(__builtin_fma##s(x, y, -x)));                         \
        EMIT(f##bits##_bits(__builtin_sqrt##s(x)));                               \
        EMIT(f##bits##_bits(-__builtin_fabs##s(x) * 4));                          \
        EMIT(f##bits##_bits(__builtin_copysign##s(x, y)));                        \
        /* Adding 0 hides the sign of a zero result, which is unspecified. */     \
        EMIT(f##bits##_bits(__builtin_fmin##s(x, y) + 0));                        \
        EMIT(f##bits##_bits(__builtin_fmax##s(x, y) + 0));                        \
        EMIT(f##bits##_bits(__builtin_floor##s(x)));                              \
        EMIT(f##bits##_bits(__builtin_ceil##s(x)));                               \
        EMIT(f##bits##_bits(__builtin_trunc##s(x)));                              \
        EMIT(f##bits##_bits(__builtin_rint##s(x)));                               \
        EMIT(f##bits##_bits(__builtin_round##s(x)));                              \
        EMIT(f##bits##_bits(__builtin_ldexp##s(x, (i32)(b % 64) - 32)));          \
        EMIT((x < y) | (x <= y) << 1 | (x == y) << 2 | !(x > y) << 3);            \
        EMIT(__builtin_isnan(x) | !!__builtin_isinf(x) << 1 | __builtin_isnormal(x) << 2); \
    }

FLOAT_TABLE(32, f)
FLOAT_TABLE(64, )

typedef f16 f16x2 __attribute__((ext_vector_type(2)));
typedef f32 f32x4 __attribute__((ext_vector_type(4)));
typedef u8 u8x8 __attribute__((ext_vector_type(8)));
typedef i16 i16x4 __attribute__((ext_vector_type(4)));
typedef u16 u16x4 __attribute__((ext_vector_type(4)));
typedef u32 u32x3 __attribute__((ext_vector_type(3)));

TABLE(floats_16) {
    f16x2 x = BITS(f16x2, u32, a), y = BITS(f16x2, u32, b);
    EMIT(f16_bits(x.x + y.y));
    EMIT(f16_bits(x.y * y.x));
    EMIT(f16_bits(__builtin_fmaf16(x.x, y.x, x.y)));
    EMIT(f16_bits(__builtin_floorf16(x.x)));
    EMIT((x.x < y.x) | (x.y == y.y) << 1);
    f16x2 packed = x * y.yx - x;
    EMIT(f16_bits(packed.x));
    EMIT(f16_bits(packed.y));
    EMIT(f32_bits(__builtin_fmaf(x.y, y.x, 0.1f)));
    EMIT(f16_bits((i16)a));
    EMIT(f16_bits((f32)(i32)a / 65536));
}

TABLE(conversions) {
    f64 x = BITS(f64, u64, a);
    f32 narrow = x;
    EMIT(f32_bits(narrow));
    EMIT(f64_bits(BITS(f32, u32, b)));
    EMIT(f32_bits((u8)(b >> 8)));
    EMIT(f32_bits((i32)b));
    EMIT(f32_bits((u32)b));
    EMIT(f32_bits((i64)b));
    EMIT(f32_bits(b));
    EMIT(f64_bits((i32)b));
    EMIT(f64_bits((u32)b));
    EMIT(f64_bits((i64)b));
    EMIT(f64_bits(b));
    EMIT(x > -2e9 && x < 2e9 ? (i32)x : 0);
    EMIT(x > -2e9 && x < 2e9 ? (i32)narrow : 0);
    EMIT(x > -9e18 && x < 9e18 ? (i64)x : 0);
    EMIT(x > -9e18 && x < 9e18 ? (i64)narrow : 0);
    EMIT(x >= 0 && x < 4e9 ? (u32)x : 0);
    EMIT(x >= 0 && x < 4e9 ? (u32)narrow : 0);
    EMIT(x >= 0 && x < 1e19 ? (u64)x : 0);
    EMIT(x >= 0 && x < 1e19 ? (u64)narrow : 0);
}

TABLE(vectors) {
    u8x8 bytes = BITS(u8x8, u64, a);
    u16x4 x = BITS(u16x4, u64, a), y = BITS(u16x4, u64, b);
    i16x4 p = BITS(i16x4, u64, a), q = BITS(i16x4, u64, b);
    EMIT(BITS(u64, u8x8, bytes + bytes.s70615243));
    EMIT(bytes[b % 8]);
    EMIT(BITS(u64, u16x4, x * y + x.wzyx));
    EMIT(BITS(u64, i16x4, p >> (q & (i16)15)));
    EMIT(BITS(u64, i16x4, __builtin_elementwise_max(p, q)));
    EMIT(BITS(u64, u16x4, __builtin_elementwise_sub_sat(x, y)));
    EMIT(BITS(u64, i16x4, p < q));
    f32x4 reals = __builtin_convertvector(p, f32x4) * __builtin_convertvector(y, f32x4);
    reals[b % 4] = 0.5f;
    EMIT(f32_bits(reals.x + reals.y + reals.z + reals.w));
}

KERNEL vector_memory(GLOBAL const f32x4 *in, GLOBAL f32x4 *out, GLOBAL u32x3 *triples) {
    SHARED f32x4 staged[64];
    staged[local_id(x)] = in[global_id(x)];
    group_barrier();
    out[global_id(x)] = staged[63 - local_id(x)].wzyx * 2;
    triples[global_id(x)] = triples[global_id(x)].yzx;
}

// The hardware only approximates these.
KERNEL approximations(GLOBAL const f32 *in, GLOBAL f32 *out) {
    f32 x = in[global_id(x)];
    out += global_id(x) * 7;
    out[0] = __builtin_exp2f(x);
    out[1] = __builtin_expf(x);
    out[2] = __builtin_logf(x);
    out[3] = __builtin_amdgcn_rcpf(x);
    out[4] = __builtin_amdgcn_rsqf(x);
    out[5] = __builtin_amdgcn_sinf(x);
    out[6] = __builtin_amdgcn_cosf(x);
}
