// The trap handler (X3-X7). It reports why a wave trapped, and halts the wave.
//
// The kernel's first-level handler jumps to `trap_handler`. With amdgpu.cwsr_enable=0 there is none,
// and the hardware enters `direct_trap_handler`, which first does the same work.
//
// On entry ttmp0-1 hold the PC and the trap id. TABLE is the address that the runtime installed with
// the handler, which is 0 if the kernel reports errors (X2). Otherwise the table has a 16-byte entry
// for each doorbell, and one more for waves whose queue is unknown: error bits, event id, mailbox.
//
// Where the kernel reports, a debugger may resume the wave. So that path keeps every register of
// the kernel's and the debugger's, and leaves the record that L6 describes.

.set GENERATION, .amdgcn.gfx_generation_number
.set MINOR, .amdgcn.gfx_generation_minor
.set IS_GFX94, GENERATION == 9 && MINOR >= 4
// Whether a wave that is halted at its last instructions cannot be saved (X6).
.set PARKS, !IS_GFX94 && !(GENERATION == 10 && MINOR >= 3)

// Where the kernel's first-level handler leaves the wave's status and the address, and what is free.
#ifdef __GFX8__
#define STATUS ttmp4
#define TABLE ttmp[10:11]
#define TABLE_LO ttmp10
#define TABLE_HI ttmp11
#define CAUSE ttmp8
#define DOORBELL ttmp9
#else
#define STATUS ttmp12
#define TABLE ttmp[14:15]
#define TABLE_LO ttmp14
#define TABLE_HI ttmp15
#ifdef __GFX12__
#define CAUSE ttmp13
#define SAVED_PC ttmp10
#else
#define CAUSE ttmp7
#define SAVED_PC ttmp7
#endif
// Only with a table, and so with no debugger, which keeps its id for the wave here.
#define DOORBELL ttmp5
#endif

.set ABORT_ID, 2
.set DEBUG_TRAP_ID, 3
.set DOORBELL_BITS, 10
.set DOORBELL_MASK, (1 << DOORBELL_BITS) - 1
.set UNKNOWN_QUEUE, DOORBELL_MASK + 1

// Bits of the error word (X2).
.set ABORT, 1 << 0
.set TRAP, 1 << 1
.set MATH, 1 << 2
.set ILLEGAL_INSTRUCTION, 1 << 3
.set MEMORY, 1 << 4
.set APERTURE, 1 << 5

// The debugger's record: bits of ttmp6, where ttmp11 has the PC's high half, and a bit of STATUS.
.set SAVED_ID_SHIFT, 25
.set WAS_HALTED_BIT, 29
.set STOPPED_BIT, 30
.set NO_IDS_BIT, 31
.set SAVED_PC_SHIFT, 7
.set SKIP_EXPORT_BIT, 18
// The first-level handler sets it if a debugger is attached.
.set DEBUGGED_BIT, 23

.if GENERATION >= 12
    .set TRAP_ID_FIELD, (4 << 16) | 28
    // Bits of STATE_PRIV.
    .set SCC_BIT, 9
    .set HALT_BIT, 14
    // Bits of EXCP_FLAG_PRIV.
    .set MEM_VIOL_BIT, 4
    .set ILLEGAL_INST_BIT, 6
    .set HOST_TRAP_BIT, 7
    .set XNACK_ERROR_BIT, 12
.else
    .set TRAP_ID_FIELD, (8 << 16) | 16
    // A bit of ttmp1, and one of STATUS.
    .set HOST_TRAP_BIT, 24
    .set HALT_BIT, 13
    // Bits of TRAPSTS.
    .set MEM_VIOL_BIT, 8
    .set ILLEGAL_INST_BIT, 11
    .set XNACK_ERROR_BIT, 28
.endif

.macro wait_for_scalars
.if GENERATION >= 12
    s_wait_kmcnt 0
.else
    s_waitcnt lgkmcnt(0)
.endif
.endm

// Stores one word for the host. The wave never resumes, so its registers are free.
.macro store_word value, address, low, high
    v_mov_b32 v0, 0
.if GENERATION >= 12
    // Once a vector instruction has read a scalar register, gfx12 can miss later writes to it
    // unless a wait follows each (L9). m0 is exempt.
    s_mov_b32 m0, \value
    v_mov_b32 v1, m0
.else
    v_mov_b32 v1, \value
.endif
.if GENERATION >= 12
    global_store_b32 v0, v1, \address scope:SCOPE_SYS
    s_wait_storecnt 0
.elseif GENERATION == 11
    global_store_b32 v0, v1, \address
    s_waitcnt_vscnt null, 0
.elseif GENERATION == 10
    global_store_dword v0, v1, \address
    s_waitcnt_vscnt null, 0
.elseif GENERATION == 9
    global_store_dword v0, v1, \address
    s_waitcnt vmcnt(0)
.else
    v_mov_b32 v2, \low
    v_mov_b32 v3, \high
    flat_store_dword v[2:3], v1
    s_waitcnt vmcnt(0) lgkmcnt(0)
.endif
.endm

// Loads the table's address, for code that no first-level handler has given it.
.macro load_table pair, low, high, table
    s_getpc_b64 \pair
.Lfrom\@:
    s_add_u32 \low, \low, .Ltable_address - .Lfrom\@
    s_addc_u32 \high, \high, 0
.if GENERATION >= 11
    s_load_b64 \table, \pair, 0
.else
    s_load_dwordx2 \table, \pair, 0
.endif
    wait_for_scalars
.endm

// The hardware may not have cleared the debugger's id for the wave. A mark says who has.
.macro clear_wave_id mark
    s_bitcmp1_b32 \mark, 31
    s_cselect_b64 ttmp[4:5], ttmp[4:5], 0
.if IS_GFX94
    s_cselect_b32 ttmp2, 0, 1 << NO_IDS_BIT
    s_andn2_b32 ttmp6, ttmp6, ttmp2
.endif
    s_bitset1_b32 \mark, 31
.endm

.text
.p2align 8
.globl trap_handler
.protected trap_handler
.type trap_handler, @function
trap_handler:
    // ttmp3 becomes the exceptions. An arithmetic one counts only if the kernel enabled it.
.if GENERATION >= 12
    s_getreg_b32 ttmp2, hwreg(HW_REG_EXCP_FLAG_USER)
    s_getreg_b32 ttmp3, hwreg(HW_REG_EXCP_FLAG_PRIV)
    s_getreg_b32 CAUSE, hwreg(HW_REG_TRAP_CTRL, 0, 7)
    s_and_b32 CAUSE, CAUSE, ttmp2
.else
    s_getreg_b32 ttmp3, hwreg(HW_REG_TRAPSTS)
    s_getreg_b32 CAUSE, hwreg(HW_REG_MODE, 12, 7)
    s_and_b32 CAUSE, CAUSE, ttmp3
.endif
    s_cselect_b32 CAUSE, MATH, TRAP
    // ttmp2 is the trap id. A later cause outranks an earlier.
    s_bfe_u32 ttmp2, ttmp1, TRAP_ID_FIELD
    s_cmp_eq_u32 ttmp2, ABORT_ID
    s_cselect_b32 CAUSE, ABORT, CAUSE
    s_bitcmp1_b32 ttmp3, ILLEGAL_INST_BIT
    s_cselect_b32 CAUSE, ILLEGAL_INSTRUCTION, CAUSE
    s_bitcmp1_b32 ttmp3, MEM_VIOL_BIT
    s_cselect_b32 CAUSE, APERTURE, CAUSE
.if GENERATION >= 9
    s_bitcmp1_b32 ttmp3, XNACK_ERROR_BIT
    s_cselect_b32 CAUSE, MEMORY, CAUSE
.endif

.if GENERATION >= 12
    s_bitcmp1_b32 ttmp3, HOST_TRAP_BIT
.else
    s_bitcmp1_b32 ttmp1, HOST_TRAP_BIT
.endif
    s_cbranch_scc0 .Lown_trap
    // Without an exception, a profiler's host trap lets the wave go on.
    s_cmp_eq_u32 CAUSE, TRAP
    s_cbranch_scc1 .Lleave
    s_branch .Lreport

.Lown_trap:
    // The PC moves past an s_trap, and stays at any other instruction.
    s_cmp_eq_u32 ttmp2, 0
    s_cselect_b32 ttmp3, 0, 4
    s_add_u32 ttmp0, ttmp0, ttmp3
    s_addc_u32 ttmp1, ttmp1, 0
    // A debug trap stops the wave only for a debugger.
    s_cmp_eq_u32 CAUSE, TRAP
    s_cbranch_scc0 .Lreport
    s_cmp_eq_u32 ttmp2, DEBUG_TRAP_ID
    s_cbranch_scc0 .Lreport
.if GENERATION == 8
    s_branch .Lleave
.else
  .if IS_GFX94
    s_bitcmp1_b32 ttmp13, DEBUGGED_BIT
  .else
    s_bitcmp1_b32 ttmp11, DEBUGGED_BIT
  .endif
    s_cbranch_scc0 .Lleave
.endif

.Lreport:
.if GENERATION == 8
    // No message gives the doorbell. Before an abort the compiler puts the queue's address in
    // s[0:1], which leads to the doorbell's signal and so to its address.
    s_mov_b32 DOORBELL, UNKNOWN_QUEUE
    s_cmp_eq_u32 ttmp2, ABORT_ID
    s_cbranch_scc0 .Lreport_in_table
    s_waitcnt lgkmcnt(0)
    s_load_dwordx2 ttmp[2:3], s[0:1], 16 glc
    s_waitcnt lgkmcnt(0)
    s_load_dword DOORBELL, ttmp[2:3], 8 glc
    s_waitcnt lgkmcnt(0)
    s_bfe_u32 DOORBELL, DOORBELL, (DOORBELL_BITS << 16) | 2
.else
    // ttmp6 gets the trap's id, as far as four bits hold it, and whether the wave was halted.
    s_andn2_b32 ttmp6, ttmp6, 0x1f << SAVED_ID_SHIFT
    s_min_u32 ttmp2, ttmp2, 15
    s_bitcmp1_b32 STATUS, HALT_BIT
    s_cselect_b32 ttmp3, 1 << (WAS_HALTED_BIT - SAVED_ID_SHIFT), 0
    s_or_b32 ttmp2, ttmp2, ttmp3
    s_lshl_b32 ttmp2, ttmp2, SAVED_ID_SHIFT
    s_or_b32 ttmp6, ttmp6, ttmp2

    // CAUSE becomes the message of X5, with the id of the queue's doorbell.
    s_lshl_b32 CAUSE, CAUSE, DOORBELL_BITS
  .if GENERATION >= 11
    s_sendmsg_rtn_b32 ttmp2, sendmsg(MSG_RTN_GET_DOORBELL)
    wait_for_scalars
    s_and_b32 ttmp2, ttmp2, DOORBELL_MASK
    s_or_b32 CAUSE, CAUSE, ttmp2
  .else
    // The answer arrives in exec_lo, and clears its top bit.
    s_mov_b64 ttmp[2:3], exec
    s_mov_b32 exec_lo, 0x80000000
    s_sendmsg sendmsg(MSG_GET_DOORBELL)
.Lawait_doorbell:
    s_nop 7
    s_bitcmp1_b32 exec_lo, 31
    s_cbranch_scc1 .Lawait_doorbell
    s_and_b32 exec_lo, exec_lo, DOORBELL_MASK
    s_or_b32 CAUSE, CAUSE, exec_lo
    s_mov_b64 exec, ttmp[2:3]
  .endif
    s_or_b32 ttmp2, TABLE_LO, TABLE_HI
    s_cbranch_scc0 .Linterrupt
    s_and_b32 DOORBELL, CAUSE, DOORBELL_MASK
    s_lshr_b32 CAUSE, CAUSE, DOORBELL_BITS
.endif

.Lreport_in_table:
    s_lshl_b32 DOORBELL, DOORBELL, 4
    s_add_u32 TABLE_LO, TABLE_LO, DOORBELL
    s_addc_u32 TABLE_HI, TABLE_HI, 0
#define EVENT DOORBELL
.if GENERATION >= 12
    s_load_b32 EVENT, TABLE, 4 scope:SCOPE_SYS
    s_load_b64 ttmp[2:3], TABLE, 8 scope:SCOPE_SYS
.elseif GENERATION == 11
    s_load_b32 EVENT, TABLE, 4 glc
    s_load_b64 ttmp[2:3], TABLE, 8 glc
.else
    s_load_dword EVENT, TABLE, 4 glc
    s_load_dwordx2 ttmp[2:3], TABLE, 8 glc
.endif
    s_mov_b32 exec_lo, 1
    s_mov_b32 exec_hi, 0
    // This also lets the kernel's own loads land, so that none overwrites v0-v3 later.
.if GENERATION >= 12
    s_wait_idle
.else
    s_waitcnt vmcnt(0) lgkmcnt(0)
.endif
    store_word CAUSE, TABLE, TABLE_LO, TABLE_HI
    store_word EVENT, ttmp[2:3], ttmp2, ttmp3
    s_mov_b32 CAUSE, EVENT

.Linterrupt:
    s_mov_b32 ttmp2, m0
    s_mov_b32 m0, CAUSE
    // A message must not directly follow the write of m0.
    s_nop 0
    s_sendmsg sendmsg(MSG_INTERRUPT)
    wait_for_scalars
    s_mov_b32 m0, ttmp2
    s_bitset1_b32 STATUS, HALT_BIT

.if GENERATION >= 9
    s_bitset1_b32 ttmp6, STOPPED_BIT
  .if GENERATION >= 12
    clear_wave_id ttmp8
  .else
    // It means nothing to a compute wave, and tells the debugger that this code has run.
    s_bitset1_b32 STATUS, SKIP_EXPORT_BIT
  .endif
  .if IS_GFX94
    clear_wave_id ttmp11
  .endif
.endif

.if PARKS
#ifndef __GFX8__
    s_mov_b32 SAVED_PC, ttmp0
    s_lshl_b32 ttmp1, ttmp1, 16
    s_lshr_b32 ttmp1, ttmp1, 16 - SAVED_PC_SHIFT
    s_andn2_b32 ttmp11, ttmp11, 0xffff << SAVED_PC_SHIFT
    s_or_b32 ttmp11, ttmp11, ttmp1
#endif
    s_getpc_b64 ttmp[0:1]
.Lhere:
    s_add_u32 ttmp0, ttmp0, .Lparked - .Lhere
    s_addc_u32 ttmp1, ttmp1, 0
.endif

.Lleave:
    // On gfx12 this also drops a saved expert scheduling mode. The normal mode runs any code.
    s_and_b32 ttmp1, ttmp1, 0xffff
.if GENERATION == 9
    // The first-level handler moved the replay state from IB_STS[20:15] to bits 31:26.
  .if IS_GFX94
    s_lshr_b32 ttmp2, ttmp13, 26
  .else
    s_lshr_b32 ttmp2, ttmp11, 26
  .endif
    s_lshl_b32 ttmp2, ttmp2, 15
    s_setreg_b32 hwreg(HW_REG_IB_STS), ttmp2
.elseif GENERATION == 10 && MINOR < 3
    // It moved IB_STS[21:15] to ttmp11[30:24], and IB_STS[25] to ttmp11[31].
    s_bfe_u32 ttmp2, ttmp11, (7 << 16) | 24
    s_lshl_b32 ttmp2, ttmp2, 15
    s_lshr_b32 ttmp3, ttmp11, 31
    s_lshl_b32 ttmp3, ttmp3, 25
    s_or_b32 ttmp2, ttmp2, ttmp3
    s_setreg_b32 hwreg(HW_REG_IB_STS), ttmp2
.endif
    // EXECZ and VCCZ follow their registers, and cannot be set with the rest of the status.
    s_and_b64 exec, exec, exec
    s_and_b64 vcc, vcc, vcc
.if GENERATION >= 12
    // The lower bits hold the state of barriers, which other waves may have changed since.
    s_lshr_b32 STATUS, STATUS, SCC_BIT
    s_setreg_b32 hwreg(HW_REG_STATE_PRIV, SCC_BIT, HALT_BIT - SCC_BIT + 1), STATUS
.else
    s_setreg_b32 hwreg(HW_REG_STATUS), STATUS
.endif
    s_rfe_b64 ttmp[0:1]

.Lparked:
    s_trap ABORT_ID
    s_branch .Lparked
.size trap_handler, . - trap_handler

// The hardware drops the low eight bits of a handler's address.
.p2align 8
.globl direct_trap_handler
.protected direct_trap_handler
.type direct_trap_handler, @function
direct_trap_handler:
    // First, since almost anything else changes SCC.
.if GENERATION >= 12
    s_getreg_b32 STATUS, hwreg(HW_REG_STATE_PRIV)
.else
    s_getreg_b32 STATUS, hwreg(HW_REG_STATUS)
.endif
#ifndef __GFX8__
    // Only a first-level handler could say that a debugger is attached.
  .if IS_GFX94
    s_bitset0_b32 ttmp13, DEBUGGED_BIT
  .else
    s_bitset0_b32 ttmp11, DEBUGGED_BIT
  .endif
#endif
    // The replay state would apply to our own loads. It waits where .Lleave expects it.
.if GENERATION == 9
    s_getreg_b32 ttmp2, hwreg(HW_REG_IB_STS, 15, 6)
    s_lshl_b32 ttmp2, ttmp2, 26
  .if IS_GFX94
    s_andn2_b32 ttmp13, ttmp13, 0x3f << 26
    s_or_b32 ttmp13, ttmp13, ttmp2
  .else
    s_andn2_b32 ttmp11, ttmp11, 0x3f << 26
    s_or_b32 ttmp11, ttmp11, ttmp2
  .endif
.elseif GENERATION == 10 && MINOR < 3
    s_getreg_b32 ttmp2, hwreg(HW_REG_IB_STS, 15, 7)
    s_getreg_b32 ttmp3, hwreg(HW_REG_IB_STS, 25, 1)
    s_lshl_b32 ttmp3, ttmp3, 7
    s_or_b32 ttmp2, ttmp2, ttmp3
    s_lshl_b32 ttmp2, ttmp2, 24
    s_andn2_b32 ttmp11, ttmp11, 0xff << 24
    s_or_b32 ttmp11, ttmp11, ttmp2
.endif
.if GENERATION == 9 || (GENERATION == 10 && MINOR < 3)
    s_mov_b32 ttmp2, 0
    s_setreg_b32 hwreg(HW_REG_IB_STS), ttmp2
.endif
    load_table ttmp[2:3], ttmp2, ttmp3, TABLE
    s_branch trap_handler
.size direct_trap_handler, . - direct_trap_handler

.if GENERATION == 11
// Where s_trap does nothing and the kernel relays nothing, a compiled abort is sent here (X3). It
// reports as the handler does. This is no trap, so it uses the registers of the wave, which is lost.
.globl report_abort
.protected report_abort
.type report_abort, @function
report_abort:
    s_waitcnt vmcnt(0) lgkmcnt(0)
    load_table s[2:3], s2, s3, s[0:1]
    s_sendmsg_rtn_b32 s4, sendmsg(MSG_RTN_GET_DOORBELL)
    wait_for_scalars
    s_and_b32 s4, s4, DOORBELL_MASK
    s_lshl_b32 s4, s4, 4
    s_add_u32 s0, s0, s4
    s_addc_u32 s1, s1, 0
    s_load_b32 s4, s[0:1], 4 glc
    s_load_b64 s[2:3], s[0:1], 8 glc
    s_mov_b32 exec_lo, 1
    s_mov_b32 exec_hi, 0
    wait_for_scalars
    store_word ABORT, s[0:1]
    store_word s4, s[2:3]
    s_mov_b32 m0, s4
    s_nop 0
    s_sendmsg sendmsg(MSG_INTERRUPT)
.Lhalt:
    s_sethalt 5
    s_branch .Lhalt
.size report_abort, . - report_abort
.endif

// The runtime writes TABLE's value here.
.p2align 3
.globl trap_table_address
.protected trap_table_address
.type trap_table_address, @object
trap_table_address:
.Ltable_address:
    .quad 0
.size trap_table_address, 8

// Instruction prefetch reads ahead, and must find code.
.if GENERATION >= 10
.rept 96
    s_code_end
.endr
.elseif GENERATION == 9 && (MINOR >= 4 || .amdgcn.gfx_generation_stepping == 10)
.rept 256
    s_nop 0
.endr
.endif
