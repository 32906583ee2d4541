//! The short way through the vector ALU, for operations in their plain forms.
//!
//! The general pipeline copies every source and decides about every modifier as it goes, which costs far more
//! than the arithmetic. Here the decoder has decided, and registers are read in place.

use crate::bits::join;
use crate::instruction::{Modifiers, Operand, Select, Source, Type, Vector, sgpr};
use crate::mode::Mode;
use crate::operation::lanes::{Alu, Context, Inputs};
use crate::operation::vector::{Denormals, Form, Run};
use crate::row::{LANES, Row, Rows};
use crate::wave::{Wave, half_of};

#[derive(Clone, Copy)]
pub(crate) struct Direct {
    run: Run,
    /// The bits of the mode register that must be as in [`Mode::PLAIN`].
    mode_bits: u32,
    inputs: [Input; 3],
    destination: u8,
    result_dwords: u8,
    /// Where the flags go, if there are any: a scalar register or nowhere, and the execution mask or nowhere.
    mask_destinations: Option<[u8; 2]>,
    parameter: u8,
}

#[derive(Clone, Copy)]
struct Input {
    origin: Origin,
    register: u8,
    is_wide: bool,
    abs: bool,
    neg: bool,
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
}

impl Input {
    /// Any vector register serves as a source that the operation does not read.
    const UNUSED: Self = Self {
        origin: Origin::InPlace,
        register: 0,
        is_wide: false,
        abs: false,
        neg: false,
        constant: [0; 2],
    };

    fn new(source: &Source) -> Option<Self> {
        let Modifiers { select, abs, neg, neg_high, .. } = source.modifiers;
        let (is_plain, is_wide) = (!(abs || neg || neg_high), source.ty.dwords() == 2);
        let has_top_sign = matches!(source.ty, Type::B32 | Type::F32 | Type::F64);
        if select != Select::Dword || source.ty == Type::B128 || !(is_plain || has_top_sign) {
            return None;
        }
        let (register, constant) = match source.operand {
            Operand::Vgpr(number) | Operand::Sgpr(number) => (number, [0; 2]),
            Operand::Constant { low, high, .. } => (sgpr::ZERO, [low, high]),
            Operand::State(_) => return None,
        };
        let origin = match source.operand {
            Operand::Vgpr(_) if is_plain => Origin::InPlace,
            Operand::Vgpr(_) => Origin::ModifiedVector,
            _ if source.ty == Type::Mask => Origin::Mask,
            _ if is_plain && !is_wide => Origin::Word,
            _ => Origin::Scalar,
        };
        Some(Self { origin, register, is_wide, abs, neg, constant })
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
            && vector.select == Select::Dword
            && !vector.clamp
            && vector.output_modifier == 0
            && operation.sources.len() <= 3
            && operation.result != Some(Type::B128)
            && operation.denormals != Denormals::Flushed
            && !matches!(operation.form, Form::Relative(_) | Form::Move(_));
        if !is_plain {
            return None;
        }
        let mut inputs = [Input::UNUSED; 3];
        for (input, source) in inputs.iter_mut().zip(vector.sources.iter().flatten()) {
            *input = Input::new(source)?;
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
            mask_destinations: operation
                .flags
                .then(|| [vector.mask_destination.unwrap_or(sgpr::DISCARD), to_exec]),
            parameter: operation.parameter,
        })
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
            clamp: false,
            parameter: self.parameter,
            lane: (half * LANES) as u32,
        };
        (self.run)(&Inputs { sources, context }, &mut alu.outputs);

        let (rows, result) = (wave.rows_mut(self.destination, half), &alu.outputs.result);
        if self.result_dwords > 0 {
            rows[0].merge(&result[0], lanes, u32::MAX);
            if self.result_dwords > 1 {
                rows[1].merge(&result[1], lanes, u32::MAX);
            }
        }
        if self.mask_destinations.is_some() { alu.outputs.flags.to_mask() & lanes } else { 0 }
    }
}
