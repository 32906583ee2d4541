//! Branches, barriers, messages and the other instructions that steer a wave.

use std::sync::atomic::{Ordering, fence};

use super::{Executor, Flow, Step, Stop, object, stop};
use crate::bits::{bit, field, ones};
use crate::instruction::{Operand, Scalar, sgpr};
use crate::mode::Mode;
use crate::operation::memory::WaveSync;
use crate::operation::scalar::{Condition, Control, Effect, Indexing};
use crate::operation::vector::Relative;
use crate::target::Family;
use crate::wave::{Activity, status};
use crate::{CacheOperation, Clock, HaltCause};

/// Where the mode register keeps the depth of the branch stack.
const BRANCH_STACK: u32 = 29;

/// The others belong to trap handlers and graphics.
fn check_barrier(id: i16) -> Step {
    const WORK_GROUP: i16 = -1;
    if id == WORK_GROUP {
        return Ok(());
    }
    object(format!("uses barrier {id}, which the software GPU does not implement"))
}

impl Executor<'_> {
    #[inline(always)]
    pub(super) fn branch(&mut self, scalar: &Scalar) -> Flow {
        match scalar.operation.effect {
            Effect::Control(Control::Branch(condition)) if self.holds(condition) => {
                self.jump(self.branch_target(scalar))
            }
            _ => Flow::Next,
        }
    }

    #[inline(never)]
    pub(super) fn control(&mut self, control: Control, scalar: &Scalar) -> Step<Flow> {
        let [a, b] = self.wave.scalar_sources(scalar, self.launch);
        let immediate = u32::from(scalar.immediate);
        match control {
            Control::Hint => {}
            Control::Wait => self.order_stores(),
            Control::Branch(_) => return Ok(self.branch(scalar)),
            Control::End => return Ok(self.end()),
            Control::Barrier => {
                self.barrier.signal(self.wave.index);
                return Ok(self.suspend(Activity::AtBarrier));
            }
            Control::SignalBarrier { reports_first } => {
                check_barrier(a as i16)?;
                let is_first = self.barrier.signal(self.wave.index);
                self.wave.scc = if reports_first { is_first } else { self.wave.scc };
            }
            Control::AwaitBarrier => {
                check_barrier(immediate as i16)?;
                // A work-group of one wave has no barrier.
                if self.launch.waves_per_group() > 1 {
                    return Ok(self.suspend(Activity::AtBarrier));
                }
            }
            Control::Sleep => return Ok(Flow::Sleep),
            Control::GetPc => self.wave.set_pair(scalar.destination, self.wave.pc),
            Control::SetPc => return Ok(self.jump(a)),
            Control::SwapPc | Control::Call => {
                self.wave.set_pair(scalar.destination, self.wave.pc);
                return Ok(self.jump(if control == Control::Call {
                    self.branch_target(scalar)
                } else {
                    a
                }));
            }
            Control::SetKill if bit(immediate, 0) => return Ok(self.end()),
            Control::SetKill => {}
            Control::SetHalt => {
                let flag = if bit(immediate, 2) { status::FATAL_HALT } else { status::HALT };
                self.wave.status =
                    self.wave.status & !flag | if bit(immediate, 0) { flag } else { 0 };
                return Ok(self.halt_if_asked());
            }
            Control::Trap if !self.bus.enables_traps() => {}
            Control::Trap => return stop(Stop::Trap(HaltCause::Trap(immediate as u8))),
            Control::CodeEnd => return stop(Stop::Trap(HaltCause::IllegalInstruction)),
            Control::ReturnFromTrap => return self.return_from_trap(a),
            Control::Message { halt } => {
                self.message(immediate)?;
                self.wave.status |= if halt { status::HALT } else { 0 };
                return Ok(self.halt_if_asked());
            }
            Control::MessageWithReply => {
                let reply = self.reply(immediate)?;
                self.wave.set_scalar(scalar.destination, scalar.operation.result, reply);
            }
            Control::InvalidateInstructions => {
                self.cache(CacheOperation::InvalidateInstructions);
                return Ok(Flow::ForgetCode);
            }
            Control::GetRegister => {
                let value = self.get_register(immediate)?;
                self.wave.set_sgpr(scalar.destination, value);
            }
            Control::SetRegister => {
                self.set_register(immediate, a as u32)?;
                return Ok(self.halt_if_asked());
            }
            Control::SetRounding => self.wave.mode.set_field(0, 4, immediate),
            Control::SetDenormals => self.wave.mode.set_field(4, 4, immediate),
            Control::SkipVector => {
                self.wave.mode.set_field(Mode::SKIP_VECTOR.ilog2(), 1, (a >> (b & 31)) as u32)
            }
            Control::Move(relative) => self.move_relative(relative, scalar, a)?,
            Control::Indexing(indexing) => self.set_indexing(indexing, a as u32, immediate),
            Control::Fork { relative } => {
                return Ok(self.fork(a, if relative { self.branch_target(scalar) } else { b }));
            }
            Control::Join => return Ok(self.join(a as u32)),
            Control::SubvectorBegin | Control::SubvectorEnd => {
                return Ok(self.subvector_loop(control, scalar));
            }
        }
        Ok(Flow::Next)
    }

    /// A wait for stores orders them before later loads, which even an x86 host needs a fence for.
    #[inline]
    pub(super) fn order_stores(&mut self) {
        if std::mem::take(&mut self.wave.has_unordered_stores) {
            fence(Ordering::SeqCst);
        }
    }

    #[inline]
    fn holds(&self, condition: Condition) -> bool {
        match condition {
            Condition::Always => true,
            Condition::Never => false,
            Condition::Scc(set) => self.wave.scc == set,
            Condition::VccIsZero(zero) => (self.wave.mask(sgpr::VCC) == 0) == zero,
            Condition::ExecIsZero(zero) => (self.wave.exec() == 0) == zero,
        }
    }

    #[inline]
    fn branch_target(&self, scalar: &Scalar) -> u64 {
        self.wave.pc.wrapping_add_signed(i64::from(scalar.immediate as i16) * 4)
    }

    #[inline]
    pub(super) fn jump(&mut self, target: u64) -> Flow {
        self.wave.pc = target & !3;
        Flow::Leave
    }

    pub(super) fn suspend(&mut self, activity: Activity) -> Flow {
        self.wave.activity = activity;
        Flow::Leave
    }

    fn end(&mut self) -> Flow {
        self.barrier.leave(self.wave.index);
        self.suspend(Activity::Ended)
    }

    /// A wave that must wait sleeps, and then executes the instruction again.
    #[inline(never)]
    pub(super) fn wave_sync(
        &mut self,
        action: WaveSync,
        value: Option<u8>,
        offset: u16,
    ) -> Step<Flow> {
        self.order_stores();
        let wave = &mut *self.wave;
        let Some(unit) = self.bus.global_wave_sync() else {
            let what = "needs global wave sync, which the queue has not been given".into();
            return stop(Stop::Objection { rule: Some("Q15"), what });
        };
        let value = value.map_or(0, |register| wave.lane(register, wave.first_active_lane()));
        let id = field(wave.sgpr(sgpr::M0), 16, 6) + u32::from(offset);
        wave.sync_round = unit.apply(action, id, value, wave.sync_round);
        if wave.sync_round.is_none() {
            return Ok(Flow::Next);
        }
        wave.pc = wave.pc.wrapping_sub(8);
        Ok(Flow::Sleep)
    }

    fn message(&mut self, immediate: u32) -> Step {
        let family = self.launch.family();
        match (field(immediate, 0, if family >= Family::Gfx11 { 8 } else { 4 }), family) {
            (1, _) => {
                self.order_stores();
                self.bus.interrupt(self.wave.sgpr(sgpr::M0), self.is_privileged());
                self.translations.clear();
            }
            (10, Family::Gfx9 | Family::Gfx10) => {
                self.wave.set_sgpr(sgpr::EXEC, self.bus.doorbell_id())
            }
            // MSG_DEALLOC_VGPRS.
            (3, Family::Gfx11 | Family::Gfx12) => self.wave.vgpr_count = 0,
            (id, _) => {
                return object(format!(
                    "sends message {id}, which the software GPU does not implement"
                ));
            }
        }
        Ok(())
    }

    fn reply(&mut self, id: u32) -> Step<u64> {
        match id {
            128 => Ok(self.bus.doorbell_id().into()),
            131 => Ok(self.bus.clock(Clock::RealTime)),
            _ => object(format!("sends message {id}, which the software GPU does not implement")),
        }
    }

    fn move_relative(&mut self, relative: Relative, scalar: &Scalar, value: u64) -> Step {
        let ty = scalar.operation.result;
        let dwords = ty.map_or(1, |ty| u32::from(ty.dwords()));
        let (from, to) = relative.offsets(self.wave.sgpr(sgpr::M0));
        let offset = |number: u8, by: u32| match u32::from(number)
            .saturating_add(by)
            .saturating_add(dwords)
        {
            _ if by == 0 => Ok(number),
            end if end <= self.wave.sgpr_count.min(sgpr::VCC).into() => Ok((end - dwords) as u8),
            end => self.beyond_sgprs(end - 1),
        };
        let value = match scalar.sources[0] {
            Operand::Sgpr(number) => self.wave.pair(offset(number, from)?),
            _ => value,
        };
        let destination = offset(scalar.destination, to)?;
        self.wave.set_scalar(destination, ty, value);
        Ok(())
    }

    /// `m0` holds the index in its lowest byte, and the operands that it applies to in bits 12 to 15.
    fn set_indexing(&mut self, indexing: Indexing, index: u32, operands: u32) {
        let changed = match indexing {
            Indexing::On => 0xf0ff,
            Indexing::Off => 0,
            Indexing::SetIndex => 0xff,
            Indexing::SetOperands => 0xf000,
        };
        let m0 = self.wave.sgpr(sgpr::M0) & !changed | (index & 0xff | operands << 12) & changed;
        self.wave.set_sgpr(sgpr::M0, m0);
        if matches!(indexing, Indexing::On | Indexing::Off) {
            self.wave.mode.set_field(
                Mode::GPR_INDEXING.ilog2(),
                1,
                (indexing == Indexing::On).into(),
            );
        }
    }

    /// Takes the way with fewer lanes first, and leaves the other on the stack in the first scalar registers.
    fn fork(&mut self, condition: u64, target: u64) -> Flow {
        let exec = self.wave.exec();
        let (taken, passed) = ((exec & condition, target), (exec & !condition, self.wave.pc));
        if taken.0 == exec || passed.0 == exec {
            return self.jump(if taken.0 == exec { target } else { self.wave.pc });
        }
        let (now, later) = if passed.0.count_ones() < taken.0.count_ones() {
            (passed, taken)
        } else {
            (taken, passed)
        };
        let depth = self.wave.mode.0 >> BRANCH_STACK;
        self.wave.set_pair(depth as u8 * 4, later.0);
        self.wave.set_pair(depth as u8 * 4 + 2, later.1);
        self.wave.mode.set_field(BRANCH_STACK, 3, depth + 1);
        self.wave.set_pair(sgpr::EXEC, now.0);
        self.jump(now.1)
    }

    fn join(&mut self, depth_at_fork: u32) -> Flow {
        let depth = self.wave.mode.0 >> BRANCH_STACK;
        if depth == depth_at_fork {
            return Flow::Next;
        }
        let top = depth.wrapping_sub(1) & 7;
        self.wave.mode.set_field(BRANCH_STACK, 3, top);
        self.wave.set_pair(sgpr::EXEC, self.wave.pair(top as u8 * 4));
        self.jump(self.wave.pair(top as u8 * 4 + 2))
    }

    /// Runs a loop's body for the low 32 lanes and then for the high ones. The register holds the other half's mask.
    fn subvector_loop(&mut self, control: Control, scalar: &Scalar) -> Flow {
        let exec = self.wave.pair(sgpr::EXEC);
        let (low, high) = (exec & ones(32), exec >> 32);
        let saved = u64::from(self.wave.sgpr(scalar.destination));
        let (exec, saved, jumps) = match control {
            Control::SubvectorBegin if exec == 0 => (exec, saved, true),
            Control::SubvectorBegin if low == 0 => (exec, 0, false),
            Control::SubvectorBegin => (low, high, false),
            _ if high != 0 => (high << 32 | saved, saved, false),
            _ if saved == 0 => (exec, saved, false),
            _ => (saved << 32, low, true),
        };
        self.wave.set_pair(sgpr::EXEC, exec);
        self.wave.set_sgpr(scalar.destination, saved as u32);
        if jumps { self.jump(self.branch_target(scalar)) } else { Flow::Next }
    }
}
