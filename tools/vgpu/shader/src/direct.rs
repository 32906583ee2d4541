//! The short way through the vector ALU, for operations in their plain forms.
//!
//! The general pipeline copies every source and decides about every modifier as it goes, which costs far more
//! than the arithmetic. Here the decoder has decided, and registers are read in place.

use crate::bits::join;
use crate::float::Half;
use crate::instruction::{Modifiers, Operand, Select, Source, Type, Unused, Vector, sgpr};
use crate::mode::Mode;
use crate::operation::lanes::{Alu, Context, Inputs};
use crate::operation::vector::{Denormals, Form, Run};
use crate::row::{LANES, Row, Rows};
use crate::wave::{Wave, half_of};

const BOTH_HALVES: u8 = 0b11;

#[derive(Clone, Copy)]
pub(crate) struct Direct {
    run: Run,
    /// The bits of the mode register that must be as in [`Mode::PLAIN`].
    mode_bits: u32,
    inputs: [Input; 3],
    destination: u8,
    result_dwords: u8,
    /// The half of its register that the result replaces, if not all of it.
    result_half: Option<u8>,
    /// An integer result saturates.
    clamp: bool,
    /// Where the flags go, if there are any: a scalar register or nowhere, and the execution mask or nowhere.
    mask_destinations: Option<[u8; 2]>,
    parameter: u8,
}

#[derive(Clone, Copy)]
struct Input {
    origin: Origin,
    register: u8,
    is_wide: bool,
    is_high: bool,
    widens: bool,
    abs: bool,
    neg: bool,
    /// A bit for each half of `register` that it reads, if that is a vector register.
    halves_read: u8,
    /// Combined with a scalar register. A constant's register is the one that is always zero.
    constant: [u32; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    InPlace,
    /// One word for all lanes, without modifiers.
    Word,
    Mask,
    Scalar,
    ModifiedVector,
    /// Sixteen bits that must be moved down, given a sign, or widened to single precision.
    Half,
}

impl Input {
    /// Any vector register serves as a source that the operation does not read.
    const UNUSED: Self = Self {
        origin: Origin::InPlace,
        register: 0,
        is_wide: false,
        is_high: false,
        widens: false,
        abs: false,
        neg: false,
        halves_read: 0,
        constant: [0; 2],
    };

    /// A source of an operation that `expects` this type.
    fn new(source: &Source, expects: Type) -> Option<Self> {
        let Modifiers { select, abs, neg, neg_high, .. } = source.modifiers;
        // Where in its registers the value starts.
        let (register_offset, is_high) = match (select, source.ty) {
            (_, Type::B128) => return None,
            (Select::Dword | Select::Words(0, 1), _) => (0, false),
            (Select::Word(word), Type::PackedF32) => (word, false),
            (Select::Word(word), ty) if ty.is_16_bit() => (0, word == 1),
            _ => return None,
        };
        let ty = if source.ty == Type::PackedF32 { Type::F32 } else { source.ty };
        let (is_plain, is_wide) = (!(abs || neg || neg_high), ty.dwords() == 2);
        let widens = (ty, expects) == (Type::F16, Type::F32);
        let (register, constant) = match source.operand {
            Operand::Vgpr(number) | Operand::Sgpr(number) => {
                (number.checked_add(register_offset)?, [0; 2])
            }
            Operand::Constant { high, .. } if register_offset == 1 => (sgpr::ZERO, [high, 0]),
            Operand::Constant { low, high, .. } => (sgpr::ZERO, [low, high]),
            Operand::State(_) => return None,
        };
        let is_vector = matches!(source.operand, Operand::Vgpr(_));
        let origin = match ty {
            _ if ty.is_16_bit() && (is_high || widens || !is_plain) => Origin::Half,
            Type::Mask if is_plain => Origin::Mask,
            _ if is_plain && is_vector => Origin::InPlace,
            _ if is_plain && !is_wide => Origin::Word,
            _ if !is_plain && !matches!(ty, Type::B32 | Type::F32 | Type::F64) => return None,
            _ if is_vector => Origin::ModifiedVector,
            _ => Origin::Scalar,
        };
        let halves = if ty.is_16_bit() { 1 << u8::from(is_high) } else { BOTH_HALVES };
        let halves_read = if is_vector { halves } else { 0 };
        Some(Self { origin, register, is_wide, is_high, widens, abs, neg, halves_read, constant })
    }

    /// The input's rows, built in `spare` unless they can be read in place.
    #[inline(always)]
    fn rows<'a>(&self, wave: &'a Wave, half: usize, spare: &'a mut Rows) -> &'a Rows {
        if self.origin == Origin::InPlace {
            return wave.rows(self.register, half);
        }
        if self.origin == Origin::Word {
            spare[0] = Row::splat(wave.sgpr(self.register) | self.constant[0]);
            return spare;
        }
        let value = wave.pair(self.register) | join(self.constant[0], self.constant[1]);
        if self.origin == Origin::Mask {
            spare[0] = Row::from_mask(half_of(value, half));
            return spare;
        }
        if self.origin == Origin::Half {
            let mut row = if self.halves_read != 0 {
                *wave.row(self.register, half)
            } else {
                Row::splat(value as u32)
            };
            let (cleared, flipped) = (u32::from(self.abs) << 15, u32::from(self.neg) << 15);
            row.update(|value| value >> (16 * u32::from(self.is_high)) & !cleared ^ flipped);
            if self.widens {
                row.update(|value| Half(value as u16).single().to_bits());
            }
            spare[0] = row;
            return spare;
        }
        if self.origin == Origin::Scalar {
            (spare[0], spare[1]) = (Row::splat(value as u32), Row::splat((value >> 32) as u32));
        } else {
            spare[..2].copy_from_slice(&wave.rows(self.register, half)[..2]);
        }
        let (cleared, flipped) = (u32::from(self.abs) << 31, u32::from(self.neg) << 31);
        spare[usize::from(self.is_wide)].update(|value| value & !cleared ^ flipped);
        spare
    }
}

impl Direct {
    /// `None` if `vector` needs the general pipeline.
    pub(crate) fn new(vector: &Vector) -> Option<Self> {
        let operation = &vector.operation;
        let is_plain = vector.dpp.is_none()
            && !vector.clamps_float()
            && vector.output_modifier == 0
            && operation.sources.len() <= 3
            && operation.result != Some(Type::B128)
            && operation.denormals != Denormals::Flushed
            && !matches!(operation.form, Form::Relative(_) | Form::Move(_));
        if !is_plain {
            return None;
        }
        let result_half = match (vector.select, vector.unused) {
            (Select::Dword, _) => None,
            (Select::Word(word), Unused::Preserve) => Some(word),
            _ => return None,
        };
        let mut inputs = [Input::UNUSED; 3];
        for (index, source) in vector.sources.iter().flatten().enumerate() {
            inputs[index] = Input::new(source, operation.sources[index])?;
        }
        let formats =
            operation.sources.iter().chain(&operation.result).filter_map(|ty| ty.format());
        let to_exec =
            if operation.form == Form::CompareToExec { sgpr::EXEC } else { sgpr::DISCARD };
        Some(Self {
            run: operation.run,
            mode_bits: formats.fold(Mode::GPR_INDEXING | Mode::SKIP_VECTOR, |bits, format| {
                bits | Mode::bits_for(format)
            }),
            inputs,
            destination: vector.destination,
            result_dwords: operation.result.map_or(0, Type::dwords),
            result_half,
            clamp: vector.clamp,
            mask_destinations: operation
                .flags
                .then(|| [vector.mask_destination.unwrap_or(sgpr::DISCARD), to_exec]),
            parameter: operation.parameter,
        })
    }

    /// For operations whose operands take one register each.
    pub(crate) fn reads_result_of(&self, other: &Self) -> bool {
        let written = other.result_half.map_or(BOTH_HALVES, |word| 1 << word);
        self.inputs
            .iter()
            .any(|input| input.register == other.destination && input.halves_read & written != 0)
    }

    #[inline(always)]
    pub(crate) fn suits(&self, mode: Mode) -> bool {
        (mode.0 ^ Mode::PLAIN) & self.mode_bits == 0
    }

    /// Runs the operation, in a wave whose mode [`suits`](Self::suits) it.
    #[inline(always)]
    pub(crate) fn execute(&self, wave: &mut Wave, alu: &mut Alu) {
        let exec = wave.exec();
        let mut flags = u64::from(self.execute_half(wave, alu, 0, half_of(exec, 0)));
        if half_of(exec, 1) != 0 {
            flags |= u64::from(self.execute_half(wave, alu, 1, half_of(exec, 1))) << LANES;
        }
        if let Some([first, second]) = self.mask_destinations {
            wave.set_mask(first, flags);
            wave.set_mask(second, flags);
        }
    }

    /// Returns the flags of `lanes`.
    #[inline(always)]
    fn execute_half(&self, wave: &mut Wave, alu: &mut Alu, half: usize, lanes: u32) -> u32 {
        let [a, b, c, unused] = &mut alu.sources;
        let [first, second, third] = &self.inputs;
        let sources = [
            first.rows(wave, half, a),
            second.rows(wave, half, b),
            third.rows(wave, half, c),
            unused,
        ];
        let context = Context {
            mode: wave.mode,
            clamp: self.clamp,
            parameter: self.parameter,
            lane: (half * LANES) as u32,
        };
        (self.run)(&Inputs { sources, context }, &mut alu.outputs);

        let (rows, result) = (wave.rows_mut(self.destination, half), &alu.outputs.result);
        if let Some(word) = self.result_half {
            rows[0].merge_half(result[0], lanes, word);
        } else if self.result_dwords > 0 {
            rows[0].merge(&result[0], lanes, u32::MAX);
            if self.result_dwords > 1 {
                rows[1].merge(&result[1], lanes, u32::MAX);
            }
        }
        if self.mask_destinations.is_some() { alu.outputs.flags.to_mask() & lanes } else { 0 }
    }
}
