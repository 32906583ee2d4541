// Runs one instruction of the test's choice, on registers that it loads from the buffer and stores again.

#include "check.h"

#if CDNA || GFX >= 11
// Each lane has v16 to v111 in the buffer, and then the same accumulation registers.
#define LANE_BYTES 768
#define SETTINGS (64 * LANE_BYTES)

.macro each_four action
.set first, 16
.rept 24
    \action
.set first, first + 4
.endr
.endm

.macro load_accumulators
#if CDNA
    global_load_dwordx4 v[0:3], v14, BUFFER offset:4*(first+80)
.irp index, 0, 1, 2, 3
    v_accvgpr_write_b32 a[first+\index], v\index
.endr
#endif
.endm
.macro load
    global_load_dwordx4 v[first:first+3], v14, BUFFER offset:4*(first-16)
.endm
.macro store
    global_store_dwordx4 v14, v[first:first+3], BUFFER offset:4*(first-16)
#if CDNA
.irp index, 0, 1, 2, 3
    v_accvgpr_read_b32 v\index, a[first+\index]
.endr
    global_store_dwordx4 v14, v[0:3], BUFFER offset:4*(first+80)
#endif
.endm

KERNEL registers, vgprs=112, accumulators=112
    v_mul_u32_u24 v14, LANE_BYTES, LANE
    each_four load_accumulators
    each_four load
    // v13 addresses a copy of v[16:17] in LDS, and v14 the lane's v16 in the buffer.
    v_lshlrev_b32 v13, 3, LANE
    ds_write_b64 v13, v[16:17]
    // The execution mask, and bits 23 to 27 of the mode.
    s_load_dwordx4 s[0:3], BUFFER, SETTINGS
    s_setreg_b32 hwreg(HW_REG_MODE, 23, 5), s2
    s_mov_b32 m0, 0
#if LANES == 64
    s_mov_b64 exec, s[0:1]
#else
    s_mov_b32 exec_lo, s0
#endif
    .globl chosen_instruction
    .protected chosen_instruction
chosen_instruction:
.rept 4
    s_nop 0
.endr
    SET_EXEC -1
    each_four store
    s_endpgm
#endif
