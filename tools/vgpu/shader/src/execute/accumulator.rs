//! Accumulation registers, which hold matrices and what compilers spill.

use super::{Executor, Step, object};
use crate::instruction::{AccumulatorMove, Memory, Operand};
use crate::row::Row;
use crate::wave::half_of;

impl Executor<'_> {
    /// The row of accumulation register `number`, if the wave has `dwords` of them from there.
    pub(super) fn accumulator_row(&self, number: u16, dwords: u8) -> Step<u16> {
        let (last, count) = (number + u16::from(dwords) - 1, self.wave.accumulator_count);
        if last >= count {
            return object(format!(
                "uses a{last}, but the wave has {count} accumulation registers"
            ));
        }
        Ok(self.wave.vgpr_count + number)
    }

    #[inline(never)]
    pub(super) fn move_accumulator(&mut self, copy: &AccumulatorMove) -> Step {
        let row = |number: u8, is_accumulator| {
            if is_accumulator { self.accumulator_row(number.into(), 1) } else { Ok(number.into()) }
        };
        let to = row(copy.destination, copy.writes_accumulator)?;
        let from = match copy.source {
            Operand::Vgpr(number) => Some(row(number, copy.reads_accumulator)?),
            _ => None,
        };
        for half in 0..self.wave.halves {
            let value = match from {
                Some(from) => *self.wave.row(from, half),
                None => Row::splat(self.wave.uniform(copy.source, self.launch) as u32),
            };
            let lanes = half_of(self.wave.exec(), half);
            self.wave.row_mut(to, half).merge(&value, lanes, u32::MAX);
        }
        Ok(())
    }

    #[inline(never)]
    pub(super) fn accumulator_memory(&mut self, memory: &Memory) -> Step {
        let (mut memory, dwords, result_dwords) =
            (*memory, memory.action.dwords(), memory.result_dwords());
        for first in memory.data.iter_mut().flatten() {
            *first = self.accumulator_row(*first, dwords)?;
        }
        if let Some(first) = &mut memory.result {
            *first = self.accumulator_row(*first, result_dwords)?;
        }
        self.memory(&memory)
    }
}
