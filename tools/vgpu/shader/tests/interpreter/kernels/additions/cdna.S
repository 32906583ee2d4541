// What each generation of CDNA adds to gfx906.

#include "../check.h"

#if CDNA
KERNEL additions, accumulators=16
    v_accvgpr_write_b32 a3, LANE
    v_mov_b32 v3, 0
    SET_EXEC 2
    v_accvgpr_write_b32 a3, 50
    SET_EXEC -1
    v_accvgpr_read_b32 v0, a3
    EXPECT_LANE(v0, 1, 50)
    EXPECT_LANE(v0, 63, 63)
    EXPECT_LANE(v3, 63, 0)
    VECTOR(OLD+8, -1, -1, 0, v_dot8c_i32_i4 v0, v1, v2)
    v_lshlrev_b32 v14, 4, LANE
    v_mov_b32 v2, 0x40003c00
    global_atomic_pk_add_f16 v14, v2, BUFFER
    global_atomic_pk_add_f16 v14, v2, BUFFER
    VECTOR(0x44004000, 0, 0, 0, global_load_dword v0, v14, BUFFER)

#if CDNA >= 2
    // Memory instructions name accumulation registers for their data, and never for their address.
    v_accvgpr_mov_b32 a2, a3
    global_store_dwordx2 v14, a[2:3], BUFFER
    global_load_dword a14, v14, BUFFER offset:4
    ds_write_b32 v14, a14
    ds_read_b32 a15, v14
    VECTOR(63, 0, 0, 0, v_accvgpr_read_b32 v0, a15)

    // v[4:5] is 2 and 3, and s[0:1] is 10 and 20.
    v_mov_b32 v4, 2.0
    v_mov_b32 v5, 3.0
    s_mov_b32 s0, 10.0
    s_mov_b32 s1, 20.0
    VECTOR(12.0, 0, 0, 0, v_pk_add_f32 v[0:1], v[4:5], s[0:1])
    EXPECT_LANE(v1, 63, 23.0)
    VECTOR(31.0, 0, 0, 0, v_pk_fma_f32 v[0:1], v[4:5], s[0:1], 1.0 op_sel:[1,0,0] op_sel_hi:[0,1,0] neg_hi:[1,0,0])
    EXPECT_LANE(v1, 63, -39.0)
    VECTOR(3.0, 0, 0, 0, v_pk_mov_b32 v[0:1], v[4:5], s[0:1] op_sel:[1,0])
    EXPECT_LANE(v1, 63, 10.0)
    // Both halves read before either writes.
    v_pk_mul_f32 v[4:5], v[4:5], v[4:5] op_sel:[1,1] op_sel_hi:[0,0]
    EXPECT_LANE(v4, 0, 9.0)
    EXPECT_LANE(v5, 0, 4.0)

    v_cvt_f64_u32 v[4:5], LANE
    v_ceil_f64 v[0:1], v[4:5] row_newbcast:1
    v_fmac_f64 v[0:1], 2.0, v[4:5]
    v_cvt_u32_f64 v0, v[0:1]
    EXPECT_LANE(v0, 20, 57)
    global_atomic_add_f64 v14, v[4:5], BUFFER offset:8
    global_atomic_add_f64 v14, v[4:5], BUFFER offset:8
    global_atomic_max_f64 v14, v[4:5], BUFFER offset:8
    buffer_wbl2
    global_load_dwordx2 v[0:1], v14, BUFFER offset:8
    ds_write_b64 v14, v[0:1]
    ds_add_f64 v14, v[4:5]
    ds_read_b64 v[0:1], v14
    v_cvt_u32_f64 v0, v[0:1]
    EXPECT_LANE(v0, 20, 60)
#endif

#if CDNA >= 3
    v_mov_b64 v[4:5], -2
    VECTOR(-19, 0, 3, 0, v_lshl_add_u64 v[0:1], v[4:5], v2, -3)
    EXPECT_LANE(v1, 0, -1)
    // Scratch has a vector address, a scalar one, both or neither.
    s_mov_b32 s0, 8
    scratch_store_dword off, LANE, off offset:12
    VECTOR(63, 4, 0, 0, scratch_load_dword v0, v1, s0)
    VECTOR(63, 12, 0, 0, scratch_load_dword v0, v1, off sc0 sc1)
    VECTOR(63, 0, 0, 0, scratch_load_dword v0, off, s0 offset:4)
    VECTOR(63, 0, 5, 0, global_atomic_swap v0, v14, v2, BUFFER sc0)
    s_mov_b32 m0, 2048
    global_load_lds_dword v14, BUFFER
    VECTOR(5, 2048+4*63, 0, 0, ds_read_b32 v0, v1)
#endif

#if CDNA == 3
    // gfx942's 8-bit floats have a bias of 8 and 16.
    VECTOR(1.0, 0x4000, 0, 0, v_cvt_f32_fp8 v0, v1 src0_sel:BYTE_1)
    VECTOR(0xc440bbbb, 1.0, -2.0, 0, v_cvt_pk_bf8_f32 v0, v1, v2 op_sel:[0,0,1])
#elif CDNA == 4
    VECTOR(2.0, 0x4000, 0, 0, v_cvt_f32_fp8 v0, v1 src0_sel:BYTE_1)
    VECTOR(1.0, 0xc03c0000, 0, 0, v_cvt_pk_f32_bf8 v[0:1], v1 src0_sel:WORD_1)
    EXPECT_LANE(v1, 0, -2.0)
    VECTOR(0x9a9a9a9a, 0xf0f0f0f0, 0xcccccccc, 0xaaaaaaaa, v_bitop3_b32 v0, v1, v2, v3 bitop3:0x9a)
    VECTOR(0xc0003f82, 0x3f818000, -2.0, 0, v_cvt_pk_bf16_f32 v0, v1, v2)
    VECTOR(0xc0003c01, 0x3f801001, -2.0, 0, v_cvt_pk_f16_f32 v0, v1, v2)
    VECTOR(-2.0, 0xc000, 0, 0, v_cvt_f32_bf16 v0, v1)
    VECTOR(0xaaaa80fe, -8, -4000, 2, v_ashr_pk_i8_i32 v0, v1, v2, v3)
    VECTOR(QUIET, 1.0, QUIET, 2.0, v_minimum3_f32 v0, v1, v2, v3)
    SHUFFLE(17, 101, v_permlane16_swap_b32 v0, v1)
    EXPECT_LANE(v0, 1, OLD)
    EXPECT_LANE(v1, 1, OLD)
    EXPECT_LANE(v1, 17, 117)
    SHUFFLE(49, 117, v_permlane32_swap_b32 v0, v1)
    global_load_lds_dwordx4 v14, BUFFER
    VECTOR(63, 2048+16*63+4, 0, 0, ds_read_b32 v0, v1)
#endif
    s_endpgm
#endif
