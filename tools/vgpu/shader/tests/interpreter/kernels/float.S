#include "check.h"

#define SET_MODE(first, width, value) s_setreg_imm32_b32 hwreg(HW_REG_MODE, first, width), value

KERNEL float
    VECTOR(-4.0, -2.0, 2.0, 0, v_add_f32 v0, -|v1|, -v2)
    VECTOR(1.0, 2.0, 2.0, 0, v_add_f32 v0, v1, v2 clamp)
    VECTOR(0, QUIET, 2.0, 0, v_add_f32 v0, v1, v2 clamp)
    VECTOR(-1.0, 1.0, 2.0, 0, v_cndmask_b32 v0, -v1, -v1, VCC)
    VECTOR(0, INFINITY, 0, 0, v_mul_legacy_f32 v0, v1, v2)

    VECTOR(MINUS_ZERO, 0, MINUS_ZERO, 0, v_min_f32 v0, v1, v2)
    VECTOR(0, MINUS_ZERO, 0, 0, v_max_f32 v0, v1, v2)
    VECTOR(-2.0, QUIET, -2.0, 0, v_max_f32 v0, v1, v2)
    VECTOR(0x7fc00001, 1.0, SIGNALLING, 0, v_min_f32 v0, v1, v2)
    VECTOR(2.0, 4.0, -1.0, 2.0, v_med3_f32 v0, v1, v2, v3)
    VECTOR(-1.0, QUIET, -1.0, 2.0, v_med3_f32 v0, v1, v2, v3)

    VECTOR(0x7fffffff, 3e9, 0, 0, v_cvt_i32_f32 v0, v1)
    VECTOR(0, QUIET, 0, 0, v_cvt_i32_f32 v0, v1)
    VECTOR(0, -1.0, 0, 0, v_cvt_u32_f32 v0, v1)
    VECTOR(-2, -2.5, 0, 0, v_cvt_rpi_i32_f32 v0, v1)
    VECTOR(-3, -2.5, 0, 0, v_cvt_flr_i32_f32 v0, v1)
    VECTOR(255.0, 0xff0000, 0, 0, v_cvt_f32_ubyte2 v0, v1)
    VECTOR(-0.0625, 15, 0, 0, v_cvt_off_f32_i4 v0, v1)
    VECTOR(0x7bff3c00, 0x3f801fff, 1e9, 0, v_cvt_pkrtz_f16_f32 v0, v1, v2)
    VECTOR(0x80014000, 0.5, -2.0, 0, v_cvt_pknorm_i16_f32 v0, v1, v2)
    VECTOR(0x33800000, 1, 0, 0, v_cvt_f32_f16 v0, v1)
    VECTOR(2.0, 2.5, 0, 0, v_rndne_f32 v0, v1)
    VECTOR(0x3f7fffff, 0x80000001, 0, 0, v_fract_f32 v0, v1)
    VECTOR(0.5, 1, 0, 0, v_frexp_mant_f32 v0, v1)
    VECTOR(-148, 1, 0, 0, v_frexp_exp_i32_f32 v0, v1)
    VECTOR(0, INFINITY, 0, 0, v_frexp_exp_i32_f32 v0, v1)
    VECTOR(2, 1.5, -149, 0, v_ldexp_f32 v0, v1, v2)
    VECTOR(INFINITY, 1, 0x7fffffff, 0, v_ldexp_f32 v0, v1, v2)
    VECTOR(5.0, 1.0, 2.0, -4.0, v_cubeid_f32 v0, v1, v2, v3)

    // The approximations never have denormals. Sine and cosine take whole turns.
    VECTOR(INFINITY, 0x00400000, 0, 0, v_rcp_f32 v0, v1)
    VECTOR(0, -130.0, 0, 0, v_exp_f32 v0, v1)
    VECTOR(-3.0, 0.125, 0, 0, v_log_f32 v0, v1)
    VECTOR(0.5, 4.0, 0, 0, v_rsq_f32 v0, v1)
    VECTOR(-1.0, 0.75, 0, 0, v_sin_f32 v0, v1)
    VECTOR(0, 0.25, 0, 0, v_cos_f32 v0, v1)
    VECTOR(0x3f3504f3, 0.125, 0, 0, v_cos_f32 v0, v1)

    v_mov_b32 v1, QUIET
    v_cmp_neq_f32 VCC, v1, v1
    EXPECT(vcc_lo, -1)
    v_cmp_lg_f32 VCC, 1.0, v1
    EXPECT(vcc_lo, 0)
    // Lane n asks about class n.
    v_lshlrev_b32 v2, LANE, 1
    v_cmp_class_f32 VCC, v1, v2
    EXPECT(vcc_lo, 0x002)
    v_cmp_class_f32 VCC, 0x80000001, v2
    EXPECT(vcc_lo, 0x010)
    v_cmp_class_f64 VCC, 2.0, v2
    EXPECT(vcc_lo, 0x100)

    // A double-precision literal is the upper half.
    v_floor_f64 v[0:1], 0xc0040000
    EXPECT_LANE(v1, 0, 0xc0080000)
    // The first 53 bits of 2/pi, and the next.
    v_trig_preop_f64 v[0:1], 1.0, 0
    EXPECT_LANE(v1, 0, 0x3fe45f30)
    EXPECT_LANE(v0, 0, 0x6dc9c882)
    v_trig_preop_f64 v[0:1], 1.0, 1
    EXPECT_LANE(v1, 0, 0x3c94a7f0)
    EXPECT_LANE(v0, 0, 0x9d5f47d4)

    VECTOR(0xaaaa4500, 0x4000, 0x4000, 0x3c00, v_fma_f16 v0, v1, v2, v3)
    VECTOR(0x3c004400, 0x40004200, 0x3c003c00, 0, v_pk_add_f16 v0, v1, v2 neg_hi:[0,1])
    // A packed operation's inline constant is in the low half only.
    VECTOR(0x40004400, 0x40004200, 0, 0, v_pk_add_f16 v0, v1, 1.0)
    VECTOR(0x3c004200, 0x4200, 0x3c00, 0, v_pack_b32_f16 v0, v1, v2)
    VECTOR(7.0, 0xc2000000, 2.0, 0, v_fma_mix_f32 v0, |v1|, v2, 1.0 op_sel:[1,0,0] op_sel_hi:[1,0,0])
    VECTOR(0x4500bbbb, 2.0, 2.0, 0, v_fma_mixhi_f16 v0, v1, v2, 1.0 op_sel_hi:[0,0,1])
    VECTOR(14.0, 0x42003c00, 0x42004200, 2.0, v_dot2_f32_f16 v0, v1, v2, v3 clamp)
#if GFX == 9
    // Not fused: the product 1 + 2^-11 + 2^-24 is rounded first.
    VECTOR(0x3a000000, 0x3f800800, 0x3f800800, -1.0, v_mad_f32 v0, v1, v2, v3)
    VECTOR(10.0, 2.0, 4.0, 0, v_madmk_f32 v0, v1, 0x40400000, v2)
#else
    VECTOR(10.0, 2.0, 4.0, 0, v_fmamk_f32 v0, v1, 0x40400000, v2)
#endif
    VECTOR(0x3a000400, 0x3f800800, 0x3f800800, -1.0, v_fma_f32 v0, v1, v2, v3)
#if GFX >= 11
    // v_add_f16 v0.h, v1.h, v2.l, which LLVM 19 cannot spell.
    VECTOR(0x4200bbbb, 0x40000000, 0x3c00, 0, .long 0x65000581)
#endif

    // The output modifier needs flushed results and IEEE mode off.
    VECTOR(2.0, 1.0, 1.0, 0, v_add_f32 v0, v1, v2 mul:2)
    VECTOR(2, 1, 1, 0, v_add_f32 v0, v1, v2)
    SET_MODE(4, 2, 0)
    VECTOR(0x00800000, 0x00800000, 1, 0, v_add_f32 v0, v1, v2)
    VECTOR(MINUS_ZERO, 0x00800000, -0.5, 0, v_mul_f32 v0, v1, v2)
    VECTOR(1, 1, 0, 0, v_mov_b32 v0, v1)
    VECTOR(2.0, 1.0, 1.0, 0, v_add_f32 v0, v1, v2 mul:2)
    SET_MODE(8, 2, 0)
    VECTOR(4.0, 1.0, 1.0, 0, v_add_f32 v0, v1, v2 mul:2)
    VECTOR(1.0, 1.0, SIGNALLING, 0, v_min_f32 v0, v1, v2)
    VECTOR(QUIET, QUIET, 2.0, 0, v_add_f32 v0, v1, v2 clamp)

    VECTOR(0xaaaa7c00, 0x7bff, 0x7bff, 0, v_fma_f16 v0, v1, v2, v3)
    SET_MODE(23, 1, 1)
    VECTOR(0xaaaa7bff, 0x7bff, 0x7bff, 0, v_fma_f16 v0, v1, v2, v3)
#if GFX >= 10
    s_round_mode 1
    VECTOR(0x3f800001, 1.0, 0x30000000, 0, v_add_f32 v0, v1, v2)
    s_denorm_mode 3
    VECTOR(2, 1, 1, 0, v_add_f32 v0, v1, v2)
#endif
    s_endpgm
