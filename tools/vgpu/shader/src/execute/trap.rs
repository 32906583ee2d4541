//! Traps, exceptions and halts.
//!
//! The kernel's first-level handler is modelled here. The second-level one that a process installs really runs.

use super::{Executor, Flow, Step, Stop, stop};
use crate::bits::{ones, signed_field};
use crate::instruction::sgpr::TTMP;
use crate::target::Family;
use crate::wave::{Activity, status};
use crate::{Halt, HaltCause};

/// It is neither 0 nor mapped.
const UNSET_ADDRESS: u64 = 0x1db0;

impl Executor<'_> {
    /// The program counter is that of the instruction that trapped.
    pub(super) fn enter_trap(&mut self, cause: HaltCause) {
        let pc = self.wave.pc;
        let halt = Halt { pc, cause };
        let family = self.launch.family();
        // Bits of the trap status register, or of gfx12's privileged exception flags.
        let (illegal, violation) =
            if family >= Family::Gfx12 { (1 << 6, 1 << 4) } else { (1 << 11, 1 << 8) };
        let (id, exception) = match cause {
            HaltCause::Trap(id) => (id, 0),
            HaltCause::IllegalInstruction => (0, illegal),
            HaltCause::MemoryViolation => (0, violation),
            HaltCause::Requested => (0, 0),
        };
        self.wave.trap_status |= exception;
        if let Some(watch) = &mut self.watch {
            watch.waves[self.wave.index as usize].hazards.enter_trap();
        }
        match self.launch.dispatch.trap_handler {
            // X4.
            Some(handler) if handler.address != 0 && !self.is_privileged() => {
                self.wave.status |= status::PRIVILEGED;
                self.wave.trap = Some(halt);
                let (id_low, state) = match family {
                    Family::Gfx12 => (60, self.privileged_state()),
                    _ => (48, self.status_register()),
                };
                let [at_state, at_address, at_memory] =
                    if family == Family::Gfx8 { [4, 8, 10] } else { [12, 2, 14] };
                self.wave.set_pair(TTMP, pc & ones(48) | u64::from(id) << id_low);
                if handler.is_direct {
                    // X7: what a first-level handler would have set holds anything.
                    let flags = if self.launch.design().packet_index_in_ttmp11 { 13 } else { 11 };
                    self.wave.sgprs[usize::from(TTMP + flags)] |= 1 << 23;
                    self.wave.set_sgpr(TTMP + at_state, u32::MAX);
                    self.wave.set_pair(TTMP + at_memory, UNSET_ADDRESS);
                    self.jump(handler.address & !0xff);
                    return;
                }
                self.wave.set_sgpr(TTMP + at_state, state);
                self.wave.set_pair(TTMP + at_address, handler.address);
                self.wave.set_pair(TTMP + at_memory, handler.memory);
                if handler.is_debugged && family != Family::Gfx8 {
                    let flags = if self.launch.design().packet_index_in_ttmp11 { 13 } else { 11 };
                    self.wave.sgprs[usize::from(TTMP + flags)] |= 1 << 23;
                }
                // The first-level handler's last test was whether there is a second. gfx8's undoes that.
                self.wave.scc |= family != Family::Gfx8;
                self.jump(handler.address);
            }
            // X3: without a handler to enter, a trap is skipped and an exception halts the wave.
            _ if exception == 0 => self.wave.pc = pc.wrapping_add(4),
            _ => self.wave.activity = Activity::Halted(halt),
        }
    }

    pub(super) fn return_from_trap(&mut self, target: u64) -> Step<Flow> {
        if !self.is_privileged() {
            return stop(Stop::Trap(HaltCause::IllegalInstruction));
        }
        self.wave.status &= !status::PRIVILEGED;
        self.halt_if_asked();
        self.wave.trap = None;
        let high = signed_field((target >> 32) as u32, 0, 16);
        Ok(self.jump((high as u64) << 32 | target & ones(32)))
    }

    pub(super) fn is_privileged(&self) -> bool {
        self.wave.status & status::PRIVILEGED != 0
    }

    /// An ordinary halt waits until the trap handler has returned.
    pub(super) fn halt_if_asked(&mut self) -> Flow {
        let effective = status::FATAL_HALT | if self.is_privileged() { 0 } else { status::HALT };
        if self.wave.status & effective == 0 {
            return Flow::Next;
        }
        let requested = Halt { pc: self.wave.pc.wrapping_sub(4), cause: HaltCause::Requested };
        self.suspend(Activity::Halted(self.wave.trap.unwrap_or(requested)))
    }
}
