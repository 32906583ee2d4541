#include "check.h"

KERNEL scalar
    SCALAR(0, 1, -1, 1, 0, s_add_u32 s0, s1, s2)
    SCALAR(0x80000000, 1, 0x7fffffff, 1, 0, s_add_i32 s0, s1, s2)
    SCALAR(0, 0, -1, 1, 1, s_add_i32 s0, s1, s2)
    SCALAR(0x7fffffff, 1, 0x80000000, 1, 0, s_sub_i32 s0, s1, s2)
    SCALAR(-1, 1, -1, -1, 1, s_addc_u32 s0, s1, s2)
    SCALAR(0, 1, 0, -1, 1, s_subb_u32 s0, s1, s2)
    SCALAR(0x13, 1, 0x10000001, 3, 0, s_lshl4_add_u32 s0, s1, s2)
    SCALAR(-5, 1, -5, 3, 0, s_min_i32 s0, s1, s2)
    SCALAR(3, 0, -5, 3, 1, s_min_u32 s0, s1, s2)
    SCALAR(-1, 0, -2, 3, 0, s_mul_hi_i32 s0, s1, s2)
    SCALAR(2, 1, -2, 3, 1, s_mul_hi_u32 s0, s1, s2)
    SCALAR(0x7fffffff, 1, 0x80000000, 1, 0, s_absdiff_i32 s0, s1, s2)
    SCALAR(0x80000000, 1, 0x80000000, 0, 0, s_abs_i32 s0, s1)
    SCALAR(0, 0, 2, 63, 1, s_lshl_b32 s0, s1, s2)
    SCALAR(-1, 1, 0x80000000, 31, 0, s_ashr_i32 s0, s1, s2)
    SCALAR(0, 0, -1, 0, 1, s_nor_b32 s0, s1, s2)
    SCALAR(0xf0, 1, 0xff, 0x0f, 0, s_andn2_b32 s0, s1, s2)
    SCALAR(-8, 1, 0x80, 0x40004, 0, s_bfe_i32 s0, s1, s2)
    SCALAR(0, 0, -1, 4, 1, s_bfe_i32 s0, s1, s2)
    SCALAR(0x0fffffff, 1, -1, 0x400004, 0, s_bfe_u32 s0, s1, s2)
    SCALAR(0x70, 0, 3, 4, 0, s_bfm_b32 s0, s1, s2)
    SCALAR(-1, 0, 0, 0, 0, s_ff1_i32_b32 s0, s1)
    SCALAR(16, 0, 0xcccc, 0, 0, s_flbit_i32_b32 s0, s1)
    SCALAR(16, 0, 0xffff3333, 0, 0, s_flbit_i32 s0, s1)
    SCALAR(-1, 0, -1, 0, 0, s_flbit_i32 s0, s1)
    SCALAR(24, 1, 0xff, 0, 0, s_bcnt0_i32_b32 s0, s1)
    SCALAR(0x48000000, 0, 0x12, 0, 0, s_brev_b32 s0, s1)
    SCALAR(0xf00f, 1, 0x2001, 0, 0, s_wqm_b32 s0, s1)
    SCALAR(9, 1, 0x2001, 0, 0, s_quadmask_b32 s0, s1)
    SCALAR(0xaaaabbb9, 0, 33, 0, 0, s_bitset0_b32 s0, s1)
    SCALAR(OLD, 0, 5, 0, 0, s_cmov_b32 s0, s1)
    SCALAR(0x33331111, 0, 0x11112222, 0x33334444, 0, s_pack_hh_b32_b16 s0, s1, s2)
    SCALAR(0xffff8000, 0, 0, 0, 0, s_movk_i32 s0, 0x8000)
    SCALAR(0xaaaabbba, 0, 0, 0, 1, s_addk_i32 s0, 0xffff)
    SCALAR(OLD, 1, 0xffff, 0, 0, s_cmpk_eq_u32 s1, 0xffff)
    SCALAR(OLD, 1, -1, 0, 0, s_cmpk_eq_i32 s1, 0xffff)
    SCALAR(OLD, 1, -1, 0, 0, s_cmp_lt_i32 s1, s2)
    SCALAR(OLD, 0, -1, 0, 1, s_cmp_lt_u32 s1, s2)

    // A literal is zero-extended unless the operation is signed. An inline integer is always sign-extended.
    s_mov_b64 s[0:1], 0x80000000
    EXPECT(s1, 0)
    s_ashr_i64 s[0:1], 0x80000000, 4
    EXPECT(s1, -1)
    s_mov_b64 s[0:1], -2
    EXPECT(s1, -1)
    s_mov_b64 s[0:1], 1.0
    EXPECT(s1, 0x3ff00000)
    s_lshl_b64 s[0:1], 3, 63
    EXPECT(s1, 0x80000000)
    s_flbit_i32_b64 s0, 1
    EXPECT(s0, 63)
    s_bitreplicate_b64_b32 s[0:1], 0x80000005
    EXPECT(s0, 0x33)
    EXPECT(s1, 0xc0000000)

    s_mov_b64 exec, 12
    s_andn2_saveexec_b64 s[0:1], 10
    EXPECT(s0, 12)
    EXPECT(exec_lo, 2)
    s_andn1_wrexec_b64 s[0:1], 2
    EXPECT(s0, 0)
    EXPECT(exec_lo, 0)

    s_mov_b32 m0, 3
    s_mov_b32 s7, 77
    s_movrels_b32 s0, s4
    EXPECT(s0, 77)
    s_movreld_b32 s2, 55
    EXPECT(s5, 55)

    s_mov_b32 s0, 0
    s_call_b64 s[2:3], .Lcallee
    EXPECT(s0, 1)

    s_setreg_imm32_b32 hwreg(HW_REG_MODE, 2, 4), 0x19
    s_getreg_b32 s0, hwreg(HW_REG_MODE, 0, 10)
    EXPECT(s0, 0x3e4)
    s_mov_b64 s[0:1], src_private_base
    EXPECT(s1, 0x20000)
    s_getreg_b32 s0, hwreg(HW_REG_SH_MEM_BASES)
    EXPECT(s0, 0x10002)
#if GFX >= 11
    s_sendmsg_rtn_b64 s[0:1], sendmsg(MSG_RTN_GET_REALTIME)
#else
    s_memrealtime s[0:1]
#endif
    EXPECT(s1, 0x1234)

#if GFX == 9
    // Both ways of a fork run, each with its own lanes.
    s_mov_b64 exec, 7
    s_mov_b64 s[8:9], 3
    s_mov_b32 s10, 0
    s_cbranch_i_fork s[8:9], .Ltaken
    v_mov_b32 v0, 1
    s_cbranch_join s10
.Ltaken:
    v_mov_b32 v0, 2
    s_cbranch_join s10
    EXPECT_LANE(v0, 1, 2)
    EXPECT_LANE(v0, 2, 1)
#else
    s_mov_b32 null, 5
    EXPECT(null, 0)
#endif
    s_endpgm

.Lcallee:
    s_add_u32 s0, s0, 1
    s_setpc_b64 s[2:3]
