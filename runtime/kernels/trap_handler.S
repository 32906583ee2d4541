// The second-level trap handler (X3-X6). It reports why a wave trapped, and halts the wave.
//
// On entry ttmp0-1 hold the PC and the trap id, ttmp12 the wave's status, and ttmp14-15 the address
// that the runtime installed with the handler. That address is 0 if the kernel reports errors (X2).
// Otherwise it is a table with a 16-byte entry for each doorbell: error bits, event id, mailbox.

.set GENERATION, .amdgcn.gfx_generation_number

.set HOST_TRAP_BIT, 24
.set ABORT_ID, 2
.set BREAKPOINT_ID, 3
.set STATUS_HALT_BIT, 13
.set DOORBELL_MASK, 0x3ff

// Bits of the error word (X2).
.set ABORT, 1 << 0
.set TRAP, 1 << 1
.set MATH, 1 << 2
.set ILLEGAL_INSTRUCTION, 1 << 3
.set MEMORY, 1 << 4
.set APERTURE, 1 << 5

// Bits of TRAPSTS.
.set MEM_VIOL_BIT, 8
.set ILLEGAL_INST_BIT, 11
.set XNACK_ERROR_BIT, 28

// Stores one word for the host. The wave never resumes, so its registers are free.
.macro store_word value, address
    v_mov_b32 v0, 0
    v_mov_b32 v1, \value
.if GENERATION >= 11
    global_store_b32 v0, v1, \address
.else
    global_store_dword v0, v1, \address
.endif
.if GENERATION >= 10
    s_waitcnt_vscnt null, 0
.else
    s_waitcnt vmcnt(0)
.endif
.endm

.text
.p2align 8
.globl trap_handler
.protected trap_handler
.type trap_handler, @function
trap_handler:
    // ttmp2 is the trap id, ttmp3 the exceptions, and ttmp4 the cause. A later cause outranks an earlier.
    s_bfe_u32 ttmp2, ttmp1, (8 << 16) | 16
    s_getreg_b32 ttmp3, hwreg(HW_REG_TRAPSTS)
    // An arithmetic exception counts only if the kernel enabled it.
    s_getreg_b32 ttmp4, hwreg(HW_REG_MODE, 12, 7)
    s_and_b32 ttmp4, ttmp4, ttmp3
    s_cselect_b32 ttmp4, MATH, TRAP
    s_cmp_eq_u32 ttmp2, ABORT_ID
    s_cselect_b32 ttmp4, ABORT, ttmp4
    s_bitcmp1_b32 ttmp3, ILLEGAL_INST_BIT
    s_cselect_b32 ttmp4, ILLEGAL_INSTRUCTION, ttmp4
    s_bitcmp1_b32 ttmp3, MEM_VIOL_BIT
    s_cselect_b32 ttmp4, APERTURE, ttmp4
    s_bitcmp1_b32 ttmp3, XNACK_ERROR_BIT
    s_cselect_b32 ttmp4, MEMORY, ttmp4

    // Without an exception, a profiler's host trap and a breakpoint both let the wave go on.
    s_cmp_eq_u32 ttmp4, TRAP
    s_cbranch_scc0 .Lreport
    s_bitcmp1_b32 ttmp1, HOST_TRAP_BIT
    s_cbranch_scc1 .Lleave
    s_cmp_eq_u32 ttmp2, BREAKPOINT_ID
    s_cbranch_scc0 .Lreport
    s_add_u32 ttmp0, ttmp0, 4
    s_addc_u32 ttmp1, ttmp1, 0
    s_branch .Lleave

.Lreport:
    // ttmp5 becomes the id of the queue's doorbell.
.if GENERATION >= 11
    s_sendmsg_rtn_b32 ttmp5, sendmsg(MSG_RTN_GET_DOORBELL)
    s_waitcnt lgkmcnt(0)
.else
    // The answer arrives in exec_lo, and clears its top bit.
    s_mov_b32 exec_lo, 0x80000000
    s_sendmsg sendmsg(MSG_GET_DOORBELL)
.Lawait_doorbell:
    s_nop 7
    s_bitcmp1_b32 exec_lo, 31
    s_cbranch_scc1 .Lawait_doorbell
    s_mov_b32 ttmp5, exec_lo
.endif
    s_and_b32 ttmp5, ttmp5, DOORBELL_MASK

    s_or_b32 ttmp2, ttmp14, ttmp15
    s_cbranch_scc1 .Lreport_in_table
    s_lshl_b32 ttmp4, ttmp4, 10
    s_or_b32 m0, ttmp4, ttmp5
    s_branch .Linterrupt

.Lreport_in_table:
    s_lshl_b32 ttmp5, ttmp5, 4
    s_add_u32 ttmp14, ttmp14, ttmp5
    s_addc_u32 ttmp15, ttmp15, 0
.if GENERATION >= 11
    s_load_b32 ttmp5, ttmp[14:15], 4 glc
    s_load_b64 ttmp[2:3], ttmp[14:15], 8 glc
.else
    s_load_dword ttmp5, ttmp[14:15], 4 glc
    s_load_dwordx2 ttmp[2:3], ttmp[14:15], 8 glc
.endif
    s_mov_b32 exec_lo, 1
    s_mov_b32 exec_hi, 0
    // This also lets the kernel's own loads land, so that none overwrites v0 or v1 later.
    s_waitcnt vmcnt(0) lgkmcnt(0)
    store_word ttmp4, ttmp[14:15]
    store_word ttmp5, ttmp[2:3]
    s_mov_b32 m0, ttmp5

.Linterrupt:
    // A message must not directly follow the write of m0.
    s_nop 0
    s_sendmsg sendmsg(MSG_INTERRUPT)
    s_waitcnt lgkmcnt(0)

    // A wave that is halted at s_endpgm cannot be saved, so it halts at a place of ours (X6).
    s_getpc_b64 ttmp[0:1]
.Lhere:
    s_add_u32 ttmp0, ttmp0, .Lparked - .Lhere
    s_addc_u32 ttmp1, ttmp1, 0
    s_bitset1_b32 ttmp12, STATUS_HALT_BIT

.Lleave:
    s_and_b32 ttmp1, ttmp1, 0xffff
.if GENERATION == 9
    // The first-level handler moved the replay state from IB_STS[20:15] to ttmp11[31:26].
    s_lshr_b32 ttmp2, ttmp11, 26
    s_lshl_b32 ttmp2, ttmp2, 15
    s_setreg_b32 hwreg(HW_REG_IB_STS), ttmp2
.endif
    // EXECZ and VCCZ follow their registers, and cannot be set with the rest of the status.
    s_and_b64 exec, exec, exec
    s_and_b64 vcc, vcc, vcc
    s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12
    s_rfe_b64 ttmp[0:1]

.Lparked:
    s_trap ABORT_ID
    s_branch .Lparked
.size trap_handler, . - trap_handler

// Instruction prefetch reads ahead, and must find code.
.if GENERATION >= 10
.rept 96
    s_code_end
.endr
.endif
