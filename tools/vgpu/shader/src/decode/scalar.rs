//! The scalar ALU formats: SOP1, SOP2, SOPC, SOPK and SOPP.

use super::{Decoded, Decoder, Reject};
use crate::bits::field;
use crate::instruction::{Kind, Operand, Scalar, ScalarEncoding, Type, sgpr};
use crate::operation::scalar::{self, Control, Effect};

impl Decoder<'_> {
    pub(super) fn scalar(&mut self, word: u32) -> Decoded<Kind> {
        let (format, opcode, encoding) = match field(word, 23, 7) {
            0x7f => ("sopp", field(word, 16, 7), ScalarEncoding::Program),
            0x7e => ("sopc", field(word, 16, 7), ScalarEncoding::Registers),
            0x7d => ("sop1", field(word, 8, 8), ScalarEncoding::Registers),
            0x60.. => ("sopk", field(word, 23, 5), ScalarEncoding::Immediate),
            opcode => ("sop2", opcode, ScalarEncoding::Registers),
        };
        let name = self.opcode(format, opcode)?;
        if name.starts_with("v_") {
            return self.scalar_float(name, word);
        }
        let operation = scalar::find(name).ok_or(Reject::Unsupported)?;
        let register = field(word, 16, 7);
        let destination =
            operation.result.map_or(Ok(sgpr::DISCARD), |ty| self.sgpr(register, ty.dwords()))?;

        let mut immediate = word as u16;
        let mut sources = [Operand::NULL; 2];
        if encoding == ScalarEncoding::Immediate {
            let extended =
                if name.ends_with("u32") { immediate.into() } else { immediate as i16 as u32 };
            sources = match operation.sources[0] {
                _ if name == "s_setreg_imm32_b32" => {
                    [Operand::literal(self.literal()?), Operand::NULL]
                }
                Some(ty) if operation.result.is_none() => {
                    [self.source(register, ty)?, Operand::literal(extended)]
                }
                _ => [Operand::literal(extended), Operand::NULL],
            };
        } else {
            for (index, ty) in operation.sources.into_iter().enumerate() {
                let code = field(word, 8 * index as u32, 8);
                sources[index] = ty.map_or(Ok(Operand::NULL), |ty: Type| self.source(code, ty))?;
            }
        }
        if encoding == ScalarEncoding::Registers {
            // Two instructions have a number where a source would be.
            let is_message = matches!(operation.effect, Effect::Control(Control::MessageWithReply));
            immediate = field(word, if is_message { 0 } else { 8 }, 8) as u16;
        }
        Ok(Kind::Scalar(Scalar { operation, encoding, destination, sources, immediate }))
    }
}
