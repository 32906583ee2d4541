//! The vector ALU's pipeline: gather the sources, run the operation, write the active lanes.

use super::{Executor, Step, modifiers};
use crate::bits::field;
use crate::instruction::{Operand, Select, Source, Type, Vector, sgpr};
use crate::mode::Mode;
use crate::operation::lanes::{Context, Wiring};
use crate::operation::vector::{Denormals, Form};
use crate::row::{LANES, Rows};
use crate::vectors::with_wide_vectors;
use crate::wave::half_of;

/// Room for an operation on half a wave: four sources, and the result.
pub(super) type Alu = [Rows; 5];
const RESULT: usize = 4;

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
                flags |= u64::from(self.compute(part, unit, half) & lanes) << (half * LANES);
            }
            for (unit, part) in parts.iter().enumerate() {
                self.commit(part, unit, half, lanes);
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
        let flags = self.compute(vector, 0, 0);
        if vector.operation.flags {
            self.wave.scc = flags & 1 != 0;
        } else {
            self.wave.set_sgpr(vector.destination, self.workspace.alus[0][RESULT][0][0]);
        }
    }

    /// Computes all lanes of a half in one of the workspace's units. Returns their flags, if the operation has any.
    fn compute(&mut self, vector: &Vector, unit: usize, half: usize) -> u32 {
        let (operation, wave, launch) = (&vector.operation, &*self.wave, self.launch);
        let (mode, permuted) = (wave.mode, &self.workspace.permuted[half]);
        let alu = &mut self.workspace.alus[unit];
        with_wide_vectors(
            alu,
            #[inline(always)]
            move |alu, vectors| {
                for (index, (source, rows)) in vector.sources.iter().zip(alu).enumerate() {
                    let Some(source) = source else { break };
                    if index == 0 && vector.dpp.is_some() {
                        [rows[0], rows[1]] = *permuted;
                    } else {
                        let source =
                            Source { operand: wave.settle(source.operand, launch), ..*source };
                        modifiers::gather(
                            rows,
                            wave.rows_from(0, half),
                            &wave.sgprs,
                            &source,
                            half,
                        );
                    }
                    modifiers::modify_source(rows, source, operation.sources[index], vectors);
                }
            },
        );
        let flushes = !mode.keeps_all_denormals() || operation.denormals == Denormals::Flushed;
        if flushes {
            modifiers::flush_sources(alu, operation, mode);
        }
        let wiring = Wiring {
            sources: [0, 4, 8, 12],
            result: 4 * RESULT as u16,
            lanes: sgpr::ONES,
            flags: [sgpr::DISCARD; 2],
            context: Context {
                mode,
                clamp: vector.clamp,
                parameter: operation.parameter,
                lane: (half * LANES) as u16,
            },
        };
        let run = if mode.rounds_like_the_host() { operation.run } else { operation.run_directed };
        // SAFETY: a unit has the rows of four sources and a result.
        unsafe { run(&wiring, alu.as_flattened_mut().as_mut_ptr(), &mut self.wave.sgprs) };
        if flushes || vector.clamp || vector.output_modifier != 0 {
            modifiers::modify_result(&mut alu[RESULT], vector, mode);
        }
        if operation.flags { self.wave.sgpr(sgpr::DISCARD) } else { 0 }
    }

    fn commit(&mut self, vector: &Vector, unit: usize, half: usize, lanes: u32) {
        let Some(ty) = vector.operation.result else { return };
        let result = &mut self.workspace.alus[unit][RESULT];
        with_wide_vectors(
            self.wave.rows_mut(vector.destination, half),
            #[inline(always)]
            move |registers, _| {
                let bits = match vector.select {
                    Select::Dword => u32::MAX,
                    select => modifiers::place_result(&mut result[0], select, vector.unused),
                };
                for (register, row) in registers.iter_mut().zip(&result[..ty.dwords().into()]) {
                    register.merge(row, lanes, bits);
                }
            },
        );
    }
}
