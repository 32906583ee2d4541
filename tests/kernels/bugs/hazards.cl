// One hazard of gfx10 to gfx12 in each kernel. With -DMENDED, each has what LLVM would put there.
// src/checker/hazards.rs says on which chips each is a hazard. They have the parameters of bugs.cl.

#ifdef MENDED
#define MISSING(text) text "\n"
#else
#define MISSING(text)
#endif

#ifdef __GFX12__
#define SETTLE "s_wait_idle\n s_wait_alu 0\n v_nop\n"
#else
#define SETTLE "s_waitcnt 0\n s_waitcnt_vscnt null, 0\n s_waitcnt_depctr 0\n v_nop\n"
#endif
#ifdef WAVE64
#define MOVE(to, from) "s_mov_b64 " to ", " from "\n"
#define ALL "exec"
#define MASK "s[22:23]"
#define RESULT "v[24:27]"
#else
#define MOVE(to, from) "s_mov_b32 " to ", " from "\n"
#define ALL "exec_lo"
#define MASK "s22"
#define RESULT "v[24:31]"
#endif

// s[20:21] points to `in`, v20 and v21 are zero, and the mask is all lanes.
#define KERNEL(name, text) \
    kernel void name(global int *out, global const int *in, global int *fresh, global int *freed, int n) { \
        __asm__ volatile(SETTLE "s_mov_b64 s[20:21], %0\n" MOVE(MASK, "-1") SETTLE \
                         "v_mov_b32 v20, 0\n v_mov_b32 v21, 0\n" SETTLE text SETTLE \
                         :: "s"(in) : "s20", "s21", "s22", "s23", "v20", "v21", "v22", "v39", "vcc", "memory"); \
    }

#ifndef __GFX12__
KERNEL(scalar_write_after_memory,
    "global_load_dword v22, v20, s[20:21]\n" MISSING("s_waitcnt_depctr 0xffe3") "s_mov_b32 s20, 0\n")
KERNEL(exec_write_after_memory,
    "ds_swizzle_b32 v22, v20\n" MISSING("v_nop") MOVE(ALL, MASK))
KERNEL(vector_write_after_scalar_load,
    "s_load_dword s22, s[20:21], 0\n" MISSING("s_mov_b32 null, 0") "v_readfirstlane_b32 s20, v20\n")
KERNEL(permute_after_exec_compare,
    "v_cmpx_eq_u32 0, v20\n v_nop\n" MISSING("v_mov_b32 v20, v20") "v_permlane16_b32 v22, v20, 0, 0\n")
KERNEL(exec_compare_after_scalar_read,
    MOVE(MASK, ALL) MISSING("s_waitcnt_depctr 0xfffe") "v_cmpx_eq_u32 0, v20\n")
KERNEL(memory_after_lds_and_branch,
    "ds_swizzle_b32 v22, v20\n s_branch 0\n" MISSING("s_waitcnt_vscnt null, 0") "global_load_dword v21, v20, s[20:21]\n")
KERNEL(lds_after_memory_and_branch,
    "global_load_dword v21, v20, s[20:21]\n s_branch 0\n" MISSING("s_waitcnt_vscnt null, 0") "ds_swizzle_b32 v22, v20\n")
KERNEL(scalar_write_of_mask,
    "v_cndmask_b32 v22, v20, v21, " MASK "\n s_mov_b32 s22, 0\n" MISSING("s_waitcnt_depctr 0xfffe") "s_mov_b32 s20, s22\n")
KERNEL(transcendental_result,
    "v_sqrt_f32 v22, v20\n" MISSING("s_waitcnt_depctr 0xfff") "v_mov_b32 v21, v22\n")
KERNEL(transcendental_result_five_later,
    "v_sqrt_f32 v22, v20\n v_nop\n v_nop\n v_nop\n v_nop\n v_nop\n" MISSING("v_nop") "v_mov_b32 v21, v22\n")
KERNEL(transcendental_result_after_another,
    "v_sqrt_f32 v22, v20\n v_sqrt_f32 v21, v20\n" MISSING("v_sqrt_f32 v21, v20") "v_mov_b32 v20, v22\n")
KERNEL(partly_forwarded_pair,
    "v_mov_b32 v20, 1\n" MOVE(ALL, MASK) "v_mov_b32 v21, 2\n"
    MISSING("s_waitcnt_depctr 0xfff") "v_or_b32 v22, v20, v21\n")
KERNEL(partly_forwarded_pair_at_most_apart,
    "v_mov_b32 v20, 1\n v_nop\n" MOVE(ALL, MASK) "v_nop\n" MISSING("v_nop") "v_mov_b32 v21, 2\n"
    "v_nop\n v_nop\n v_nop\n v_nop\n v_or_b32 v22, v20, v21\n")
#endif

#if defined __GFX11__
#define FACTOR(first) "v[" #first ":" #first "+7]"
#elif defined WAVE64
#define FACTOR(first) "v[" #first ":" #first "+1]"
#else
#define FACTOR(first) "v[" #first ":" #first "+3]"
#endif
#ifndef __GFX10__
#define PRODUCT(first) "v_wmma_f32_16x16x16_f16 " RESULT ", " FACTOR(first) ", " FACTOR(32) ", " RESULT "\n"
KERNEL(matrix_result_as_factor, PRODUCT(32) PRODUCT(32) MISSING("v_nop") PRODUCT(24))
#endif
