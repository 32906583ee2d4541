//! The registers of one wave.

use std::ops::Range;

use crate::Halt;
use crate::bits::join;
use crate::instruction::{Instruction, sgpr};
use crate::mode::Mode;
use crate::order::Holds;
use crate::row::{LANES, Row, Rows};

/// What fresh registers and LDS hold. As either half of an address it faults.
pub(crate) const GARBAGE: u32 = 0xdead_beef;

/// Bits of the status register.
pub(crate) mod status {
    pub(crate) const PRIVILEGED: u32 = 1 << 5;
    pub(crate) const HALT: u32 = 1 << 13;
    pub(crate) const FATAL_HALT: u32 = 1 << 23;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    Running,
    AtBarrier,
    Halted(Halt),
    Ended,
}

/// What the steps of a run take for granted about their wave.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Setting {
    pub mode: u32,
    pub vgprs: u16,
    pub rows_per_half: u16,
    pub sgprs: u8,
    pub halves: u8,
    pub checking: Checking,
    pub is_in_step: bool,
}

/// How the checker looks at a wave's next run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Checking {
    Off,
    /// At neighbouring arithmetic all at once.
    Stretches,
    /// At each instruction, since the first look has left a doubt.
    Instructions,
}

impl Setting {
    pub(crate) fn has_registers_of(self, instruction: &Instruction) -> bool {
        instruction.vgprs <= self.vgprs && instruction.sgprs <= self.sgprs
    }

    pub(crate) fn register_rows(self) -> usize {
        usize::from(self.rows_per_half) * usize::from(self.halves)
    }

    /// With the spare ones: a [`Rows`] for a result, and for four sources of each half.
    pub(crate) fn rows(self) -> usize {
        self.register_rows() + 4 * (1 + 4 * usize::from(self.halves))
    }
}

pub(crate) struct Wave {
    pub activity: Activity,
    pub pc: u64,
    /// Has room for any `u8`, so that no index needs a check.
    pub sgprs: [u32; 256],
    pub scc: bool,
    pub mode: Mode,
    pub unit: crate::ComputeUnit,
    /// The status register's bits that are not derived from other state.
    pub status: u32,
    /// On gfx12, the privileged exception flags.
    pub trap_status: u32,
    /// gfx12's user exception flags, trap control and scheduling mode, which steer nothing here.
    pub inert_registers: [u32; 3],
    /// Why the trap handler is running.
    pub trap: Option<Halt>,
    /// From gfx10 on.
    pub flat_scratch: u64,
    /// All the registers of one half, then those of the other. Each half is padded to a whole [`Rows`].
    /// Spare rows follow, in which steps build operands.
    pub vgprs: Vec<Row>,
    pub rows_per_half: usize,
    pub vgpr_count: u16,
    /// Accumulation registers have the rows after the vector registers.
    pub accumulator_count: u16,
    pub sgpr_count: u8,
    /// Whether kernel arguments must be preloaded before its first instruction.
    pub awaits_arguments: bool,
    /// One for a wave of 32 lanes, two for a wave of 64.
    pub halves: usize,
    /// The wave's number in its work-group.
    pub index: u32,
    /// How far into the queue's scratch its slot starts.
    pub scratch_offset: u64,
    /// The addresses of the scratch that it may use.
    pub scratch: Range<u64>,
    /// Whether it has stored to global memory since it last waited.
    pub has_unordered_stores: bool,
    pub checking: Checking,
    /// Whether the next wave has a turn after each access to memory.
    pub is_in_step: bool,
    /// The round of global wave sync in which it waits.
    pub sync_round: Option<u64>,
    pub holds: Holds,
}

impl Default for Wave {
    fn default() -> Self {
        Self {
            unit: Default::default(),
            activity: Activity::Ended,
            pc: 0,
            sgprs: [GARBAGE; 256],
            scc: false,
            mode: Mode::default(),
            status: 0,
            trap_status: 0,
            inert_registers: [0; 3],
            trap: None,
            flat_scratch: join(GARBAGE, GARBAGE),
            vgprs: Vec::new(),
            rows_per_half: 0,
            vgpr_count: 0,
            accumulator_count: 0,
            sgpr_count: 0,
            awaits_arguments: false,
            halves: 1,
            index: 0,
            scratch_offset: 0,
            scratch: 0..0,
            has_unordered_stores: false,
            checking: Checking::Off,
            is_in_step: false,
            sync_round: None,
            holds: Holds::default(),
        }
    }
}

impl Wave {
    #[inline(always)]
    pub(crate) fn setting(&self) -> Setting {
        Setting {
            mode: self.mode.0,
            vgprs: self.vgpr_count,
            rows_per_half: self.rows_per_half as u16,
            sgprs: self.sgpr_count,
            halves: self.halves as u8,
            checking: self.checking,
            is_in_step: self.is_in_step,
        }
    }

    #[inline(always)]
    pub(crate) fn lanes(&self) -> usize {
        self.halves * LANES
    }

    #[inline(always)]
    pub(crate) fn sgpr(&self, number: u8) -> u32 {
        self.sgprs[usize::from(number)]
    }

    #[inline(always)]
    pub(crate) fn set_sgpr(&mut self, number: u8, value: u32) {
        self.sgprs[usize::from(number)] = value;
    }

    #[inline(always)]
    pub(crate) fn pair(&self, first: u8) -> u64 {
        join(self.sgpr(first), self.sgpr(first.wrapping_add(1)))
    }

    #[inline(always)]
    pub(crate) fn set_pair(&mut self, first: u8, value: u64) {
        self.set_sgpr(first, value as u32);
        self.set_sgpr(first.wrapping_add(1), (value >> 32) as u32);
    }

    /// A lane mask, which takes one register or two.
    #[inline(always)]
    pub(crate) fn mask(&self, first: u8) -> u64 {
        if self.halves == 2 { self.pair(first) } else { self.sgpr(first).into() }
    }

    #[inline(always)]
    pub(crate) fn set_mask(&mut self, first: u8, mask: u64) {
        if self.halves == 2 {
            self.set_pair(first, mask)
        } else {
            self.set_sgpr(first, mask as u32)
        }
    }

    #[inline(always)]
    pub(crate) fn exec(&self) -> u64 {
        self.mask(sgpr::EXEC)
    }

    /// Lane 0 if none is active.
    pub(crate) fn first_active_lane(&self) -> usize {
        self.exec().trailing_zeros() as usize % 64
    }

    #[inline(always)]
    pub(crate) fn row(&self, register: impl Into<usize>, half: usize) -> &Row {
        &self.vgprs[half * self.rows_per_half + register.into()]
    }

    #[inline(always)]
    pub(crate) fn row_mut(&mut self, register: impl Into<usize>, half: usize) -> &mut Row {
        &mut self.vgprs[half * self.rows_per_half + register.into()]
    }

    /// The rows of the widest operand that could start at `register`.
    #[inline(always)]
    pub(crate) fn rows(&self, register: impl Into<usize>, half: usize) -> &Rows {
        let first = half * self.rows_per_half + register.into();
        self.vgprs[first..first + 4].as_array().expect("four rows")
    }

    #[inline(always)]
    pub(crate) fn rows_mut(&mut self, register: impl Into<usize>, half: usize) -> &mut Rows {
        let first = half * self.rows_per_half + register.into();
        self.vgprs[first..first + 4].as_mut_array().expect("four rows")
    }

    /// The rows of an operand of any length.
    pub(crate) fn rows_from(&self, register: u16, half: usize) -> &[Row] {
        &self.vgprs[half * self.rows_per_half + usize::from(register)..]
    }

    pub(crate) fn rows_from_mut(&mut self, register: u16, half: usize) -> &mut [Row] {
        &mut self.vgprs[half * self.rows_per_half + usize::from(register)..]
    }

    #[inline(always)]
    pub(crate) fn lane(&self, register: impl Into<usize>, lane: usize) -> u32 {
        self.row(register, lane / LANES)[lane % LANES]
    }

    #[inline(always)]
    pub(crate) fn set_lane(&mut self, register: impl Into<usize>, lane: usize, value: u32) {
        self.row_mut(register, lane / LANES)[lane % LANES] = value;
    }
}

/// The bits of a wave's `mask` that belong to one half.
#[inline(always)]
pub(crate) fn half_of(mask: u64, half: usize) -> u32 {
    (mask >> (half * LANES)) as u32
}
