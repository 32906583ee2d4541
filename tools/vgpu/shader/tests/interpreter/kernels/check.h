// Macros for kernels that check themselves. A check sends its line, the value found and the value expected
// as three interrupts, which the test's bus records.

#if defined(__GFX8__)
#define GFX 8
#elif defined(__GFX9__)
#define GFX 9
#elif defined(__GFX10__)
#define GFX 10
#elif defined(__GFX11__)
#define GFX 11
#else
#define GFX 12
#endif

#if defined(__gfx950__)
#define CDNA 4
#elif defined(__gfx942__)
#define CDNA 3
#elif defined(__gfx90a__)
#define CDNA 2
#elif defined(__gfx908__)
#define CDNA 1
#else
#define CDNA 0
#endif

#define ARCHITECTED_SCRATCH (GFX >= 11 || CDNA >= 3)

#if GFX < 10
#define LANES 64
#else
#define LANES __AMDGCN_WAVEFRONT_SIZE__
#endif
#if LANES == 64
#define VCC vcc
#define MASK s[2:3]
#define SET_EXEC s_mov_b64 exec,
#else
#define VCC vcc_lo
#define MASK s2
#define SET_EXEC s_mov_b32 exec_lo,
#endif

#if GFX == 8
.macro add_u32 to, operands:vararg
    v_add_u32 \to, vcc, \operands
.endm
#define ADD_U32 add_u32

// Stand-ins for the global instructions, which came with gfx9.
.macro point_at base, offset
    s_mov_b64 vcc, \base
    v_mov_b32 v13, vcc_hi
    v_add_u32 v12, vcc, vcc_lo, \offset
    v_addc_u32 v13, vcc, 0, v13, vcc
.endm
.macro global_store_dword offset, data, base
    point_at \base, \offset
    flat_store_dword v[12:13], \data
.endm
.macro global_atomic_add offset, data, base
    point_at \base, \offset
    flat_atomic_add v[12:13], \data
.endm
#elif GFX == 9
#define ADD_U32 v_add_u32
#define ADD_U16 v_add_u16
#define ADD_I32 v_add_i32
#define ADD_CARRY v_addc_co_u32
#define SUB_BORROW v_subb_co_u32
#else
#define ADD_U32 v_add_nc_u32
#define ADD_U16 v_add_nc_u16
#define ADD_I32 v_add_nc_i32
#define ADD_CARRY v_add_co_ci_u32
#define SUB_BORROW v_sub_co_ci_u32
#endif

// What every kernel finds after its prologue.
#define BUFFER s[92:93]
#define BUFFER_LOW s92
#define BUFFER_HIGH s93
#define SCRATCH s[96:99]
#define LANE v15
#define WAVE s88

// What v0 holds before the instruction of a VECTOR check.
#define OLD 0xaaaabbbb

#define SIGNALLING 0x7f800001
#define QUIET 0x7fc00000
#define INFINITY 0x7f800000
#define MINUS_ZERO 0x80000000

// The work-item ids arrive in v0 and on, and the work-group ids in s89 to s91.
// A kernel that asks for preloading gets that many words, from that offset, and no prologue.
.macro KERNEL name, vgprs=16, accumulators=0, preload=0
    .rodata
    .p2align 6
    .amdhsa_kernel \name
#if CDNA >= 2
        .amdhsa_next_free_vgpr \vgprs + \accumulators
        .amdhsa_accum_offset \vgprs
        .amdhsa_user_sgpr_kernarg_preload_length \preload
        .amdhsa_user_sgpr_kernarg_preload_offset \preload
#else
        .amdhsa_next_free_vgpr \vgprs
#endif
        .amdhsa_next_free_sgpr 102
        .amdhsa_user_sgpr_kernarg_segment_ptr 1
        .amdhsa_system_sgpr_workgroup_id_y 1
        .amdhsa_system_sgpr_workgroup_id_z 1
        .amdhsa_system_vgpr_workitem_id 2
        .amdhsa_float_denorm_mode_32 3
#if GFX >= 10
        .amdhsa_wavefront_size32 32 / LANES
#endif
#if ARCHITECTED_SCRATCH
        .amdhsa_enable_private_segment 1
#else
        .amdhsa_user_sgpr_private_segment_buffer 1
        .amdhsa_user_sgpr_flat_scratch_init 1
        .amdhsa_system_sgpr_private_segment_wavefront_offset 1
#endif
    .end_amdhsa_kernel
    .text
    .globl \name
    .protected \name
    .p2align 8
\name:
.if \preload == 0
#if GFX == 8
    // Only its scratch slot tells a wave its number.
    s_lshr_b32 WAVE, s11, 12
    s_sub_u32 WAVE, WAVE, 3
    s_mov_b32 m0, -1
#elif GFX == 12
    s_bfe_u32 WAVE, ttmp8, 0x50019
#else
    s_and_b32 WAVE, ttmp11, 0x3f
#endif
#if GFX == 12
    s_load_dwordx2 BUFFER, s[0:1], 0
    s_mov_b32 s89, ttmp9
    s_and_b32 s90, ttmp7, 0xffff
    s_lshr_b32 s91, ttmp7, 16
#elif ARCHITECTED_SCRATCH
    s_load_dwordx2 BUFFER, s[0:1], 0
    s_mov_b32 s89, s2
    s_mov_b32 s90, s3
    s_mov_b32 s91, s4
#else
    s_load_dwordx2 BUFFER, s[4:5], 0
    s_mov_b32 s89, s8
    s_mov_b32 s90, s9
    s_mov_b32 s91, s10
    s_add_u32 s96, s0, s11
    s_addc_u32 s97, s1, 0
    s_mov_b64 s[98:99], s[2:3]
    s_add_u32 s6, s6, s11
#if GFX == 8
    s_mov_b32 flat_scratch_lo, s7
    s_lshr_b32 flat_scratch_hi, s6, 8
#elif GFX == 9
    s_addc_u32 s7, s7, 0
    s_mov_b64 flat_scratch, s[6:7]
#else
    s_addc_u32 s7, s7, 0
    s_setreg_b32 hwreg(HW_REG_FLAT_SCR_LO), s6
    s_setreg_b32 hwreg(HW_REG_FLAT_SCR_HI), s7
#endif
#endif
    v_mbcnt_lo_u32_b32 LANE, -1, 0
    v_mbcnt_hi_u32_b32 LANE, -1, LANE
.endif
.endm

.macro SEND value
    s_mov_b32 m0, \value
    s_sendmsg sendmsg(MSG_INTERRUPT)
.endm

.macro expect line, found, expected
    s_mov_b32 s100, \found
    s_mov_b32 s101, m0
    SEND \line
    SEND s100
    SEND \expected
    s_mov_b32 m0, s101
.endm

.macro expect_lane line, register, lane, expected
    v_readlane_b32 s100, \register, \lane
    expect \line, s100, \expected
.endm

.macro vector line, expected, a, b, c, instruction:vararg
    v_mov_b32 v0, OLD
    v_mov_b32 v1, \a
    v_mov_b32 v2, \b
    v_mov_b32 v3, \c
    \instruction
    expect_lane \line, v0, LANES-1, \expected
.endm

.macro scalar line, expected, scc_after, a, b, scc_before, instruction:vararg
    s_mov_b32 s0, OLD
    s_mov_b32 s1, \a
    s_mov_b32 s2, \b
    s_cmp_eq_u32 1, \scc_before
    \instruction
    expect \line, s0, \expected
    expect \line, src_scc, \scc_after
.endm

.macro shuffle line, lane, expected, instruction:vararg
    v_mov_b32 v0, OLD
    ADD_U32 v1, 100, LANE
    \instruction
    expect_lane \line, v0, \lane, \expected
.endm

// A scalar operand, or one lane of a vector register.
#define EXPECT(found, expected) expect __LINE__, found, expected
#define EXPECT_LANE(register, lane, expected) expect_lane __LINE__, register, lane, expected
// (v0 afterwards, v1, v2, v3, instruction)
#define VECTOR(...) vector __LINE__, __VA_ARGS__
// (s0 and SCC afterwards, s1, s2, SCC, instruction)
#define SCALAR(...) scalar __LINE__, __VA_ARGS__
// (a lane, its v0 afterwards, instruction), where v1 is 100 more than each lane's number.
#define SHUFFLE(...) shuffle __LINE__, __VA_ARGS__
