#include "check.h"

// Stores `before`, runs an atomic with v1 and v2, and checks what it returns in v0 and what it leaves.
.macro atomic line, before, after, a, b, instruction:vararg
    v_mov_b32 v0, \before
    global_store_dword v14, v0, BUFFER
    ds_write_b32 v14, v0
    vector \line, \before, \a, \b, 0, \instruction
.endm
.macro global line, before, after, rest:vararg
    atomic \line, \before, \after, \rest
    global_load_dword v0, v14, BUFFER
    expect_lane \line, v0, LANES-1, \after
.endm
.macro local line, before, after, rest:vararg
    atomic \line, \before, \after, \rest
    ds_read_b32 v0, v14
    expect_lane \line, v0, LANES-1, \after
.endm
#define GLOBAL(...) global __LINE__, __VA_ARGS__
#define LOCAL(...) local __LINE__, __VA_ARGS__

KERNEL memory
    // Each lane has 16 bytes, at v14.
    v_lshlrev_b32 v14, 4, LANE
    v_mov_b32 v4, 0x83828180
    v_mov_b32 v5, 0x07060504
    v_mov_b32 v6, LANE
    v_mov_b32 v7, 77
    global_store_dwordx4 v14, v[4:7], BUFFER
    VECTOR(0x81, 0, 0, 0, global_load_ubyte v0, v14, BUFFER offset:1)
    VECTOR(0xffff8382, 0, 0, 0, global_load_sshort v0, v14, BUFFER offset:2)
    VECTOR(0x06050483, 0, 0, 0, global_load_dword v0, v14, BUFFER offset:3)
    // The test's gfx906 has SRAM ECC, and clears the half that it does not load.
#if GFX == 9
#define KEPT 0
#else
#define KEPT OLD
#endif
    VECTOR(0xff800000|(KEPT&0xffff), 0, 0, 0, global_load_sbyte_d16_hi v0, v14, BUFFER)
    VECTOR((KEPT&0xffff0000)|0x8180, 0, 0, 0, global_load_short_d16 v0, v14, BUFFER)
    VECTOR((KEPT&0xffff0000)|0xff80, 0, 0, 0, global_load_sbyte_d16 v0, v14, BUFFER)
    VECTOR(LANES-2, 0, 0, 0, global_load_dword v0, v14, BUFFER offset:-8)
    s_load_dwordx4 s[0:3], BUFFER, 0x30
    EXPECT(s2, 3)

    // Across the end of a page, which the test's bus gives as a span of its own.
    v_mov_b32 v1, 4090
    global_store_dwordx3 v1, v[4:6], BUFFER
    VECTOR(0x05048382, 4092, 0, 0, global_load_dwordx2 v[0:1], v1, BUFFER)

    // A raw buffer of 24 bytes, whose range is checked for each word.
    s_mov_b64 s[4:5], BUFFER
    s_mov_b32 s6, 24
    s_mov_b32 s7, 0x30014fac
    VECTOR(0x07060504, 20, 0, 0, buffer_load_dwordx2 v[0:1], v1, s[4:7], 0 offen)
    EXPECT_LANE(v1, 0, 0)
    s_buffer_load_dwordx2 s[0:1], s[4:7], 20
    EXPECT(s0, 0x07060504)
    EXPECT(s1, 0)
    buffer_store_dword v7, off, s[4:7], 0 offset:24
    VECTOR(1, 24, 0, 0, global_load_dword v0, v1, BUFFER)
    // The later words of an access at -4 do not come round to the buffer's start.
    VECTOR(0, -4, 0, 0, buffer_load_dwordx2 v[0:1], v1, s[4:7], 0 offen)
    EXPECT_LANE(v1, 0, 0)
    VECTOR(OLD, -4, 0, 0, buffer_store_dwordx2 v[6:7], v1, s[4:7], 0 offen)
    VECTOR(0x83828180, 0, 0, 0, global_load_dword v0, v1, BUFFER)
    // The scalar offset counts towards the range.
    VECTOR(0x07060504, 4, 0, 0, buffer_load_dword v0, v1, s[4:7], 16 offen)
    VECTOR(0, 8, 0, 0, buffer_load_dword v0, v1, s[4:7], 16 offen)
    // Three records of 16 bytes.
    s_or_b32 s5, s5, 0x100000
    s_mov_b32 s6, 3
    s_mov_b32 s7, 0x00014fac
    buffer_load_dword v0, LANE, s[4:7], 0 idxen offset:8
    EXPECT_LANE(v0, 2, 2)
    EXPECT_LANE(v0, 3, 0)
#if GFX == 9
#define FORMAT(layout, number) format:[BUF_DATA_FORMAT_##layout,BUF_NUM_FORMAT_##number]
#else
#define FORMAT(layout, number) format:[BUF_FMT_##layout##_##number]
#endif
    VECTOR(-1.0, 0, 0, 0, tbuffer_load_format_xyzw v[0:3], v1, s[4:7], 0 FORMAT(8_8, SNORM) idxen)
    EXPECT_LANE(v2, 0, 0)
    EXPECT_LANE(v3, 0, 1.0)
    VECTOR(OLD, 0.5, 2.0, 0, tbuffer_store_format_xy v[1:2], v3, s[4:7], 0 FORMAT(16_16, UNORM) idxen)
    VECTOR(0xffff8000, 0, 0, 0, global_load_dword v0, v1, BUFFER)
    VECTOR(OLD, 1.0, -2.0, 0, tbuffer_store_format_xy v[1:2], v3, s[4:7], 0 FORMAT(16_16, FLOAT) idxen)
    VECTOR(0xc0003c00, 0, 0, 0, global_load_dword v0, v1, BUFFER)

    GLOBAL(5, 0, 5, 0, global_atomic_inc v0, v14, v1, BUFFER glc)
    GLOBAL(0, 9, 9, 0, global_atomic_dec v0, v14, v1, BUFFER glc)
    GLOBAL(5, -1, -1, 0, global_atomic_smin v0, v14, v1, BUFFER glc)
    GLOBAL(5, 5, -1, 0, global_atomic_umin v0, v14, v1, BUFFER glc)
    GLOBAL(5, 8, 8, 5, global_atomic_cmpswap v0, v14, v[1:2], BUFFER glc)
    GLOBAL(5, 5, 8, 6, global_atomic_cmpswap v0, v14, v[1:2], BUFFER glc)
#if GFX >= 10
    GLOBAL(5, 0, 8, 0, global_atomic_csub v0, v14, v1, BUFFER glc)
    GLOBAL(-1.0, -2.0, -2.0, 0, global_atomic_fmin v0, v14, v1, BUFFER glc)
#endif
    LOCAL(1.0, 3.0, 2.0, 0, ds_add_rtn_f32 v0, v14, v1)
    LOCAL(0xff, 0x1f0, 0x0f, 0x100, ds_mskor_rtn_b32 v0, v14, v1, v2)
#if GFX >= 11
    GLOBAL(1.0, 3.0, 2.0, 0, global_atomic_add_f32 v0, v14, v1, BUFFER glc)
    LOCAL(5, 8, 8, 5, ds_cmpstore_rtn_b32 v0, v14, v1, v2)
#else
    LOCAL(5, 8, 5, 8, ds_cmpst_rtn_b32 v0, v14, v1, v2)
#endif

    // The first result replaces the address of the second.
    ds_write2st64_b32 v14, v6, v7 offset0:4 offset1:8
    v_mov_b32 v0, v14
    ds_read2st64_b32 v[0:1], v0 offset0:8 offset1:4
    EXPECT_LANE(v0, 3, 77)
    EXPECT_LANE(v1, 3, 3)
    VECTOR(0, 4096, 0, 0, ds_read_b32 v0, v1)
    VECTOR(0xdeadbeef, 4092, 0, 0, ds_read_b32 v0, v1)
    s_mov_b32 m0, 0
    ds_append v0
    ds_consume v0
    EXPECT_LANE(v0, 3, 8+LANES)
#if GFX == 9
    ds_add_src2_u32 v14 offset:512
    VECTOR(85, 0, 0, 0, ds_read_b32 v0, v14)
#endif

    // One flat load, whose lanes 0, 1 and 2 point to global memory, LDS and scratch.
    v_mov_b32 v0, 8
    scratch_store_dwordx2 v0, v[5:6], off
    SET_EXEC 7
    s_mov_b64 s[0:1], src_shared_base
    s_mov_b64 s[2:3], src_private_base
    v_mov_b32 v2, 0
    v_writelane_b32 v2, BUFFER_LOW, 0
    v_writelane_b32 v3, BUFFER_HIGH, 0
    s_movk_i32 s0, 2036
    v_writelane_b32 v2, s0, 1
    v_writelane_b32 v3, s1, 1
    v_writelane_b32 v3, s3, 2
    flat_load_dword v0, v[2:3] offset:12
    EXPECT_LANE(v0, 0, 77)
    EXPECT_LANE(v0, 1, 77)
    EXPECT_LANE(v0, 2, 2)
    SET_EXEC -1

    // A misaligned word of scratch lies in two places. Buffer and scratch instructions agree on them.
    s_mov_b32 s0, 8
    VECTOR((LANES-1)<<16|0x0706, 0, 0, 0, scratch_load_dword v0, off, s0 offset:2)
#if GFX < 11
    s_movk_i32 s0, 16*LANES
    VECTOR(LANES-1, -8, 0, 0, buffer_load_dword v0, v1, SCRATCH, s0 offen offset:4)
#endif
    s_endpgm
