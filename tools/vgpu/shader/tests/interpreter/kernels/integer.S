#include "check.h"

KERNEL integer
    VECTOR(1, -1, 2, 0, ADD_U32 v0, v1, v2)
    VECTOR(-1, -1, 2, 0, ADD_U32 v0, v1, v2 clamp)
    VECTOR(0x7fffffff, 0x7ffffffe, 2, 0, ADD_I32 v0, v1, v2 clamp)
    VECTOR(-6, 0xfffffe, 0x7f000003, 0, v_mul_i32_i24 v0, v1, v2)
    VECTOR(0xffff, -1, -1, 0, v_mul_hi_u32_u24 v0, v1, v2)
    VECTOR(-2, -1, -1, 0, v_mul_hi_u32 v0, v1, v2)
    VECTOR(-1, -1, 1, 0, v_mul_hi_i32 v0, v1, v2)
    VECTOR(-1, 0xffffff, 0x1000, 0, v_mad_u32_u24 v0, v1, v2, v3 clamp)
    VECTOR(-5, 0xfffe0000, 3, 1, v_mad_i32_i16 v0, v1, v2, v3 op_sel:[1,0,0,0])
    VECTOR(2, 33, 1, 0, v_lshlrev_b32 v0, v1, v2)
    VECTOR(-2, 1, -4, 0, v_ashrrev_i32 v0, v1, v2)
    VECTOR(-8, 0x80, 4, 4, v_bfe_i32 v0, v1, v2, v3)
    VECTOR(0, -1, 4, 32, v_bfe_u32 v0, v1, v2, v3)
    VECTOR(0x12cd, 0xff00, 0x1234, 0xabcd, v_bfi_b32 v0, v1, v2, v3)
    VECTOR(0x89abcdef, 0x12345678, 0x9abcdef0, 36, v_alignbit_b32 v0, v1, v2, v3)
    VECTOR(0x789abcde, 0x12345678, 0x9abcdef0, 5, v_alignbyte_b32 v0, v1, v2, v3)
    VECTOR(0x00ff12f0, 0x12345678, 0x9abcdef0, 0x0c090700, v_perm_b32 v0, v1, v2, v3)
    VECTOR(0xff00ff00, 0x12345678, 0x9abcdef0, 0x0d0a080b, v_perm_b32 v0, v1, v2, v3)
    VECTOR(-1, 0, 0, 0, v_ffbh_u32 v0, v1)
    VECTOR(1, 0x80000000, 0, 0, v_ffbh_i32 v0, v1)
    VECTOR(-1, 0, 0, 0, v_ffbl_b32 v0, v1)
    VECTOR(13, 0xff, 5, 0, v_bcnt_u32_b32 v0, v1, v2)
    VECTOR(2, 7, -9, 2, v_med3_i32 v0, v1, v2, v3)
    VECTOR(7, 7, -9, 2, v_med3_u32 v0, v1, v2, v3)
    VECTOR(0x104, 0x01ff0003, 0x02000001, 2, v_sad_u8 v0, v1, v2, v3)
    VECTOR(5, 0x01ff0003, 0x02000001, 2, v_msad_u8 v0, v1, v2, v3)
    VECTOR(0x0201, 0x0101, 0x0202, 0x0100, v_lerp_u8 v0, v1, v2, v3)
    VECTOR(0x7fff8000, -70000, 70000, 0, v_cvt_pk_i16_i32 v0, v1, v2)

    // gfx9 clears the upper half after its older 16-bit operations. Everything else keeps it.
#if GFX == 9
    VECTOR(1, 0x1ffff, 2, 0, ADD_U16 v0, v1, v2)
    VECTOR(7, 2, 3, 1, v_mad_legacy_u16 v0, v1, v2, v3)
#else
    VECTOR(0xaaaa0001, 0x1ffff, 2, 0, ADD_U16 v0, v1, v2)
#endif
    VECTOR(0xaaaa0007, 2, 3, 1, v_mad_u16 v0, v1, v2, v3)
    VECTOR(0x0007bbbb, 2, 0x30000, 1, v_mad_u16 v0, v1, v2, v3 op_sel:[0,1,0,1])

    VECTOR(0x00030000, 0x0001ffff, 0x00020001, 0, v_pk_add_u16 v0, v1, v2)
    VECTOR(0x7fff8000, 0x7fff8000, 0xffff0001, 0, v_pk_sub_i16 v0, v1, v2 clamp)
    VECTOR(0x00030006, 0x00020001, 0x00050002, 0, v_pk_mul_lo_u16 v0, v1, 3 op_sel:[1,0] op_sel_hi:[0,0])
    VECTOR(0xbbbbaaaa, 0, 0, 0, v_pk_add_u16 v0, v0, 0 op_sel:[1,0] op_sel_hi:[0,0])
    VECTOR(0x00010000, 0x00020001, 0, 0, v_pk_add_u16 v0, v1, -1)
    VECTOR(0x209, 0x01ff0001, 0x01020003, 7, v_dot4_u32_u8 v0, v1, v2, v3)
    VECTOR(-1, -1, -1, -2, v_dot8_u32_u4 v0, v1, v2, v3 clamp)
#if GFX >= 11
    VECTOR(-248, 0xff, 0xff, 7, v_dot4_i32_iu8 v0, v1, v2, v3 neg_lo:[1,0,0])
#else
    VECTOR(8, 0xff, 0xff, 7, v_dot4_i32_i8 v0, v1, v2, v3)
    VECTOR(-10, 0xffff0002, 0x0005fffd, 1, v_dot2_i32_i16 v0, v1, v2, v3)

    VECTOR(0x13, 0x1200, 0x10000, 0, ADD_U32 v0, v1, v2 src0_sel:BYTE_1 src1_sel:WORD_1)
    VECTOR(0xaafebbbb, 0xff, -1, 0, ADD_U32 v0, sext(v1), v2 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_0)
    VECTOR(0xffff8000, 0x80, 0, 0, v_mov_b32 v0, v1 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT)
    VECTOR(0x56780000, 0x12345678, 0, 0, v_mov_b32 v0, v1 dst_sel:WORD_1 dst_unused:UNUSED_PAD)
#endif

    // Carries and comparisons are zero in inactive lanes.
    SET_EXEC 0x0ff0
    v_add_co_u32 v0, MASK, -8, LANE
    EXPECT(s2, 0x0f00)
    ADD_CARRY v0, VCC, -1, 0, MASK
    EXPECT(vcc_lo, 0x0f00)
    SUB_BORROW v0, VCC, 5, 5, MASK
    EXPECT(vcc_lo, 0x0f00)
    EXPECT_LANE(v0, 8, -1)
    v_cmp_ne_u32 VCC, 5, LANE
    EXPECT(vcc_lo, 0x0fd0)
    v_cndmask_b32 v0, 7, LANE, VCC
    EXPECT_LANE(v0, 5, 7)
    EXPECT_LANE(v0, 6, 6)
    s_mov_b32 vcc_lo, 1
    v_cmpx_gt_i32 6, LANE
    EXPECT(exec_lo, 0x30)
#if GFX == 9
    EXPECT(vcc_lo, 0x30)
#else
    EXPECT(vcc_lo, 1)
#endif
    SET_EXEC -1

    v_mad_u64_u32 v[0:1], MASK, -1, -1, -1
    EXPECT_LANE(v0, 0, 0)
    EXPECT_LANE(v1, 0, -2)
    EXPECT(s2, -1)
    v_mad_i64_i32 v[0:1], MASK, -3, LANE, 4
    EXPECT_LANE(v1, 2, -1)
    EXPECT(s2, -4)
    v_cmp_lt_i64 VCC, v[0:1], 1
    EXPECT(vcc_lo, -4)
    v_lshlrev_b64 v[0:1], LANE, 3
    EXPECT_LANE(v1, 31, 1)

    v_mov_b32 v5, 55
#if GFX == 9
    s_set_gpr_idx_on 2, gpr_idx(SRC0,DST)
    v_mov_b32 v4, v3
    s_set_gpr_idx_off
#else
    s_mov_b32 m0, 2
    v_movrelsd_b32 v4, v3
#endif
    EXPECT_LANE(v6, 0, 55)

#if GFX >= 11 && LANES == 32
    // Both halves of a dual instruction read before either writes.
    VECTOR(7, 7, 1, 0, v_dual_mov_b32 v0, v1 :: v_dual_add_nc_u32 v1, v0, v2)
    EXPECT_LANE(v1, 0, 0xaaaabbbc)
#endif
    s_endpgm
