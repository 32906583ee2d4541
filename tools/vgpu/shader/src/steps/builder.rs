//! Turns instructions into steps.

use super::lds::LdsRead;
use super::{Execute, Move, Other, Step, Word, pair};
use crate::execute::{Handler, Inspection, ScalarStep, Subject, handler_for};
use crate::instruction::{
    Addressing, Instruction, Kind, Memory, Modifiers, Operand, Select, Source, Type, Vector, sgpr,
};
use crate::mode::Mode;
use crate::operation::lanes::{Context, Wiring};
use crate::operation::memory::{Action, Part};
use crate::operation::scalar::{Control, Effect};
use crate::operation::vector::{Denormals, Form, Run};
use crate::row::LANES;
use crate::target::Family;
use crate::wave::Setting;

fn pseudo_instruction(kind: Kind) -> Instruction {
    Instruction { name: "", size: 0, vgprs: 0, sgprs: 0, kind }
}

/// Appends one run to a list of steps.
pub(crate) struct Builder<'a> {
    setting: Setting,
    family: Family,
    steps: &'a mut Vec<Step>,
    waits: bool,
    bytes: u16,
    instructions: u16,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(setting: Setting, family: Family, steps: &'a mut Vec<Step>) -> Self {
        Self { setting, family, steps, waits: false, bytes: 0, instructions: 0 }
    }

    pub(crate) fn add(&mut self, instruction: Instruction) {
        self.bytes += u16::from(instruction.size);
        self.instructions += 1;
        let before = self.steps.len();
        if !self.setting.has_registers_of(&instruction) || self.translate(&instruction).is_none() {
            self.steps.truncate(before);
            self.execute(handler_for(&instruction, self.setting), instruction);
        }
    }

    /// Has the checker look at some instructions, which must be added next.
    pub(crate) fn inspect(&mut self, subjects: Vec<Subject>) {
        let step = pseudo_instruction(Kind::Inspection(Inspection::new(subjects, self.family)));
        self.execute(handler_for(&step, self.setting), step);
    }

    pub(crate) fn finish(mut self) {
        if let Some(Step::Other(Other::Execute(last))) = self.steps.last_mut()
            && !last.is_last
            && last.bytes == self.bytes
        {
            last.is_last = true;
            return;
        }
        let nothing = pseudo_instruction(Kind::Nothing);
        self.execute(handler_for(&nothing, self.setting), nothing);
        self.finish();
    }

    fn execute(&mut self, handler: Handler, instruction: Instruction) {
        let (instructions, bytes) = (self.instructions, self.bytes);
        let follows_wait = std::mem::take(&mut self.waits);
        let step =
            Execute { handler, instruction, instructions, bytes, follows_wait, is_last: false };
        self.steps.push(Step::Other(Other::Execute(Box::new(step))));
    }

    fn lanes(&mut self, run: Run, wiring: Wiring) {
        assert!(wiring.rows_needed() <= self.setting.rows());
        let word = match self.steps.last() {
            Some(&Step::Other(Other::Move(Move::Word(word)))) => self.steps.pop().and(Some(word)),
            _ => None,
        };
        self.steps.push(Step::Lanes(word, run, wiring));
    }

    fn bring(&mut self, step: Move) {
        self.steps.push(Step::Other(Other::Move(step)));
    }

    /// A result has spare rows, and so has each source of each half. Returns the first of number `index`.
    fn spare(&self, index: usize) -> u16 {
        (self.setting.register_rows() + 4 * index) as u16
    }

    /// `None` if the instruction needs the executor.
    fn translate(&mut self, instruction: &Instruction) -> Option<()> {
        match &instruction.kind {
            Kind::Scalar(scalar) => match scalar.operation.effect {
                Effect::Control(Control::Hint) => {}
                Effect::Control(Control::Wait) => self.waits = true,
                _ => self.steps.push(Step::Scalar(ScalarStep::new(scalar)?)),
            },
            Kind::Nothing => {}
            _ if self.setting.mode & (Mode::GPR_INDEXING | Mode::SKIP_VECTOR) != 0 => return None,
            Kind::Vector(vector) => self.vector(vector)?,
            Kind::Dual(..) if self.setting.halves == 2 => return None,
            Kind::Dual(pair, _) | Kind::Packed(pair) => {
                pair.iter().all(|part| self.is_plain(part)).then_some(())?;
                pair::in_order(instruction.name, pair)?
                    .iter()
                    .try_for_each(|it| self.vector(it))?;
            }
            Kind::Memory(memory) => self.lds_read(memory)?,
            _ => return None,
        }
        Some(())
    }

    fn halves(&self) -> std::ops::Range<u8> {
        0..self.setting.halves
    }

    fn row(&self, register: impl Into<u16>, half: u8) -> u16 {
        u16::from(half) * self.setting.rows_per_half + register.into()
    }

    /// Whether it rounds as the host does and keeps denormals, with nothing to do to its result but place it.
    fn is_plain(&self, vector: &Vector) -> bool {
        let operation = &vector.operation;
        let mut formats =
            operation.sources.iter().chain(&operation.result).filter_map(|ty| ty.format());
        formats.all(|format| (self.setting.mode ^ Mode::PLAIN) & Mode::bits_for(format) == 0)
            && vector.dpp.is_none()
            && !vector.clamps_float()
            && vector.output_modifier == 0
            && (vector.select == Select::Dword || !operation.flags)
            && operation.denormals != Denormals::Flushed
            && !matches!(operation.form, Form::Relative(_) | Form::Move(_))
    }

    fn vector(&mut self, vector: &Vector) -> Option<()> {
        self.is_plain(vector).then_some(())?;
        let operation = &vector.operation;
        // All come first, since the flags of one half may replace a source of the other.
        let mut sources = [[0; 4]; 2];
        for (index, source) in vector.sources.iter().flatten().enumerate() {
            for half in self.halves() {
                let first = sources[0][index];
                sources[usize::from(half)][index] =
                    self.source(source, operation.sources[index], index, half, first)?;
            }
        }
        for half in self.halves() {
            let (to, lanes) = (self.row(vector.destination, half), sgpr::EXEC + half);
            let to_exec = (operation.form == Form::CompareToExec).then_some(sgpr::EXEC);
            let wiring = Wiring {
                sources: sources[usize::from(half)],
                result: to,
                lanes,
                flags: [vector.mask_destination, to_exec]
                    .map(|register| register.unwrap_or(sgpr::DISCARD) + half),
                context: Context {
                    mode: Mode(self.setting.mode),
                    clamp: vector.clamp,
                    parameter: operation.parameter,
                    lane: u16::from(half) * LANES as u16,
                },
            };
            if vector.select == Select::Dword {
                self.lanes(operation.run, wiring);
                continue;
            }
            let (from, select, unused) = (self.spare(0), vector.select, vector.unused);
            self.lanes(operation.run, Wiring { result: from, ..wiring });
            self.bring(Move::Place { from, to, lanes, select, unused });
        }
        Some(())
    }

    /// The row where one half of an operation that `expects` this type finds its source number `index`. The first
    /// half has found it in `first`.
    fn source(
        &mut self,
        source: &Source,
        expects: Type,
        index: usize,
        half: u8,
        first: u16,
    ) -> Option<u16> {
        let Modifiers { select, abs, neg, neg_high, .. } = source.modifiers;
        // Which of its registers has the value, if that is all there is to the selection.
        let whole = match (select, source.ty) {
            _ if abs || neg || neg_high => None,
            (Select::Word(word), Type::PackedF32) => Some(word),
            (Select::Dword | Select::Words(0, 1), _) => Some(0),
            (Select::Word(0), ty) if ty.is_16_bit() && ty == expects => Some(0),
            _ => None,
        };
        let row = self.spare(1 + 4 * usize::from(half) + index);
        let step = match (source.operand, whole) {
            (Operand::State(_), _) => return None,
            (Operand::Vgpr(number), Some(by)) => {
                return Some(self.row(number, half) + u16::from(by));
            }
            (Operand::Sgpr(number), Some(0)) if expects == Type::Mask => {
                Move::Mask { row, register: number + half }
            }
            (Operand::Sgpr(_) | Operand::Constant { .. }, _)
                if half == 1 && expects != Type::Mask =>
            {
                return Some(first);
            }
            (Operand::Sgpr(number), Some(by)) if expects.dwords() == 1 => {
                Move::Word(Word { row, register: number + by, constant: 0 })
            }
            (Operand::Constant { low, .. }, Some(0)) if expects.dwords() == 1 => {
                Move::Word(Word { row, register: sgpr::ZERO, constant: low })
            }
            _ => Move::Prepare { row, half, source: *source, expects },
        };
        self.bring(step);
        Some(row)
    }

    fn lds_read(&mut self, memory: &Memory) -> Option<()> {
        let Action::Load { bytes, signed: false, part: Part::Whole } = memory.action else {
            return None;
        };
        // On gfx8, `m0` limits the addresses.
        let result =
            memory.result.filter(|_| !memory.accumulators && self.family != Family::Gfx8)?;
        let (vector, mut reads) = match memory.addressing {
            Addressing::Lds { vector } => (vector?, vec![(result, memory.offset as u32)]),
            Addressing::LdsPair { vector, offsets, unit } => {
                let results = [result, result + u16::from(bytes / 4)];
                let offsets = offsets.map(|offset| u32::from(offset) * u32::from(unit));
                (vector, results.into_iter().zip(offsets).collect())
            }
            _ => return None,
        };
        // The read that replaces the address goes last.
        if (result..result + u16::from(bytes / 4)).contains(&vector.into()) {
            reads.reverse();
        }
        for half in self.halves() {
            for &(result, offset) in &reads {
                let (address, result) = (self.row(vector, half), self.row(result, half));
                let lanes = sgpr::EXEC + half;
                self.bring(Move::Lds(LdsRead { address, result, offset, bytes, lanes }));
            }
        }
        Some(())
    }
}
