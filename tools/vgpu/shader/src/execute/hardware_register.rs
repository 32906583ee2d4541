//! The registers behind `s_getreg` and `s_setreg`.

use super::{Executor, Step, object};
use crate::Clock;
use crate::bits::{bit, field, join, ones};
use crate::instruction::sgpr;
use crate::target::Family::{Gfx9, Gfx10, Gfx11};
use crate::wave::status;

const MODE: u32 = 1;
const STATUS: u32 = 2;
const TRAPSTS: u32 = 3;
const HW_ID: u32 = 4;
const GPR_ALLOC: u32 = 5;
const LDS_ALLOC: u32 = 6;
const IB_STS: u32 = 7;
const SH_MEM_BASES: u32 = 15;
const FLAT_SCR_LO: u32 = 20;
const FLAT_SCR_HI: u32 = 21;
const HW_ID1: u32 = 23;
const HW_ID2: u32 = 24;
const IB_STS2: u32 = 28;
const SHADER_CYCLES: u32 = 29;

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
        Ok((self.register(id)? & mask) >> low)
    }

    pub(super) fn status_register(&self) -> u32 {
        let wave = &self.wave;
        wave.status
            | u32::from(wave.scc) << SCC
            | 1 << TRAP_ENABLED
            | u32::from(wave.exec() == 0) << EXEC_IS_ZERO
            | u32::from(wave.mask(sgpr::VCC) == 0) << VCC_IS_ZERO
            | 1 << VALID
    }

    fn register(&mut self, id: u32) -> Step<u32> {
        let (wave, dispatch) = (&self.wave, &self.launch.dispatch);
        // Every work-group says that it runs on the first compute unit.
        let (slot, simd) = (wave.index / 4, wave.index % 4);
        let vgpr_blocks = field(self.launch.rsrc1(), 0, 6);
        Ok(match (id, self.launch.family()) {
            (MODE, _) => wave.mode.0,
            (STATUS, _) => self.status_register(),
            (TRAPSTS, _) => wave.trap_status,
            (HW_ID, Gfx9) => slot | simd << 4,
            (HW_ID1, Gfx10 | Gfx11) => slot | simd << 8,
            (GPR_ALLOC, Gfx9) => vgpr_blocks << 8 | (u32::from(wave.sgpr_count) / 16 - 1) << 24,
            (GPR_ALLOC, Gfx10) => (u32::from(wave.vgpr_count) / 4 - 1) << 8,
            (GPR_ALLOC, Gfx11) => (u32::from(wave.vgpr_count) / 4).saturating_sub(1) << 12,
            (LDS_ALLOC, _) => (size_of_val(self.lds) as u32 / 256) << 12,
            // No instruction is ever outstanding.
            (IB_STS, _) | (HW_ID2, Gfx10 | Gfx11) => 0,
            (IB_STS2, Gfx10 | Gfx11) => u32::from(wave.halves == 2) << 11,
            (SH_MEM_BASES, _) => {
                (dispatch.private_aperture >> 48 | dispatch.shared_aperture >> 48 << 16) as u32
            }
            (FLAT_SCR_LO, Gfx10 | Gfx11) => wave.flat_scratch as u32,
            (FLAT_SCR_HI, Gfx10 | Gfx11) => (wave.flat_scratch >> 32) as u32,
            (SHADER_CYCLES, Gfx10 | Gfx11) => field(self.bus.clock(Clock::Shader) as u32, 0, 20),
            _ => {
                return object(format!(
                    "uses hardware register {id}, which the software GPU does not implement"
                ));
            }
        })
    }

    /// Writes to registers that are read-only, or privileged, are dropped.
    pub(super) fn set_register(&mut self, immediate: u32, value: u32) -> Step {
        let (id, low, mask) = parts(immediate);
        let value = self.register(id)? & !mask | value << low & mask;
        let may_move_scratch =
            self.is_privileged() || !self.launch.family().has_architected_flat_scratch();
        match id {
            MODE => self.wave.mode.0 = value,
            TRAPSTS => self.wave.trap_status = value,
            STATUS if self.is_privileged() => {
                self.wave.status = value & !DERIVED_STATUS | status::PRIVILEGED;
                self.wave.scc = bit(value, SCC);
            }
            FLAT_SCR_LO if may_move_scratch => {
                self.wave.flat_scratch = join(value, (self.wave.flat_scratch >> 32) as u32)
            }
            FLAT_SCR_HI if may_move_scratch => {
                self.wave.flat_scratch = join(self.wave.flat_scratch as u32, value)
            }
            _ => {}
        }
        Ok(())
    }
}
