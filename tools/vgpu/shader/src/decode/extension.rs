//! The word that can follow a vector instruction: SDWA, which selects parts of registers, or DPP, which permutes lanes.

use super::operand::VGPR;
use super::vector::Fields;
use super::{Decoded, Decoder, Reject};
use crate::bits::{bit, field};
use crate::instruction::{Dpp, Modifiers, RowControl, Select, Type, Unused, VectorEncoding};
use crate::operation::vector::{Form, Operation};
use crate::target::{Accumulators, Family};

/// Codes of the first source which say that another word follows.
const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;
pub(super) const SDWA: u32 = 249;
const DPP16: u32 = 250;

pub(super) fn announces_dpp(code: u32) -> bool {
    matches!(code, DPP8 | DPP8_FETCH_INACTIVE | DPP16)
}

fn is_narrow(ty: &Type) -> bool {
    ty.dwords() == 1 || *ty == Type::Mask
}

fn is_extensible(operation: &Operation) -> bool {
    !matches!(operation.form, Form::MultiplyByLiteral | Form::AddLiteral | Form::Move(_))
}

impl Decoder<'_> {
    pub(super) fn sdwa(&mut self, operation: &Operation, fields: &mut Fields) -> Decoded<()> {
        let is_gfx8 = self.family == Family::Gfx8;
        // Conversions from 8-bit floats select only in their source.
        let fills_result = matches!(operation.form, Form::FromByte | Form::FromBytes);
        let fits = fills_result || operation.sources.iter().chain(&operation.result).all(is_narrow);
        if !fits || !is_extensible(operation) || operation.form == Form::Accumulate && !is_gfx8 {
            return Err(Reject::Illegal);
        }
        let word = self.word()?;
        let select = |low| match field(word, low, 3) as u8 {
            byte @ 0..4 => Ok(Select::Byte(byte)),
            word @ 4..6 => Ok(Select::Word(word - 4)),
            6 => Ok(Select::Dword),
            _ => Err(Reject::Illegal),
        };
        fields.encoding = VectorEncoding::Sdwa;
        fields.codes[0] = VGPR + field(word, 0, 8);
        for (index, low) in [16, 24].into_iter().enumerate().take(operation.sources.len()) {
            let (sign_extend, neg, abs) =
                (bit(word, low + 3), bit(word, low + 4), bit(word, low + 5));
            fields.modifiers[index] =
                Modifiers { select: select(low)?, sign_extend, neg, abs, neg_high: false };
            if bit(word, low + 7) && !is_gfx8 {
                fields.codes[index] -= VGPR;
            }
        }
        if operation.result.is_some() && !fills_result {
            let unused = [Unused::Zero, Unused::SignExtend, Unused::Preserve];
            fields.select = select(8)?;
            fields.unused = *unused.get(field(word, 11, 2) as usize).ok_or(Reject::Illegal)?;
        }
        if is_gfx8 {
            fields.clamp = bit(word, 13);
        } else if operation.result.is_some() {
            (fields.clamp, fields.output_modifier) = (bit(word, 13), field(word, 14, 2));
        } else if bit(word, 15) {
            fields.mask_destination = field(word, 8, 7);
        }
        Ok(())
    }

    /// Reads the DPP word, if the first source's code announces one.
    pub(super) fn dpp(&mut self, operation: &Operation, fields: &mut Fields) -> Decoded<()> {
        let code = fields.codes[0];
        let is_dpp8 = matches!(code, DPP8 | DPP8_FETCH_INACTIVE) && self.family >= Family::Gfx10;
        if code != DPP16 && !is_dpp8 {
            return Ok(());
        }
        let fits = operation.sources.iter().chain(&operation.result).all(is_narrow);
        if !is_extensible(operation) || !(fits || self.broadcasts_in_rows()) {
            return Err(Reject::Illegal);
        }
        let word = self.word()?;
        fields.codes[0] = VGPR + field(word, 0, 8);
        if is_dpp8 {
            fields.dpp = Some(Dpp::Eights {
                selectors: word >> 8,
                fetch_inactive: code == DPP8_FETCH_INACTIVE,
            });
            return Ok(());
        }
        if fields.encoding == VectorEncoding::Short {
            for (modifiers, low) in fields.modifiers.iter_mut().zip([20, 22]) {
                let (neg, abs) = (bit(word, low), bit(word, low + 1));
                *modifiers = Modifiers { neg, abs, neg_high: neg, ..Modifiers::NONE };
            }
        }
        let control = self.row_control(field(word, 8, 9))?;
        if !fits && !matches!(control, RowControl::Share(_)) {
            return Err(Reject::Illegal);
        }
        fields.dpp = Some(Dpp::Rows {
            control,
            fetch_inactive: bit(word, 18) && self.family >= Family::Gfx10,
            zero_invalid: bit(word, 19),
            bank_mask: field(word, 24, 4) as u8,
            row_mask: field(word, 28, 4) as u8,
        });
        Ok(())
    }

    /// `row_newbcast`, the one control that 64-bit operands can have, came with the unified register file.
    fn broadcasts_in_rows(&self) -> bool {
        self.design.accumulators == Accumulators::Unified
    }

    fn row_control(&self, code: u32) -> Decoded<RowControl> {
        let amount = code as u8 & 15;
        Ok(match (code, self.family.is_gcn()) {
            (..=0xff, _) => RowControl::Quad(code as u8),
            (0x101..=0x10f, _) => RowControl::ShiftLeft(amount),
            (0x111..=0x11f, _) => RowControl::ShiftRight(amount),
            (0x121..=0x12f, _) => RowControl::RotateRight(amount),
            (0x130, true) => RowControl::WaveShiftLeft,
            (0x134, true) => RowControl::WaveRotateLeft,
            (0x138, true) => RowControl::WaveShiftRight,
            (0x13c, true) => RowControl::WaveRotateRight,
            (0x140, _) => RowControl::Mirror,
            (0x141, _) => RowControl::HalfMirror,
            (0x142, true) => RowControl::Broadcast15,
            (0x143, true) => RowControl::Broadcast31,
            (0x150..0x160, false) => RowControl::Share(amount),
            (0x150..0x160, true) if self.broadcasts_in_rows() => RowControl::Share(amount),
            (0x160..0x170, false) => RowControl::Xor(amount),
            _ => return Err(Reject::Illegal),
        })
    }
}
