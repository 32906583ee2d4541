//! Matrix instructions. They are VOP3P, but CDNA gives most of its fields other meanings.
//!
//! How many registers an operand has can depend on the wave's size, so they are checked when they are used.

use super::operand::VGPR;
use super::{Decoded, Decoder, Reject};
use crate::bits::{bit, field};
use crate::element::Element;
use crate::instruction::{Kind, Operand, Type};
use crate::matrix::{Matrix, Options, Registers, Scale, Shape};
use crate::target::Accumulators;

/// What `cbsz` and `blgp` choose, in an instruction with the suffix `f8f6f4`.
const FORMATS: [&str; 5] = ["fp8", "bf8", "fp6", "bf6", "fp4"];

fn vector_register(code: u32) -> Decoded<u8> {
    code.checked_sub(VGPR).map(|number| number as u8).ok_or(Reject::Illegal)
}

impl Decoder<'_> {
    pub(super) fn matrix(&mut self, shape: Shape, first: u32, second: u32) -> Decoded<Kind> {
        let matrix = if self.family.is_gcn() {
            self.mfma(shape, first, second)?
        } else {
            self.wmma(shape, first, second)?
        };
        Ok(Kind::Matrix(Box::new(matrix)))
    }

    /// `v_mfma_ld_scale_b32` and the product that follows it, which together are one instruction.
    pub(super) fn scaled_matrix(&mut self, first: u32, second: u32) -> Decoded<Kind> {
        let (prefix, third) = (self.name, self.word()?);
        let name = self.opcode("vop3p", field(third, 16, 7)).unwrap_or_default();
        // The lowest bit of `abid` makes a product heed the scales.
        let is_pair = third >> 23 == first >> 23 && name.ends_with("f8f6f4") && bit(third, 11);
        let Some(shape) = Shape::find(name).filter(|_| is_pair) else {
            (self.name, self.size) = (prefix, self.size - 4);
            return Err(Reject::Unsupported);
        };
        let fourth = self.word()?;
        let mut matrix = self.mfma(shape, third & !(1 << 11), fourth)?;
        let mut scale = |index: u32| {
            let operand = self.source_without_literal(field(second, 9 * index, 9), Type::F32)?;
            let byte = field(first, 11 + index, 1) | field(second, 27 + index, 1) << 1;
            match operand {
                // The manual describes only these.
                Operand::Vgpr(_) | Operand::Constant { code: 128 | 240..=248, .. } => {
                    Ok(Scale { operand, byte: byte as u8 })
                }
                _ => Err(Reject::Unsupported),
            }
        };
        matrix.options.scales = Some([scale(0)?, scale(1)?]);
        Ok(Kind::Matrix(Box::new(matrix)))
    }

    fn mfma(&mut self, mut shape: Shape, first: u32, second: u32) -> Decoded<Matrix> {
        let controls @ [cbsz, abid, blgp] =
            [field(first, 8, 3), field(first, 11, 4), field(second, 29, 3)].map(|bits| bits as u8);
        let mut options = Options {
            flushes: self.design.flushes_16_bit_matrices && shape.factors[0].bits() == 16,
            ..Options::default()
        };
        let is_described = if shape.is_sparse {
            let set = if cbsz & 3 == 0 { abid } else { 0 };
            options.indices = Some((self.index_register(second)?, set));
            blgp == 0
        } else if self.name.ends_with("f8f6f4") {
            for (element, code) in shape.factors.iter_mut().zip([cbsz, blgp]) {
                let name = FORMATS.get(usize::from(code)).ok_or(Reject::Illegal)?;
                *element = Element::find(name).expect("a known format");
            }
            abid == 0
        } else if shape.result == Element::F64 {
            options.negates = [0, 1].map(|factor| [bit(blgp.into(), factor); 2]);
            options.negates_addend = bit(blgp.into(), 2);
            cbsz == 0 && abid == 0 && (blgp == 0 || self.design.negates_f64_matrices)
        } else {
            (options.broadcast, options.lane_pattern) = ([cbsz, abid], blgp);
            1 << cbsz <= shape.blocks && abid >> cbsz == 0
        };
        let in_accumulators = self.design.accumulators == Accumulators::Separate || bit(first, 15);
        let files = [bit(second, 27), bit(second, 28), in_accumulators];
        let mut matrix = self.operands(shape, options, files, first, second)?;
        matrix.controls = controls;
        if is_described { Ok(matrix) } else { Err(Reject::Unsupported) }
    }

    fn wmma(&mut self, mut shape: Shape, first: u32, second: u32) -> Decoded<Matrix> {
        let (op_sel, neg_low, neg_high) =
            (field(first, 11, 3), field(second, 29, 3), field(first, 8, 3));
        let mut options = Options::default();
        // The bits of `op_sel`, `neg_lo` and `neg_hi` that mean something to this shape.
        let (mut selects, mut lows, mut highs) = (0, 0, 0);
        let is_integer = matches!(shape.result, Element::Integer { .. });
        for (index, element) in (0..).zip(&mut shape.factors) {
            if let Element::Integer { signed, .. } = element {
                // rocBLAS also sets the addend's bit, which therefore cannot negate an integer.
                (*signed, lows) = (bit(neg_low, index), if shape.is_sparse { 3 } else { 7 });
            } else if element.bits() == 16 {
                options.negates[index as usize] = [bit(neg_low, index), bit(neg_high, index)];
                (lows, highs) = (3, 3);
            }
        }
        if shape.is_sparse {
            (options.indices, selects) = (Some((self.index_register(second)?, op_sel as u8)), 3);
        } else if !is_integer {
            (options.negates_addend, options.abs_addend) = (bit(neg_low, 2), bit(neg_high, 2));
            (lows, highs) = (lows | 4, highs | 4);
        }
        if self.design.copies_matrices && shape.result.bits() == 16 {
            (options.high_half, selects) = (bit(op_sel, 2), 4);
        }
        options.clamp = bit(first, 15);
        let mut matrix = self.operands(shape, options, [false; 3], first, second)?;
        matrix.controls = [neg_high, op_sel, neg_low].map(|bits| bits as u8);
        let undescribed = op_sel & !selects | neg_low & !lows | neg_high & !highs;
        if undescribed == 0 && (is_integer || !options.clamp) {
            Ok(matrix)
        } else {
            Err(Reject::Unsupported)
        }
    }

    fn index_register(&mut self, second: u32) -> Decoded<u8> {
        vector_register(field(second, 18, 9)).map(|number| self.vgpr(number.into(), 1))
    }

    /// `in_accumulators` is for A, for B, and for both the addend and the result.
    fn operands(
        &mut self,
        shape: Shape,
        options: Options,
        in_accumulators: [bool; 3],
        first: u32,
        second: u32,
    ) -> Decoded<Matrix> {
        let factor = |index: usize| {
            let first = vector_register(field(second, 9 * index as u32, 9))?;
            Ok(Registers { first, are_accumulators: in_accumulators[index] })
        };
        let factors = [factor(0)?, factor(1)?];
        let destination = Registers { first: first as u8, are_accumulators: in_accumulators[2] };
        let addend = match field(second, 18, 9) {
            _ if shape.is_sparse => Operand::Vgpr(destination.first),
            code @ (128..=208 | 240..=248) => self.source(code, shape.result.ty())?,
            code => Operand::Vgpr(vector_register(code)?),
        };
        Ok(Matrix::new(self.design, shape, factors, addend, destination, options))
    }
}
