// Integer arithmetic of each width.

#define INTEGER_TABLE(bits, wide)                                          \
    TABLE(integers_##bits) {                                               \
        u##bits x = a, y = b, result;                                      \
        i##bits p = x, q = y, signed_result;                               \
        u32 shift = y % bits;                                              \
        EMIT((u##bits)((wide)x + y));                                      \
        EMIT((u##bits)((wide)x - y));                                      \
        EMIT((u##bits)((wide)x * y));                                      \
        EMIT(y ? x / y : 0);                                               \
        EMIT(y ? x % y : 0);                                               \
        EMIT(q && q != -1 ? p / q : 0);                                    \
        EMIT(q && q != -1 ? p % q : 0);                                    \
        EMIT(x / 7);                                                       \
        EMIT(p % 10);                                                      \
        EMIT((u##bits)((wide)x << shift));                                 \
        EMIT(x >> shift);                                                  \
        EMIT(p >> shift);                                                  \
        EMIT(__builtin_rotateleft##bits(x, y));                            \
        EMIT((u##bits)((x & ~y) ^ (x >> 3 | y)));                          \
        EMIT(x < y ? x : y);                                               \
        EMIT(p > q ? p : q);                                               \
        EMIT(p < -100 ? -100 : p > 100 ? 100 : p);                         \
        EMIT((x < y) | (p < q) << 1 | (x == y) << 2 | (p >= 0) << 3);      \
        EMIT(__builtin_popcountg(x));                                      \
        EMIT(__builtin_clzg(x, bits));                                     \
        EMIT(__builtin_ctzg(x, bits));                                     \
        EMIT(__builtin_bitreverse##bits(x));                               \
        EMIT(__builtin_add_overflow(x, y, &result) ? (u##bits)-1 : result); \
        EMIT(__builtin_sub_overflow(p, q, &signed_result));                \
        EMIT(__builtin_mul_overflow(x, y, &result));                       \
        EMIT(__builtin_mul_overflow(p, q, &signed_result));                \
    }

INTEGER_TABLE(8, u32)
INTEGER_TABLE(16, u32)
INTEGER_TABLE(32, u32)
INTEGER_TABLE(64, u64)

TABLE(mixed_widths) {
    EMIT((u64)(u32)a * (u32)b + a);
    EMIT((i64)(i32)a * (i32)b);
    EMIT((unsigned __int128)a * b >> 64);
    EMIT((__int128)(i64)a * (i64)b >> 64);
    EMIT((u32)(a & 0xffffff) * (u32)(b & 0xffffff));
    EMIT((i8)(a >> 8) * (i16)(b >> 16) + (u8)(a >> 24));
    EMIT(__builtin_bswap64(a));
    EMIT(__builtin_bswap16(b));
    EMIT((i32)((u32)a << 16) >> 21);
    EMIT(((u32)a & 0xffff0000) | ((u32)b & 0x7ff) << 5 | (((u32)a + 1) & 31));
}

// The same for all lanes, so the compiler uses the scalar unit.
KERNEL scalar_unit(u64 a, u64 b, GLOBAL u64 *row) {
    integers_16_row(a, b, row);
    integers_32_row(a, b, row + 26);
    integers_64_row(a, b, row + 52);
}
