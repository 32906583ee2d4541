// What gfx1010 has beside gfx1030, and what gfx1151 and gfx1201 add to gfx1100.

#include "../check.h"

#if GFX == 10
KERNEL additions
    VECTOR(0x3a000000, 0x3f800800, 0x3f800800, -1.0, v_mad_f32 v0, v1, v2, v3)
    s_get_waveid_in_workgroup s0
    EXPECT(s0, 0)
    s_mov_b32 s0, 5
    s_store_dword s0, BUFFER, 8
    s_atomic_add s0, BUFFER, 8 glc
    EXPECT(s0, 5)
    VECTOR(10, 8, 0, 0, global_load_dword v0, v1, BUFFER)
    s_endpgm
#elif GFX >= 11
KERNEL additions
    // Scalar floats ignore the execution mask, and leave the condition code to comparisons.
    SET_EXEC 0
    SCALAR(-1.0, 1, 1.0, 2.0, 1, s_sub_f32 s0, s1, s2)
    SCALAR(10.0, 0, 2.0, 4.0, 0, s_fmamk_f32 s0, s1, 0x40400000, s2)
    SCALAR(11.0, 0, 2.0, 4.0, 0, s_fmaak_f32 s0, s1, s2, 0x40400000)
    s_fmac_f32 s0, s1, s2
    EXPECT(s0, 19.0)
    SCALAR(0x4400, 0, 0x12344000, 0x4000, 0, s_mul_f16 s0, s1, s2)
    SCALAR(-2.0, 0, 0xc0003c00, 0, 0, s_cvt_hi_f32_f16 s0, s1)
    SCALAR(-2, 0, -2.5, 0, 0, s_cvt_i32_f32 s0, s1)
    SCALAR(OLD, 1, QUIET, 1.0, 0, s_cmp_nlt_f32 s1, s2)
    SCALAR(OLD, 0, 0x4000, 0x3c00, 1, s_cmp_le_f16 s1, s2)
    s_round_mode 1
    SCALAR(0x3f800001, 0, 1.0, 0x30000000, 0, s_add_f32 s0, s1, s2)
    s_round_mode 0
    SET_EXEC -1
    // The mode bits with which GCN indexes registers and skips vector instructions no longer do so.
    s_setreg_imm32_b32 hwreg(HW_REG_MODE, 27, 2), 3
    VECTOR(5, 5, 0, 0, v_mov_b32 v0, v1)
    // v_swap_b16 v0.h, v1.l, which LLVM 19 cannot spell.
    VECTOR(0x2222bbbb, 0x11112222, 0, 0, .long 0x7f00cd01)
    EXPECT_LANE(v1, 0, 0x1111aaaa)

#if GFX == 12
    SCALAR(0.25, 0, 4.0, 0, 0, v_s_rcp_f32 s0, s1)
    SCALAR(0x4000, 0, 0x4400, 0, 0, v_s_sqrt_f16 s0, s1)
    SCALAR(QUIET, 0, 1.0, QUIET, 0, s_maximum_f32 s0, s1, s2)
    s_mov_b64 s[2:3], 0xffffffff
    s_add_nc_u64 s[0:1], s[2:3], 2
    EXPECT(s1, 1)
    s_mul_u64 s[0:1], s[0:1], -3
    EXPECT(s1, -4)

    // There is no IEEE mode: a number beats even a signalling NaN, and the clamp always turns NaN into zero.
    s_setreg_imm32_b32 hwreg(HW_REG_MODE, 8, 2), 2
    VECTOR(1.0, 1.0, SIGNALLING, 0, v_min_num_f32 v0, v1, v2)
    VECTOR(0, QUIET, 2.0, 0, v_add_f32 v0, v1, v2 clamp)
    VECTOR(0x7fc00001, QUIET, SIGNALLING, 0, v_minimum_f32 v0, v1, v2)
    VECTOR(MINUS_ZERO, 0, MINUS_ZERO, 0, v_minimum_f32 v0, v1, v2)
    VECTOR(2.0, 1.0, 4.0, 2.0, v_maximumminimum_f32 v0, v1, v2, v3)
    VECTOR(448.0, 0x7e00, 0, 0, v_cvt_f32_fp8 v0, v1 byte_sel:1)
    VECTOR(-1.0, 0x00004038, 0x0000c03c, 2.0, v_dot4_f32_fp8_bf8 v0, v1, v2, v3)

    v_xor_b32 v2, 3, LANE
    SHUFFLE(17, 118, v_permlane16_var_b32 v0, v1, v2)
    SHUFFLE(17, 102, v_permlanex16_var_b32 v0, v1, v2)
    // The permutes span the whole wave again.
    v_lshlrev_b32 v14, 2, LANE
    SHUFFLE(31, 101+LANES-32, ds_bpermute_b32 v0, v14, v1 offset:8)
    SET_EXEC 1
    // ds_bpermute_fi_b32 v0, v14, v1 offset:8, which LLVM 19 lacks.
    SHUFFLE(0, 102, .quad 0x0000010edb340008)
    SET_EXEC -1

    // Offsets have 24 bits and a sign.
    v_add_nc_u32 v1, 0x8180, LANE
    v_add_nc_u32 v2, 0x500000, v14
    global_store_b32 v2, v1, BUFFER offset:-0x500000 scope:SCOPE_SYS
    global_wb scope:SCOPE_SYS
    s_load_b96 s[0:2], BUFFER, 4
    EXPECT(s2, 0x8183)
    s_load_i8 s0, BUFFER, 5
    EXPECT(s0, 0xffffff81)
    s_load_u16 s0, BUFFER, 8
    EXPECT(s0, 0x8182)
    s_mov_b64 s[4:5], BUFFER
    s_mov_b32 s6, 9
    s_mov_b32 s7, 0x30014fac
    s_buffer_load_u8 s0, s[4:7], 9
    EXPECT(s0, 0)
    VECTOR(0x8181, 2, 0, 0, buffer_load_b32 v0, v1, s[4:7], null offen offset:2)
    VECTOR(OLD, 0x9000, 0, 0, global_atomic_cond_sub_u32 v14, v1, BUFFER)
    VECTOR(0x817f+LANES, 0x9000, 0, 0, global_atomic_sub_clamp_u32 v0, v14, v1, BUFFER th:TH_ATOMIC_RETURN)
    VECTOR(0, 0, 0, 0, global_load_b32 v0, v14, BUFFER)
    s_mov_b32 s0, 20
    scratch_store_b32 off, LANE, off offset:12
    VECTOR(LANES-1, -4, 0, 0, scratch_load_b32 v0, v1, s0 offset:-4)
#endif
    s_endpgm
#endif
