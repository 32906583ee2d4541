//! The registers behind `s_getreg` and `s_setreg`.

use super::{Executor, Step, object};
use crate::bits::{bit, field, ones};
use crate::instruction::sgpr;
use crate::mode::Mode;
use crate::target::Family::{self, Gfx8, Gfx9, Gfx10, Gfx11, Gfx12};
use crate::wave::status;
use crate::{Clock, ComputeUnit};

#[derive(Clone, Copy)]
enum Register {
    Mode,
    Status,
    /// gfx12's home for the status bits that a trap handler restores.
    PrivilegedState,
    TrapStatus,
    /// One of the wave's `inert_registers`.
    Inert(usize),
    /// Where the wave runs, as `HW_ID` gives it.
    UnitPlace,
    /// The same as `HW_ID1` gives it, with a work-group processor for the unit.
    ProcessorPlace,
    Xcc,
    Allocation,
    LdsAllocation,
    Apertures,
    /// The half that starts at this bit.
    FlatScratch(u32),
    WaveSize,
    Cycles {
        low: u32,
        width: u32,
    },
    /// No instruction is ever outstanding, and nothing is replayed.
    Zero,
}

impl Register {
    fn find(id: u32, family: Family) -> Step<Self> {
        Ok(match (id, family) {
            (1, _) => Self::Mode,
            (2, _) => Self::Status,
            (3, Gfx8 | Gfx9 | Gfx10 | Gfx11) | (17, Gfx12) => Self::TrapStatus,
            (4, Gfx8 | Gfx9 | Gfx10) => Self::UnitPlace,
            (4, Gfx12) => Self::PrivilegedState,
            (5, _) => Self::Allocation,
            (6, _) => Self::LdsAllocation,
            (20, Gfx9) => Self::Xcc,
            (7, _) | (22, Gfx10) | (24, Gfx10 | Gfx11 | Gfx12) => Self::Zero,
            (15, Gfx9 | Gfx10 | Gfx11) => Self::Apertures,
            (18, Gfx12) => Self::Inert(0),
            (19, Gfx12) => Self::Inert(1),
            (26, Gfx12) => Self::Inert(2),
            (20, Gfx10 | Gfx11 | Gfx12) => Self::FlatScratch(0),
            (21, Gfx10 | Gfx11 | Gfx12) => Self::FlatScratch(32),
            (23, Gfx10 | Gfx11 | Gfx12) => Self::ProcessorPlace,
            (28, Gfx10 | Gfx11 | Gfx12) => Self::WaveSize,
            (29, Gfx10 | Gfx11) => Self::Cycles { low: 0, width: 20 },
            (29, Gfx12) => Self::Cycles { low: 0, width: 32 },
            (30, Gfx12) => Self::Cycles { low: 32, width: 32 },
            _ => {
                return object(format!(
                    "uses hardware register {id}, which the software GPU does not implement"
                ));
            }
        })
    }
}

/// Bits of gfx12's privileged state.
const STATE_SCC: u32 = 9;
const STATE_HALT: u32 = 14;

/// The status bits that follow from other state.
const SCC: u32 = 0;
const TRAP_ENABLED: u32 = 6;
const EXEC_IS_ZERO: u32 = 9;
const VCC_IS_ZERO: u32 = 10;
const VALID: u32 = 16;
const DERIVED_STATUS: u32 =
    1 << SCC | 1 << TRAP_ENABLED | 1 << EXEC_IS_ZERO | 1 << VCC_IS_ZERO | 1 << VALID;

/// The register, first bit and mask that an instruction's immediate names.
fn parts(immediate: u32) -> (u32, u32, u32) {
    let low = field(immediate, 6, 5);
    (field(immediate, 0, 6), low, (ones(field(immediate, 11, 5) + 1) << low) as u32)
}

impl Executor<'_> {
    pub(super) fn get_register(&mut self, immediate: u32) -> Step<u32> {
        let (id, low, mask) = parts(immediate);
        Ok((self.read(Register::find(id, self.launch.family())?) & mask) >> low)
    }

    pub(super) fn status_register(&self) -> u32 {
        let wave = &self.wave;
        let state = match self.launch.family() {
            Gfx12 => wave.status & !status::HALT | u32::from(wave.halves == 2) << 29,
            _ => wave.status | u32::from(wave.scc) << SCC,
        };
        state
            | 1 << TRAP_ENABLED
            | u32::from(wave.exec() == 0) << EXEC_IS_ZERO
            | u32::from(wave.mask(sgpr::VCC) == 0) << VCC_IS_ZERO
            | 1 << VALID
    }

    pub(super) fn privileged_state(&self) -> u32 {
        u32::from(self.wave.scc) << STATE_SCC
            | u32::from(self.wave.status & status::HALT != 0) << STATE_HALT
    }

    fn read(&mut self, register: Register) -> u32 {
        let (wave, dispatch, family) = (&self.wave, &self.launch.dispatch, self.launch.family());
        let vgpr_blocks = (u32::from(wave.vgpr_count) / 4).saturating_sub(1);
        match register {
            Register::Mode => wave.mode.register(self.launch.design()),
            Register::Status => self.status_register(),
            Register::PrivilegedState => self.privileged_state(),
            Register::TrapStatus => wave.trap_status,
            Register::Inert(index) => wave.inert_registers[index],
            Register::UnitPlace => {
                let ComputeUnit { engine, array, number, .. } = wave.unit;
                (wave.index / 4) | (wave.index % 4) << 4 | number << 8 | array << 12 | engine << 13
            }
            Register::ProcessorPlace => {
                let ComputeUnit { engine, array, number, .. } = wave.unit;
                // The low bit of a SIMD's number is its unit.
                let (slot, simd) = match self.launch.spans_two_units() {
                    true => (wave.index / 4, (wave.index + number % 2) % 4),
                    false => (wave.index / 2, wave.index % 2 * 2 + number % 2),
                };
                slot | simd << 8 | (number / 2) << 10 | array << 16 | engine << 18
            }
            Register::Xcc => wave.unit.xcc,
            Register::Allocation => match family {
                Gfx8 | Gfx9 => {
                    field(self.launch.rsrc1(), 0, 6) << 8
                        | (u32::from(wave.sgpr_count) / 16 - 1) << 24
                }
                Gfx10 => vgpr_blocks << 8,
                Gfx11 | Gfx12 => vgpr_blocks << 12,
            },
            Register::LdsAllocation => (size_of_val(self.lds) as u32 / 256) << 12,
            Register::Apertures => {
                (dispatch.private_aperture >> 48 | dispatch.shared_aperture >> 48 << 16) as u32
            }
            Register::FlatScratch(low) => (wave.flat_scratch >> low) as u32,
            Register::WaveSize => u32::from(wave.halves == 2) << 11,
            Register::Cycles { low, width } => {
                (self.bus.clock(Clock::Shader) >> low & ones(width)) as u32
            }
            Register::Zero => 0,
        }
    }

    /// Writes to registers that are read-only, or privileged, are dropped.
    pub(super) fn set_register(&mut self, immediate: u32, value: u32) -> Step {
        let ((id, low, mask), family) = (parts(immediate), self.launch.family());
        let register = Register::find(id, family)?;
        let value = self.read(register) & !mask | value << low & mask;
        let is_privileged = self.is_privileged();
        let wave = &mut *self.wave;
        match register {
            Register::Mode => wave.mode = Mode::new(self.launch.design(), value),
            Register::TrapStatus if is_privileged || family < Gfx12 => wave.trap_status = value,
            Register::Inert(index) => wave.inert_registers[index] = value,
            Register::Status if is_privileged && family < Gfx12 => {
                wave.status = value & !DERIVED_STATUS | status::PRIVILEGED;
                wave.scc = bit(value, SCC);
            }
            Register::PrivilegedState if is_privileged => {
                let halt = if bit(value, STATE_HALT) { status::HALT } else { 0 };
                wave.status = wave.status & !status::HALT | halt;
                wave.scc = bit(value, STATE_SCC);
            }
            Register::FlatScratch(low)
                if is_privileged || !self.launch.design().architected_flat_scratch =>
            {
                wave.flat_scratch =
                    wave.flat_scratch & !(ones(32) << low) | u64::from(value) << low;
            }
            _ => {}
        }
        Ok(())
    }
}
