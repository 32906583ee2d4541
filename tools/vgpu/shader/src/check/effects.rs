//! The registers that an instruction reads and writes.

use crate::instruction::{
    Addressing, Instruction, Kind, Memory, Operand, Select, Source, State, Type, Unused, Vector,
    sgpr,
};
use crate::matrix::Registers;
use crate::operation::memory::{Action, Part, ScalarAction, ScalarBase};
use crate::operation::scalar::{Condition, Control, Effect};
use crate::operation::vector::{Form, Move};
use crate::wave::Setting;

/// A scalar register's number, or [`VECTOR`] plus the number of a row.
pub(crate) type Register = u16;
pub(crate) const VECTOR: Register = 128;
/// The condition code has the number that no scalar register has.
pub(crate) const SCC: Register = 125;
pub(crate) const VCC: Register = sgpr::VCC as Register;
pub(crate) const M0: Register = sgpr::M0 as Register;
pub(crate) const EXEC: Register = sgpr::EXEC as Register;

const BOTH_HALVES: u8 = 0b11;

/// The execution mask counts only where it is an operand.
#[derive(Default)]
pub(crate) struct Effects {
    /// Of a memory instruction, the first `addresses` make its address.
    pub reads: Vec<Register>,
    pub addresses: usize,
    pub writes: Vec<Register>,
    /// For each of the reads and of the writes, a bit for each half of the register that it uses.
    read_halves: Vec<u8>,
    written_halves: Vec<u8>,
    /// Whether it writes all bits of its vector registers, in just the active lanes.
    pub is_whole: bool,
    /// Whether each lane reads only its own vector registers.
    pub is_lanewise: bool,
    /// Whether its first result, and whether any other, is only bits that have been moved about.
    pub copies: [bool; 2],
}

pub(crate) fn name_of(register: Register, setting: Setting) -> String {
    match register {
        VCC | 107 => "vcc".to_owned(),
        M0 => "m0".to_owned(),
        EXEC | 127 => "exec".to_owned(),
        108..M0 => format!("ttmp{}", register - 108),
        ..VECTOR => format!("s{register}"),
        _ if register - VECTOR < setting.vgprs => format!("v{}", register - VECTOR),
        _ => format!("a{}", register - VECTOR - setting.vgprs),
    }
}

fn by_half(registers: &[Register], halves: &[u8]) -> impl Iterator<Item = (Register, u8)> {
    registers.iter().copied().zip(halves.iter().copied().chain(std::iter::repeat(BOTH_HALVES)))
}

fn scalars(first: u8, count: u8) -> impl Iterator<Item = Register> {
    (first.into()..u16::from(first) + u16::from(count)).filter(|&register| register < VECTOR)
}

fn rows(first: impl Into<u16>, count: u8) -> std::ops::Range<Register> {
    let first = VECTOR + first.into();
    first..first + u16::from(count)
}

/// Whether a source is in the high half of its register, if it is in only one.
fn half_of(select: Select, ty: Type) -> Option<bool> {
    match select {
        Select::Byte(byte) => Some(byte >= 2),
        Select::Word(word) => Some(word == 1),
        Select::Words(first, second) if first == second => Some(first == 1),
        Select::Dword if ty.is_16_bit() => Some(false),
        _ => None,
    }
}

impl Effects {
    pub(crate) fn of(instruction: &Instruction, setting: Setting) -> Self {
        const COPIES: [&str; 22] = [
            "mov",
            "cmov",
            "cndmask",
            "cselect",
            "readlane",
            "readfirstlane",
            "writelane",
            "swap",
            "accvgpr",
            "perm",
            "permlane16",
            "permlanex16",
            "permlane64",
            "pack",
            "lshl",
            "lshr",
            "lshlrev",
            "lshrrev",
            "and",
            "or",
            "bfe",
            "bfi",
        ];
        let copies = |name: &str| {
            let verb = name.split('_').find(|it| !["s", "v", "dual", "pk"].contains(it));
            verb.is_some_and(|verb| COPIES.contains(&verb)) && !name.contains("add")
        };
        let second =
            if let Kind::Dual(_, name) = instruction.kind { name } else { instruction.name };
        let mut effects = Self {
            is_whole: true,
            is_lanewise: true,
            copies: [instruction.name, second].map(copies),
            ..Self::default()
        };
        let file = |is_accumulator: bool| if is_accumulator { setting.vgprs } else { 0 };
        match &instruction.kind {
            Kind::Scalar(scalar) => {
                let operation = scalar.operation;
                for (&operand, ty) in scalar.sources.iter().zip(operation.sources.iter().flatten())
                {
                    effects.read(operand, ty.dwords(), setting);
                }
                let dwords = operation.result.map_or(0, Type::dwords);
                effects.writes.extend(scalars(scalar.destination, dwords));
                match operation.effect {
                    Effect::Control(Control::Branch(Condition::Scc(_))) => effects.reads.push(SCC),
                    Effect::Control(Control::Branch(Condition::VccIsZero(_))) => {
                        effects.reads.extend(scalars(sgpr::VCC, setting.halves));
                    }
                    Effect::Control(_) => {}
                    effect => {
                        match effect {
                            Effect::Update(_) => {
                                effects.reads.extend(scalars(scalar.destination, dwords))
                            }
                            Effect::Exec { .. } => {
                                effects.writes.extend(scalars(sgpr::EXEC, dwords))
                            }
                            _ => {}
                        }
                        // Those that leave the condition code alone are as good as any that copy it.
                        effects.reads.push(SCC);
                        effects.writes.push(SCC);
                    }
                }
            }
            Kind::ScalarMemory(memory) => {
                if let ScalarAction::Transfer(action) = memory.action {
                    let words = if memory.base_kind == ScalarBase::Buffer { 4 } else { 2 };
                    effects.reads.extend(scalars(memory.base, words));
                    memory.register_offset.inspect(|&offset| effects.read(offset, 1, setting));
                    effects.addresses = effects.reads.len();
                    effects.reads.extend(scalars(memory.data, action.operands() * action.dwords()));
                    if action.returns(memory.policy.glc) {
                        effects.writes.extend(scalars(memory.data, action.dwords()));
                    }
                } else if let ScalarAction::Clock(_) = memory.action {
                    effects.writes.extend(scalars(memory.data, 2));
                }
            }
            Kind::Vector(vector) => effects.vector(vector, setting),
            Kind::Uniform(vector) => {
                effects.vector(vector, setting);
                effects.writes.extend(vector.operation.flags.then_some(SCC));
            }
            Kind::Packed(pair) | Kind::Dual(pair, _) => {
                pair.iter().for_each(|vector| effects.vector(vector, setting));
            }
            Kind::Accumulator(copy) => {
                match copy.source {
                    Operand::Vgpr(from) => {
                        effects
                            .reads
                            .extend(rows(file(copy.reads_accumulator) + u16::from(from), 1));
                    }
                    other => effects.read(other, 1, setting),
                }
                let to = file(copy.writes_accumulator) + u16::from(copy.destination);
                effects.writes.extend(rows(to, 1));
            }
            Kind::Matrix(matrix) => {
                let (layout, shape) = (matrix.layout(setting.halves.into()), &matrix.shape);
                let of = |it: Registers, count| {
                    rows(file(it.are_accumulators) + u16::from(it.first), count)
                };
                for index in 0..2 {
                    let dwords = shape.factors[index].dwords(layout.factors[index].slots);
                    effects.reads.extend(of(matrix.factors[index], dwords));
                }
                let dwords = layout.result_dwords(shape.result);
                if let Operand::Vgpr(first) = matrix.addend {
                    effects.reads.extend(of(Registers { first, ..matrix.destination }, dwords));
                }
                effects.writes.extend(of(matrix.destination, dwords));
                (effects.is_whole, effects.is_lanewise) = (false, false);
            }
            Kind::Conversion(conversion) => {
                let operation = &conversion.operation;
                for (index, source) in conversion.sources.iter().enumerate() {
                    let is_value = index < operation.value_sources;
                    effects.read(
                        source.operand,
                        if is_value { operation.source_dwords() } else { 1 },
                        setting,
                    );
                }
                effects.writes.extend(rows(conversion.destination, operation.result_dwords()));
                effects.is_whole = false;
            }
            Kind::Memory(memory) => effects.memory(memory, setting),
            Kind::Image(image) => {
                effects.reads.extend(scalars(image.resource, 4));
                effects.reads.extend(rows(image.addresses[0], 1));
                let data = rows(image.data, image.data_words());
                let has_result = !instruction.name.contains("atomic") || image.policy.glc;
                match instruction.name.contains("store") || !has_result {
                    true => effects.reads.extend(data),
                    false => effects.writes.extend(data),
                }
            }
            _ => {}
        }
        let end = VECTOR + setting.rows_per_half;
        // An instruction with registers that the wave lacks is about to be refused.
        if effects.reads.iter().chain(&effects.writes).any(|&register| register >= end) {
            return Self::default();
        }
        effects
    }

    pub(crate) fn reads_by_half(&self) -> impl Iterator<Item = (Register, u8)> {
        by_half(&self.reads, &self.read_halves)
    }

    pub(crate) fn writes_by_half(&self) -> impl Iterator<Item = (Register, u8)> {
        by_half(&self.writes, &self.written_halves)
    }

    /// Says that the last read, or the last write, is of only one half.
    fn narrow(&mut self, is_write: bool, is_high: bool) {
        let (registers, halves) = match is_write {
            true => (&self.writes, &mut self.written_halves),
            false => (&self.reads, &mut self.read_halves),
        };
        halves.resize(registers.len() - 1, BOTH_HALVES);
        halves.push(1 << u8::from(is_high));
    }

    fn read(&mut self, operand: Operand, dwords: u8, setting: Setting) {
        match operand {
            Operand::Vgpr(first) => self.reads.extend(rows(first, dwords)),
            Operand::Sgpr(first) => self.reads.extend(scalars(first, dwords)),
            Operand::State(State::Scc) => self.reads.push(SCC),
            Operand::State(State::VccIsZero) => {
                self.reads.extend(scalars(sgpr::VCC, setting.halves))
            }
            _ => {}
        }
    }

    fn vector(&mut self, vector: &Vector, setting: Setting) {
        let operation = &vector.operation;
        for &Source { operand, ty, modifiers } in vector.sources.iter().flatten() {
            match (ty, modifiers.select, operand) {
                (Type::Mask, ..) => self.read(operand, setting.halves, setting),
                (Type::PackedF32, Select::Word(by), Operand::Vgpr(first)) => {
                    self.reads.extend(rows(u16::from(first) + u16::from(by), 1));
                }
                (Type::PackedF32, Select::Word(by), Operand::Sgpr(first)) => {
                    self.reads.extend(scalars(first + by, 1));
                }
                (_, select, Operand::Vgpr(register)) if let Some(is_high) = half_of(select, ty) => {
                    self.reads.extend(rows(register, 1));
                    self.narrow(false, is_high);
                }
                _ => self.read(operand, ty.dwords(), setting),
            }
        }
        match operation.result {
            Some(_) if vector.writes_scalar => self.writes.extend(scalars(vector.destination, 1)),
            Some(ty) => {
                self.writes.extend(rows(vector.destination, ty.dwords()));
                if let (Select::Word(word), Unused::Preserve) = (vector.select, vector.unused) {
                    self.narrow(true, word == 1);
                }
            }
            None => {}
        }
        if let Some(mask) = vector.mask_destination {
            self.writes.extend(scalars(mask, setting.halves));
        }
        match operation.form {
            Form::CompareToExec => self.writes.extend(scalars(sgpr::EXEC, setting.halves)),
            Form::Move(Move::Swap { .. } | Move::SwapRows { .. }) => {
                self.reads.extend(rows(vector.destination, 1));
                self.writes.push(self.reads[0]);
            }
            _ => {}
        }
        self.is_lanewise &= vector.dpp.is_none() && !matches!(operation.form, Form::Move(_));
        self.is_whole &= self.is_lanewise && vector.select == Select::Dword;
    }

    fn memory(&mut self, memory: &Memory, setting: Setting) {
        let vectors =
            |first: Option<u8>, count| first.into_iter().flat_map(move |it| rows(it, count));
        match memory.addressing {
            Addressing::Flat { vector } => self.reads.extend(rows(vector, 2)),
            Addressing::Global { vector, scalar } => {
                self.reads.extend(vectors(vector, if scalar.is_some() { 1 } else { 2 }));
                self.reads.extend(scalar.into_iter().flat_map(|first| scalars(first, 2)));
            }
            Addressing::Scratch { vector, scalar } => {
                self.reads.extend(vectors(vector, 1));
                self.reads.extend(scalar.into_iter().flat_map(|first| scalars(first, 1)));
            }
            Addressing::Buffer(address) => {
                self.reads.extend(vectors(address.index, 1).chain(vectors(address.offset, 1)));
                self.reads.extend(scalars(address.resource, 4));
                self.read(address.scalar_offset, 1, setting);
            }
            Addressing::Lds { vector } => self.reads.extend(vectors(vector, 1)),
            Addressing::LdsToLds { vector, .. } | Addressing::LdsPair { vector, .. } => {
                self.reads.extend(rows(vector, 1));
            }
        }
        self.addresses = self.reads.len();
        let file = if memory.accumulators { setting.vgprs } else { 0 };
        for &first in memory.data.iter().flatten() {
            self.reads.extend(rows(file + first, memory.action.dwords()));
            if let Action::Store { bytes: ..=2, part } = memory.action {
                self.narrow(false, part == Part::High);
            }
        }
        let dwords = match memory.action {
            Action::Transposed(load) => load.dwords(setting.halves.into()),
            _ => memory.result_dwords(),
        };
        self.writes.extend(memory.result.into_iter().flat_map(|first| rows(file + first, dwords)));
        if let (Action::Load { part: part @ (Part::Low | Part::High), .. }, Some(_)) =
            (memory.action, memory.result)
        {
            self.narrow(true, part == Part::High);
        }
        (self.is_whole, self.is_lanewise, self.copies) = (false, false, [true; 2]);
    }
}
