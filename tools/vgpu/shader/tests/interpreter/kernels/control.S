// Kernels whose outcome the tests look at from outside.

#include "check.h"

// Stores each work-item's and work-group's ids, packed, in the order of lanes and waves.
KERNEL ids
#if GFX < 11
    v_lshl_or_b32 v0, v1, 10, v0
    v_lshl_or_b32 v0, v2, 20, v0
#endif
    s_mul_i32 s0, ttmp11, LANES
    v_add_lshl_u32 v1, s0, LANE, 2
    global_store_dword v1, v0, BUFFER offset:12
    v_mov_b32 v0, 0
    v_mov_b32 v1, s89
    v_mov_b32 v2, s90
    v_mov_b32 v3, s91
    global_store_dwordx3 v0, v[1:3], BUFFER
    s_endpgm

// The first wave waits for the second without sleeping. The third ends before the others' barrier.
KERNEL take_turns
    v_mov_b32 v0, 0
    s_cmp_eq_u32 ttmp11, 2
    s_cbranch_scc1 .Lend
    s_cmp_eq_u32 ttmp11, 0
    s_cbranch_scc1 .Lspin
    v_mov_b32 v1, 1
    ds_write_b32 v0, v1
.Lspin:
    ds_read_b32 v1, v0
    v_cmp_ne_u32 VCC, 1, v1
    s_cbranch_vccnz .Lspin
    SEND 1
    s_barrier
    SEND 2
.Lend:
    s_endpgm

KERNEL wait_for_host
.Lwait:
    s_sleep 1
    s_load_dword s0, BUFFER, 0 glc
    s_cmp_eq_u32 s0, 0
    s_cbranch_scc1 .Lwait
    s_endpgm

// Two work-groups of one wave meet twice. The first sets the barrier up.
KERNEL grid_barrier
    v_mov_b32 v0, 1
    s_mov_b32 m0, 0
    s_cmp_eq_u32 s89, 0
    s_cbranch_scc0 .Lmeet
    ds_gws_init v0 gds
.Lmeet:
    ds_gws_barrier v0 gds
    SEND s89
    ds_gws_barrier v0 gds
    s_endpgm

// Each of these takes an address or offset from the buffer's first words.
KERNEL store_global
    s_load_dwordx2 s[0:1], BUFFER, 0
    v_mov_b32 v0, 0
    global_store_dword v0, v0, s[0:1]
    s_endpgm

KERNEL store_scratch
    s_load_dword s0, BUFFER, 0
    v_mov_b32 v0, s0
#if GFX < 11
    buffer_store_dword v0, v0, SCRATCH, 0 offen
#else
    scratch_store_dword v0, v0, off
#endif
    s_endpgm

KERNEL store_lds
    s_load_dword s0, BUFFER, 0
    v_mov_b32 v0, s0
    ds_write_b32 v0, v0
    s_endpgm

KERNEL count
    v_mov_b32 v0, 0
    v_mov_b32 v1, 1
    s_movk_i32 s0, 1000
.Lagain:
    global_atomic_add v0, v1, BUFFER
    s_sub_u32 s0, s0, 1
    s_cmp_eq_u32 s0, 0
    s_cbranch_scc0 .Lagain
    s_endpgm

KERNEL fresh_registers
    SEND s50
    v_readlane_b32 s0, v9, 0
    SEND s0
    s_mov_b32 s50, 0
    v_mov_b32 v9, 0
    s_endpgm

KERNEL extra_register
    v_mov_b32 v16, 0
    s_endpgm

KERNEL image
#if GFX == 9
    image_load_pck v0, v0, s[0:7] dmask:1
#else
    image_load_pck v0, v0, s[0:7] dmask:1 dim:SQ_RSRC_IMG_1D
#endif
    s_endpgm

KERNEL illegal
    .long 0xffffffff
    s_endpgm

// Traps with SCC clear and resumes, then aborts.
KERNEL trap
    s_cmp_eq_u32 0, 1
    s_trap 3
    SEND src_scc
    s_trap 2
    SEND 99
    s_endpgm

// Sends the trap id, the trap status, TMA and the doorbell id. Steps over trap 3, and halts for anything else.
.globl handler
.protected handler
.type handler, @function
handler:
    s_bfe_u32 ttmp2, ttmp1, 0x80010
    SEND ttmp2
    s_getreg_b32 ttmp3, hwreg(HW_REG_TRAPSTS)
    SEND ttmp3
    SEND ttmp14
#if GFX >= 11
    s_sendmsg_rtn_b32 ttmp3, sendmsg(MSG_RTN_GET_DOORBELL)
    SEND ttmp3
#else
    s_sendmsg sendmsg(MSG_GET_DOORBELL)
    SEND exec_lo
#endif
    s_add_u32 ttmp0, ttmp0, 4
    s_cmp_eq_u32 ttmp2, 3
    s_cbranch_scc1 .Lreturn
    s_bitset1_b32 ttmp12, 13
.Lreturn:
    s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12
    s_rfe_b64 ttmp[0:1]
