//! The vector ALU's pipeline: gather the sources, run the operation, write the active lanes.

use super::{Executor, Step, modifiers};
use crate::bits::field;
use crate::instruction::{Modifiers, Operand, Select, Source, Type, Vector, sgpr};
use crate::mode::Mode;
use crate::operation::lanes::{Context, Inputs};
use crate::operation::vector::{Denormals, Form};
use crate::row::{LANES, Row};
use crate::wave::half_of;

impl Executor<'_> {
    #[inline(never)]
    pub(super) fn vector(&mut self, vector: &Vector) -> Step {
        match vector.operation.form {
            Form::Move(kind) => self.move_lanes(vector, kind),
            Form::Relative(relative) => {
                let (source, destination) = relative.offsets(self.wave.sgpr(sgpr::M0));
                self.issue_indexed(vector, [source, 0, 0, destination])
            }
            _ if self.wave.mode.0 & Mode::GPR_INDEXING != 0 => {
                let m0 = self.wave.sgpr(sgpr::M0);
                self.issue_indexed(
                    vector,
                    [12, 13, 14, 15].map(|enable| field(m0, enable, 1) * (m0 & 0xff)),
                )
            }
            _ => {
                self.issue(std::slice::from_ref(vector));
                Ok(())
            }
        }
    }

    /// The register `by` after `number`, if the wave has it and the rest of an operand of this type.
    pub(super) fn offset_vgpr(&self, number: u8, by: u32, ty: Type) -> Step<u8> {
        let first = u32::from(number).wrapping_add(by);
        let last = first.saturating_add(u32::from(ty.dwords()) - 1);
        if last < self.wave.vgpr_count.into() { Ok(first as u8) } else { self.beyond_vgprs(last) }
    }

    /// `offsets` are added to the three sources' and the destination's register numbers.
    #[inline(never)]
    fn issue_indexed(&mut self, vector: &Vector, offsets: [u32; 4]) -> Step {
        if self.wave.exec() == 0 && !vector.operation.flags {
            return Ok(());
        }
        let mut vector = vector.clone();
        for (source, by) in vector.sources.iter_mut().flatten().zip(offsets) {
            if let Operand::Vgpr(number) = &mut source.operand {
                *number = self.offset_vgpr(*number, by, source.ty)?;
            }
        }
        if let Some(ty) = vector.operation.result {
            vector.destination = self.offset_vgpr(vector.destination, offsets[3], ty)?;
        }
        self.issue(&[vector]);
        Ok(())
    }

    /// Runs one operation, or two that both read before either writes. Only a single one produces a mask.
    #[inline(never)]
    pub(super) fn issue(&mut self, parts: &[Vector]) {
        let first = &parts[0];
        let enabled = match first.dpp {
            None => self.wave.exec(),
            Some(dpp) => self.permute_first_source(first, dpp),
        };
        let mut flags = 0;
        for half in 0..self.wave.halves {
            let lanes = half_of(enabled, half);
            if lanes == 0 {
                continue;
            }
            for (unit, part) in parts.iter().enumerate() {
                self.compute(part, unit, half);
            }
            for (unit, part) in parts.iter().enumerate() {
                self.commit(part, unit, half, lanes);
            }
            if first.operation.flags {
                flags |= u64::from(self.workspace.alus[0].outputs.flags.to_mask() & lanes)
                    << (half * LANES);
            }
        }
        if let Some(register) = first.mask_destination {
            self.wave.set_mask(register, flags);
        }
        if first.operation.form == Form::CompareToExec {
            self.wave.set_mask(sgpr::EXEC, flags);
        }
    }

    #[inline(never)]
    pub(super) fn uniform(&mut self, vector: &Vector) {
        self.compute(vector, 0, 0);
        let outputs = &self.workspace.alus[0].outputs;
        if vector.operation.flags {
            self.wave.scc = outputs.flags[0] != 0;
        } else {
            self.wave.set_sgpr(vector.destination, outputs.result[0][0]);
        }
    }

    #[inline(always)]
    fn compute(&mut self, vector: &Vector, unit: usize, half: usize) {
        let (operation, mode) = (&vector.operation, self.wave.mode);
        for (index, source) in vector.sources.iter().enumerate() {
            let Some(source) = source else { break };
            self.gather(source, unit, index, half);
            let rows = &mut self.workspace.alus[unit].sources[index];
            if index == 0 && vector.dpp.is_some() {
                rows[..2].copy_from_slice(&self.workspace.permuted[half]);
            }
            if source.modifiers != Modifiers::NONE {
                modifiers::modify_source(rows, source, operation.sources[index]);
            }
        }
        let alu = &mut self.workspace.alus[unit];
        let flushes = !mode.keeps_all_denormals() || operation.denormals == Denormals::Flushed;
        if flushes {
            modifiers::flush_sources(alu, operation, mode);
        }
        let context = Context {
            mode,
            clamp: vector.clamp,
            parameter: operation.parameter,
            lane: (half * LANES) as u32,
        };
        let run = if mode.rounds_like_the_host() { operation.run } else { operation.run_directed };
        run(&Inputs { sources: alu.sources.each_ref(), context }, &mut alu.outputs);
        if flushes || vector.clamp || vector.output_modifier != 0 {
            modifiers::modify_result(&mut alu.outputs.result, vector, mode);
        }
    }

    #[inline(always)]
    fn gather(&mut self, source: &Source, unit: usize, index: usize, half: usize) {
        if let Operand::Vgpr(first) = source.operand {
            let rows = &mut self.workspace.alus[unit].sources[index];
            for (dword, row) in (0..source.ty.dwords()).zip(rows) {
                *row = *self.wave.row(first + dword, half);
            }
            return;
        }
        let value = self.wave.uniform(source.operand, self.launch);
        let rows = &mut self.workspace.alus[unit].sources[index];
        if source.ty == Type::Mask {
            rows[0] = Row::from_mask(half_of(value, half));
            return;
        }
        rows[0] = Row::splat(value as u32);
        if source.ty.dwords() > 1 {
            rows[1] = Row::splat((value >> 32) as u32);
        }
    }

    #[inline(always)]
    fn commit(&mut self, vector: &Vector, unit: usize, half: usize, lanes: u32) {
        let Some(ty) = vector.operation.result else { return };
        let result = &mut self.workspace.alus[unit].outputs.result;
        let bits = match vector.select {
            Select::Dword => u32::MAX,
            select => modifiers::place_result(&mut result[0], select, vector.unused),
        };
        for (dword, row) in (0..ty.dwords()).zip(result) {
            self.wave.row_mut(vector.destination + dword, half).merge(row, lanes, bits);
        }
    }
}
