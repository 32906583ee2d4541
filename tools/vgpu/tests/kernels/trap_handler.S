// A trap handler that does as it is told, right or wrong. Its memory holds a `TrapOrders`, which is
// in the tests' harness, and after that the ttmp0 and ttmp1 that it was last entered with.

.set GENERATION, .amdgcn.gfx_generation_number

.macro await_scalars
.if GENERATION >= 12
    s_wait_kmcnt 0
.else
    s_waitcnt lgkmcnt(0)
.endif
.endm

.text
.p2align 8
.globl trap_handler
.protected trap_handler
.type trap_handler, @function
trap_handler:
    // ttmp4 is the step, ttmp5 the report, ttmp6 the status bits to set, and ttmp7 whether to restore.
.if GENERATION >= 12
    s_load_b128 ttmp[4:7], ttmp[14:15], 0 scope:SCOPE_SYS
.else
    s_load_dwordx4 ttmp[4:7], ttmp[14:15], 0 glc
.endif
    v_mov_b32 v30, 0
    v_mov_b32 v31, ttmp0
    global_store_dword v30, v31, ttmp[14:15] offset:16
    v_mov_b32 v31, ttmp1
    global_store_dword v30, v31, ttmp[14:15] offset:20
    await_scalars
    s_cmp_eq_u32 ttmp5, 0
    s_cbranch_scc1 .Lleave

.if GENERATION >= 11
    s_sendmsg_rtn_b32 ttmp2, sendmsg(MSG_RTN_GET_DOORBELL)
    await_scalars
.else
    s_mov_b32 exec_lo, 0x80000000
    s_sendmsg sendmsg(MSG_GET_DOORBELL)
.Lawait_doorbell:
    s_nop 7
    s_bitcmp1_b32 exec_lo, 31
    s_cbranch_scc1 .Lawait_doorbell
    s_mov_b32 ttmp2, exec_lo
.endif
    s_and_b32 ttmp2, ttmp2, 0x3ff
    s_xor_b32 m0, ttmp5, ttmp2
    s_nop 0
    s_sendmsg sendmsg(MSG_INTERRUPT)

.Lleave:
    s_add_u32 ttmp0, ttmp0, ttmp4
    s_addc_u32 ttmp1, ttmp1, 0
    s_and_b32 ttmp1, ttmp1, 0xffff
.if GENERATION >= 12
    // The halt bit is one higher.
    s_lshl_b32 ttmp6, ttmp6, 1
.endif
    s_or_b32 ttmp12, ttmp12, ttmp6
    s_cmp_eq_u32 ttmp7, 0
    s_cbranch_scc1 .Lreturn
.if GENERATION >= 12
    s_setreg_b32 hwreg(HW_REG_STATE_PRIV), ttmp12
.else
    s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12
.endif
.Lreturn:
    s_rfe_b64 ttmp[0:1]
.size trap_handler, . - trap_handler
