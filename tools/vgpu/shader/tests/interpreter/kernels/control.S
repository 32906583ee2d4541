// Kernels whose outcome the tests look at from outside.

#include "check.h"

// Stores each work-item's and work-group's ids, packed, in the order of lanes and waves.
KERNEL ids
#if GFX < 11 && CDNA < 2
    v_lshlrev_b32 v1, 10, v1
    v_lshlrev_b32 v2, 20, v2
    v_or_b32 v0, v0, v1
    v_or_b32 v0, v0, v2
#endif
    s_mul_i32 s0, WAVE, LANES
    s_add_u32 s0, s0, 3
    ADD_U32 v1, s0, LANE
    v_lshlrev_b32 v1, 2, v1
    global_store_dword v1, v0, BUFFER
.irp axis, 0, 1, 2
    v_mov_b32 v0, 4 * \axis
    v_mov_b32 v1, s[89 + \axis]
    global_store_dword v0, v1, BUFFER
.endr
    s_endpgm

// The first wave waits for the second without sleeping. The third ends before the others' barrier.
KERNEL take_turns
    v_mov_b32 v0, 0
    s_cmp_eq_u32 WAVE, 2
    s_cbranch_scc1 .Lend
    s_cmp_eq_u32 WAVE, 0
    s_cbranch_scc1 .Lspin
    v_mov_b32 v1, 1
    ds_write_b32 v0, v1
.Lspin:
    ds_read_b32 v1, v0
    v_cmp_ne_u32 VCC, 1, v1
    s_cbranch_vccnz .Lspin
    SEND 1
#if GFX >= 12
    s_barrier_signal -1
    s_barrier_wait -1
#else
    s_barrier
#endif
    SEND 2
.Lend:
    s_endpgm

KERNEL wait_for_host
.Lwait:
    s_sleep 1
    s_load_dword s0, BUFFER, 0
    s_cmp_eq_u32 s0, 0
    s_cbranch_scc1 .Lwait
    s_endpgm

#if GFX < 12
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
#else
// Between its signal and its wait, the first wave spins until the second has passed the barrier.
KERNEL split_barrier
    v_mov_b32 v0, 0
    s_barrier_signal_isfirst -1
    SEND src_scc
    s_cmp_eq_u32 WAVE, 0
    s_cbranch_scc1 .Lawait_second
    s_barrier_wait -1
    ds_write_b32 v0, v0
    s_endpgm
.Lawait_second:
    ds_read_b32 v1, v0
    v_cmp_ne_u32 VCC, 0, v1
    s_cbranch_vccnz .Lawait_second
    s_barrier_wait -1
    s_endpgm

KERNEL wait_without_signal
    s_barrier_wait -1
    s_endpgm
#endif

#if CDNA >= 1
KERNEL extra_accumulator, accumulators=16
    v_accvgpr_write_b32 a15, 0
    v_accvgpr_write_b32 a16, 0
    s_endpgm
#endif

#if CDNA >= 2
// Sends the arguments' third and fourth words, and the work-group's id, which follows them.
KERNEL preload, preload=2
    s_endpgm
    .p2align 8
.set FIRST, 8 - 6 * (CDNA / 3)
    SEND s[FIRST]
    SEND s[FIRST + 1]
    SEND s[FIRST + 2]
    s_endpgm
#endif

// Each of these takes an address or offset from the buffer's first words.
KERNEL store_global
    s_load_dwordx2 s[0:1], BUFFER, 0
    v_mov_b32 v0, 0
    global_store_dword v0, v0, s[0:1]
    s_endpgm

KERNEL store_scratch
    s_load_dword s0, BUFFER, 0
    v_mov_b32 v0, s0
#if !ARCHITECTED_SCRATCH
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

#if CDNA < 3
KERNEL image
#if GFX <= 9
    image_load_pck v0, v0, s[0:7] dmask:1
#else
    image_load_pck v0, v0, s[0:7] dmask:1 dim:SQ_RSRC_IMG_1D
#endif
    s_endpgm
#endif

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

#if GFX == 8
#define STATE ttmp4
#define TMA ttmp10
#else
#define STATE ttmp12
#define TMA ttmp14
#endif
#if GFX == 12
#define ID_FIELD 0x4001c
#define EXCEPTIONS HW_REG_EXCP_FLAG_PRIV
#define STATE_REGISTER HW_REG_STATE_PRIV
#define HALT_BIT 14
#else
#define ID_FIELD 0x80010
#define EXCEPTIONS HW_REG_TRAPSTS
#define STATE_REGISTER HW_REG_STATUS
#define HALT_BIT 13
#endif

// Sends the trap id, the trap status, TMA and, from gfx9 on, the doorbell id. Steps over trap 3, and halts for
// anything else.
.globl handler
.protected handler
.type handler, @function
handler:
    s_bfe_u32 ttmp2, ttmp1, ID_FIELD
    SEND ttmp2
    s_getreg_b32 ttmp3, hwreg(EXCEPTIONS)
    SEND ttmp3
    SEND TMA
#if GFX >= 11
    s_sendmsg_rtn_b32 ttmp3, sendmsg(MSG_RTN_GET_DOORBELL)
    SEND ttmp3
#elif GFX >= 9
    s_sendmsg sendmsg(MSG_GET_DOORBELL)
    SEND exec_lo
#endif
    s_add_u32 ttmp0, ttmp0, 4
    s_cmp_eq_u32 ttmp2, 3
    s_cbranch_scc1 .Lreturn
    s_bitset1_b32 STATE, HALT_BIT
.Lreturn:
    s_setreg_b32 hwreg(STATE_REGISTER), STATE
    s_rfe_b64 ttmp[0:1]
