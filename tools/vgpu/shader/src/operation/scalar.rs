//! Scalar ALU and program control operations.

use super::vector::Relative;
use crate::bits::{field, ones};
use crate::instruction::Type::{self, B32, I64, U64};

/// Takes two zero-extended sources and the condition code. Excess bits of the result are dropped.
pub(crate) type Compute = fn(u64, u64, &mut bool) -> u64;

#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub sources: [Option<Type>; 2],
    pub result: Option<Type>,
    pub effect: Effect,
}

#[derive(Clone, Copy)]
pub(crate) enum Effect {
    Compute(Compute),
    /// The same, and the condition code says whether the result is other than zero.
    Test(Compute),
    /// Computes from the destination and the source.
    Update(Compute),
    /// Computes the execution mask from the source and itself. The destination gets the old one, or the new.
    Exec {
        combine: Compute,
        save_old: bool,
    },
    Control(Control),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Control {
    /// Affects only timing, tracing or graphics.
    Hint,
    Wait,
    End,
    Branch(Condition),
    Call,
    GetPc,
    SetPc,
    SwapPc,
    /// Signals the work-group's barrier, and waits for it.
    Barrier,
    SignalBarrier {
        /// The condition code says whether this wave was the first.
        reports_first: bool,
    },
    AwaitBarrier,
    Sleep,
    SetHalt,
    SetKill,
    /// Padding after the code, which raises an exception if it is reached.
    CodeEnd,
    Trap,
    ReturnFromTrap,
    Message {
        halt: bool,
    },
    MessageWithReply,
    InvalidateInstructions,
    GetRegister,
    SetRegister,
    SetRounding,
    SetDenormals,
    Move(Relative),
    Indexing(Indexing),
    SkipVector,
    /// The branch stack: `s_cbranch_g_fork`, or `s_cbranch_i_fork` with its relative target.
    Fork {
        relative: bool,
    },
    Join,
    SubvectorBegin,
    SubvectorEnd,
}

/// gfx9's indexing of vector registers by `m0`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Indexing {
    On,
    Off,
    SetIndex,
    SetOperands,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Condition {
    Always,
    /// A debugger's flags, which are never set.
    Never,
    Scc(bool),
    VccIsZero(bool),
    ExecIsZero(bool),
}

fn operation(sources: &[Type], result: Option<Type>, effect: Effect) -> Operation {
    Operation { sources: [sources.first().copied(), sources.get(1).copied()], result, effect }
}

/// The operation called `name`.
pub(crate) fn find(name: &str) -> Option<Operation> {
    let name = name.strip_prefix("s_")?;
    let sized = || match name.split_at_checked(name.len().checked_sub(2)?)? {
        (stem, "32") => sized::<32>(stem),
        (stem, "64") => sized::<64>(stem),
        _ => None,
    };
    arithmetic(name).or_else(|| compare(name)).or_else(sized).or_else(|| control(name))
}

/// Sets the condition code to bit 32 of `sum`, or to any above it.
fn carry(sum: u64, scc: &mut bool) -> u64 {
    *scc = sum >> 32 != 0;
    sum
}

fn overflow(sum: i64, scc: &mut bool) -> u64 {
    *scc = i32::try_from(sum).is_err();
    sum as u64
}

fn pick(first: bool, a: u64, b: u64, scc: &mut bool) -> u64 {
    *scc = first;
    if first { a } else { b }
}

fn signed<const BITS: u32>(value: u64) -> i64 {
    (value << (64 - BITS)) as i64 >> (64 - BITS)
}

fn arithmetic(name: &str) -> Option<Operation> {
    let unary = |effect| operation(&[B32], Some(B32), effect);
    let wide = |compute| operation(&[U64, U64], Some(U64), Effect::Compute(compute));
    let add: Compute = |a, b, scc| overflow(signed::<32>(a) + signed::<32>(b), scc);
    let multiply: Compute = |a, b, _| a * b;
    let compute: Compute = match name {
        "movk_i32" => return find("s_mov_b32"),
        "cmovk_i32" => return find("s_cmov_b32"),
        "addk_i32" => return Some(unary(Effect::Update(add))),
        "mulk_i32" => return Some(unary(Effect::Update(multiply))),
        "abs_i32" => return Some(unary(Effect::Test(|a, _, _| signed::<32>(a).unsigned_abs()))),
        "sext_i32_i8" => return Some(unary(Effect::Compute(|a, _, _| a as i8 as u64))),
        "sext_i32_i16" => return Some(unary(Effect::Compute(|a, _, _| a as i16 as u64))),
        "bitreplicate_b64_b32" => {
            let double = |a: u64, _, _: &mut bool| {
                (0..32).fold(0, |all, at| all | ((a >> at & 1) * 3) << (2 * at))
            };
            return Some(operation(&[B32], Some(U64), Effect::Compute(double)));
        }
        "add_u64" => return Some(wide(|a, b, _| a.wrapping_add(b))),
        "sub_u64" => return Some(wide(|a, b, _| a.wrapping_sub(b))),
        "mul_u64" => return Some(wide(|a, b, _| a.wrapping_mul(b))),
        "add_u32" => |a, b, scc| carry(a + b, scc),
        "sub_u32" => |a, b, scc| carry(a.wrapping_sub(b), scc),
        "addc_u32" => |a, b, scc| carry(a + b + u64::from(*scc), scc),
        "subb_u32" => |a, b, scc| carry(a.wrapping_sub(b + u64::from(*scc)), scc),
        "add_i32" => add,
        "sub_i32" => |a, b, scc| overflow(signed::<32>(a) - signed::<32>(b), scc),
        "lshl1_add_u32" => |a, b, scc| carry((a << 1) + b, scc),
        "lshl2_add_u32" => |a, b, scc| carry((a << 2) + b, scc),
        "lshl3_add_u32" => |a, b, scc| carry((a << 3) + b, scc),
        "lshl4_add_u32" => |a, b, scc| carry((a << 4) + b, scc),
        "min_u32" => |a, b, scc| pick(a < b, a, b, scc),
        "max_u32" => |a, b, scc| pick(a >= b, a, b, scc),
        "min_i32" => |a, b, scc| pick((a as i32) < b as i32, a, b, scc),
        "max_i32" => |a, b, scc| pick(a as i32 >= b as i32, a, b, scc),
        "mul_i32" => multiply,
        "mul_hi_u32" => |a, b, _| (a * b) >> 32,
        "mul_hi_i32" => |a, b, _| ((signed::<32>(a) * signed::<32>(b)) >> 32) as u64,
        "absdiff_i32" => |a, b, scc| {
            *scc = a != b;
            signed::<32>(a.wrapping_sub(b)).unsigned_abs()
        },
        "pack_ll_b32_b16" => |a, b, _| a & 0xffff | b << 16,
        "pack_lh_b32_b16" => |a, b, _| a & 0xffff | b & 0xffff_0000,
        "pack_hl_b32_b16" => |a, b, _| a >> 16 | b << 16,
        "pack_hh_b32_b16" => |a, b, _| a >> 16 | b & 0xffff_0000,
        _ => return None,
    };
    Some(operation(&[B32, B32], Some(B32), Effect::Compute(compute)))
}

/// A comparison's result is dropped, so it only sets the condition code.
fn compare(name: &str) -> Option<Operation> {
    let name = name.strip_prefix("cmp_").or_else(|| name.strip_prefix("cmpk_"))?;
    let test: Compute = match name {
        "eq_i32" | "eq_u32" | "eq_u64" => |a, b, _| (a == b).into(),
        "lg_i32" | "lg_u32" | "lg_u64" => |a, b, _| (a != b).into(),
        "gt_u32" => |a, b, _| (a > b).into(),
        "ge_u32" => |a, b, _| (a >= b).into(),
        "lt_u32" => |a, b, _| (a < b).into(),
        "le_u32" => |a, b, _| (a <= b).into(),
        "gt_i32" => |a, b, _| (a as i32 > b as i32).into(),
        "ge_i32" => |a, b, _| (a as i32 >= b as i32).into(),
        "lt_i32" => |a, b, _| ((a as i32) < b as i32).into(),
        "le_i32" => |a, b, _| (a as i32 <= b as i32).into(),
        _ => return None,
    };
    let ty = if name.ends_with("64") { U64 } else { B32 };
    Some(operation(&[ty, ty], None, Effect::Test(test)))
}

fn logic(name: &str) -> Option<Compute> {
    Some(match name {
        "and" => |a, b, _| a & b,
        "or" => |a, b, _| a | b,
        "xor" => |a, b, _| a ^ b,
        "nand" => |a, b, _| !(a & b),
        "nor" => |a, b, _| !(a | b),
        "xnor" => |a, b, _| !(a ^ b),
        "and_not0" => |a, b, _| !a & b,
        "and_not1" => |a, b, _| a & !b,
        "or_not0" => |a, b, _| !a | b,
        "or_not1" => |a, b, _| a | !b,
        _ => return None,
    })
}

/// The operations of both widths. `stem` is the name up to the width.
fn sized<const BITS: u32>(stem: &str) -> Option<Operation> {
    use Effect::{Compute, Test, Update};
    let (word, int) = if BITS == 64 { (U64, I64) } else { (B32, B32) };
    let to_word = |sources: &[Type], effect| operation(sources, Some(word), effect);
    let count = |source, effect| operation(&[source], Some(B32), effect);
    Some(match stem {
        "mov_b" => to_word(&[word], Compute(|a, _, _| a)),
        "cmov_b" => to_word(&[word], Update(|old, a, scc| if *scc { a } else { old })),
        "cselect_b" => to_word(&[word, word], Compute(|a, b, scc| if *scc { a } else { b })),
        "not_b" => to_word(&[word], Test(|a, _, _| !a)),
        "brev_b" => to_word(&[word], Compute(|a, _, _| a.reverse_bits() >> (64 - BITS))),
        "wqm_b" => to_word(&[word], Test(|a, _, _| occupied_quads(a) * 15)),
        "quadmask_b" => to_word(
            &[word],
            Test(|a, _, _| {
                (0..16).fold(0, |all, at| all | (occupied_quads(a) >> (4 * at) & 1) << at)
            }),
        ),
        "lshl_b" => to_word(&[word, B32], Test(|a, by, _| a << (by as u32 % BITS))),
        "lshr_b" => to_word(&[word, B32], Test(|a, by, _| a >> (by as u32 % BITS))),
        "ashr_i" => {
            to_word(&[int, B32], Test(|a, by, _| (signed::<BITS>(a) >> (by as u32 % BITS)) as u64))
        }
        "bfm_b" => to_word(
            &[B32, B32],
            Compute(|width, low, _| ones(width as u32 % BITS) << (low as u32 % BITS)),
        ),
        "bfe_u" => to_word(
            &[word, B32],
            Test(|a, b, _| a >> (b as u32 % BITS) & ones(field(b as u32, 16, 7))),
        ),
        "bfe_i" => to_word(
            &[int, B32],
            Test(|a, b, _| match 64 - field(b as u32, 16, 7).min(64) {
                64 => 0,
                excess => (signed::<BITS>(a) >> (b as u32 % BITS) << excess >> excess) as u64,
            }),
        ),
        "bitset0_b" => to_word(&[B32], Update(|old, at, _| old & !(1 << (at as u32 % BITS)))),
        "bitset1_b" => to_word(&[B32], Update(|old, at, _| old | 1 << (at as u32 % BITS))),
        "bitcmp0_b" => operation(&[word, B32], None, Test(|a, at, _| !a >> (at as u32 % BITS) & 1)),
        "bitcmp1_b" => operation(&[word, B32], None, Test(|a, at, _| a >> (at as u32 % BITS) & 1)),
        "bcnt0_i32_b" => count(word, Test(|a, _, _| (BITS - a.count_ones()).into())),
        "bcnt1_i32_b" => count(word, Test(|a, _, _| a.count_ones().into())),
        "ff0_i32_b" => count(word, Compute(|a, _, _| found::<BITS>(a.trailing_ones()))),
        "ctz_i32_b" => count(word, Compute(|a, _, _| found::<BITS>(a.trailing_zeros()))),
        "clz_i32_u" => {
            count(word, Compute(|a, _, _| found::<BITS>((a << (64 - BITS)).leading_zeros())))
        }
        "cls_i" | "cls_i32_i" => count(
            int,
            Compute(|a, _, _| {
                let a = signed::<BITS>(a);
                found::<BITS>(((a ^ a >> 63) << (64 - BITS)).leading_zeros())
            }),
        ),
        "movrels_b" => to_word(&[word], Effect::Control(Control::Move(Relative::Source))),
        "movreld_b" => to_word(&[word], Effect::Control(Control::Move(Relative::Destination))),
        "movrelsd_2_b" => to_word(&[word], Effect::Control(Control::Move(Relative::Separately))),
        "sendmsg_rtn_b" => to_word(&[], Effect::Control(Control::MessageWithReply)),
        _ => {
            let stem = stem.strip_suffix("_b")?;
            match stem.rsplit_once('_') {
                Some((stem, kind @ ("saveexec" | "wrexec"))) => to_word(
                    &[word],
                    Effect::Exec { combine: logic(stem)?, save_old: kind == "saveexec" },
                ),
                _ => to_word(&[word, word], Test(logic(stem)?)),
            }
        }
    })
}

/// A bit's position, or -1 if the search ran off the end.
fn found<const BITS: u32>(position: u32) -> u64 {
    if position < BITS { position.into() } else { u64::MAX }
}

/// The lowest bit of each group of four that has any set.
fn occupied_quads(mask: u64) -> u64 {
    (mask | mask >> 1 | mask >> 2 | mask >> 3) & 0x1111_1111_1111_1111
}

fn control(name: &str) -> Option<Operation> {
    let with = |sources: &[Type], result, control| {
        Some(operation(sources, result, Effect::Control(control)))
    };
    let control = match name {
        "getpc_b64" => return with(&[], Some(U64), Control::GetPc),
        "setpc_b64" => return with(&[U64], None, Control::SetPc),
        "swappc_b64" => return with(&[U64], Some(U64), Control::SwapPc),
        "call_b64" => return with(&[], Some(U64), Control::Call),
        "rfe_b64" => return with(&[U64], None, Control::ReturnFromTrap),
        "rfe_restore_b64" => return with(&[U64, B32], None, Control::ReturnFromTrap),
        "getreg_b32" => return with(&[], Some(B32), Control::GetRegister),
        "setreg_b32" | "setreg_imm32_b32" => return with(&[B32], None, Control::SetRegister),
        "set_gpr_idx_on" => return with(&[B32], None, Control::Indexing(Indexing::On)),
        "set_gpr_idx_idx" => return with(&[B32], None, Control::Indexing(Indexing::SetIndex)),
        "setvskip" => return with(&[B32, B32], None, Control::SkipVector),
        "cbranch_g_fork" => return with(&[U64, U64], None, Control::Fork { relative: false }),
        "cbranch_i_fork" => return with(&[U64], None, Control::Fork { relative: true }),
        "cbranch_join" => return with(&[B32], None, Control::Join),
        "subvector_loop_begin" => return with(&[], Some(B32), Control::SubvectorBegin),
        "subvector_loop_end" => return with(&[], Some(B32), Control::SubvectorEnd),
        "waitcnt_vscnt" | "waitcnt_vmcnt" | "waitcnt_expcnt" | "waitcnt_lgkmcnt" => {
            return with(&[B32], None, Control::Wait);
        }
        "barrier_signal" | "barrier_signal_isfirst" => {
            return with(
                &[B32],
                None,
                Control::SignalBarrier { reports_first: name.ends_with("first") },
            );
        }
        "sleep_var" => return with(&[B32], None, Control::Sleep),
        "barrier_wait" => Control::AwaitBarrier,
        "waitcnt" | "wait_idle" => Control::Wait,
        _ if name.starts_with("wait_") && name.ends_with("cnt") => Control::Wait,
        "nop"
        | "version"
        | "clause"
        | "singleuse_vdst"
        | "delay_alu"
        | "waitcnt_depctr"
        | "inst_prefetch"
        | "set_inst_prefetch_distance"
        | "setprio"
        | "wakeup"
        | "incperflevel"
        | "decperflevel"
        | "ttracedata"
        | "ttracedata_imm"
        | "wait_event" => Control::Hint,
        "endpgm" | "endpgm_saved" | "endpgm_ordered_ps_done" => Control::End,
        "branch" => Control::Branch(Condition::Always),
        "cbranch_scc0" => Control::Branch(Condition::Scc(false)),
        "cbranch_scc1" => Control::Branch(Condition::Scc(true)),
        "cbranch_vccz" => Control::Branch(Condition::VccIsZero(true)),
        "cbranch_vccnz" => Control::Branch(Condition::VccIsZero(false)),
        "cbranch_execz" => Control::Branch(Condition::ExecIsZero(true)),
        "cbranch_execnz" => Control::Branch(Condition::ExecIsZero(false)),
        "cbranch_cdbgsys"
        | "cbranch_cdbguser"
        | "cbranch_cdbgsys_or_user"
        | "cbranch_cdbgsys_and_user" => Control::Branch(Condition::Never),
        "barrier" => Control::Barrier,
        "sleep" => Control::Sleep,
        "sethalt" => Control::SetHalt,
        "setkill" => Control::SetKill,
        "code_end" => Control::CodeEnd,
        "trap" => Control::Trap,
        "sendmsg" => Control::Message { halt: false },
        "sendmsghalt" => Control::Message { halt: true },
        "icache_inv" => Control::InvalidateInstructions,
        "round_mode" => Control::SetRounding,
        "denorm_mode" => Control::SetDenormals,
        "set_gpr_idx_off" => Control::Indexing(Indexing::Off),
        "set_gpr_idx_mode" => Control::Indexing(Indexing::SetOperands),
        _ => return None,
    };
    with(&[], None, control)
}
