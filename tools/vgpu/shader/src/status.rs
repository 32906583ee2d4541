//! How a work-group's turn ended.

use std::fmt;

use crate::Access;

/// The result of [`Workgroup::run`](crate::Workgroup::run).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    /// Every wave has ended.
    Finished,
    /// The budget is spent. Run the group again.
    Yielded,
    /// Every wave that can run has executed `s_sleep`, so the group waits for something outside itself.
    /// Run it again, after other work or a short pause.
    Sleeping,
    /// A wave has read global memory and is about to write it back. Run the group again after the others, so that an
    /// update which should be atomic is lost.
    Holding,
    /// A wave is halted and no other can go on. The group never finishes.
    Halted(Halt),
    /// The bus refused an access.
    Faulted(Fault),
    /// The code did something that hardware gets wrong in silence, or used a valid instruction that is not
    /// implemented. The run must stop with this message.
    Objected(Objection),
}

/// A halted wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Halt {
    /// The address of the instruction that led to the halt.
    pub pc: u64,
    /// What happened there.
    pub cause: HaltCause,
}

/// What a debugger would find in a halted wave.
#[derive(Clone, Copy, Debug)]
pub struct HaltedRegisters {
    /// Where it would go on.
    pub next: u64,
    /// The status register's own bits.
    pub status: u32,
    /// The mask of active lanes.
    pub exec: u64,
    /// `m0`.
    pub m0: u32,
    /// `ttmp0` to `ttmp15`.
    pub ttmp: [u32; 16],
}

/// Why a wave halted. A trap handler, if installed, has run and sent its own report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HaltCause {
    /// `s_sethalt`, or a write to the status register, outside a trap handler.
    Requested,
    /// `s_trap` with this id.
    Trap(u8),
    /// An encoding that is illegal on this chip.
    IllegalInstruction,
    /// An address outside every aperture, or a misaligned atomic.
    MemoryViolation,
}

/// An access that the bus refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The address of the instruction.
    pub pc: u64,
    /// The first address that could not be translated.
    pub address: u64,
    /// What the instruction tried to do there.
    pub access: Access,
}

/// A reason to stop the run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Objection {
    /// The address of the instruction.
    pub pc: u64,
    /// The id of the broken rule of the hardware contract, if there is one.
    pub rule: Option<&'static str>,
    /// What happened, with the instruction, the wave and the work-group.
    pub message: String,
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(rule) = self.rule {
            write!(f, "{rule}: ")?;
        }
        write!(f, "{} (pc {:#x})", self.message, self.pc)
    }
}

impl std::error::Error for Objection {}
