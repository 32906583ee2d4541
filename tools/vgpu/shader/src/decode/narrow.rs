//! The conversions that scale or round stochastically. They are VOP3, with operands of up to 32 registers.

use super::extension::announces_dpp;
use super::{Decoded, Decoder, Reject};
use crate::bits::{bit, field};
use crate::instruction::{Conversion, Kind, Modifiers, Operand, Source, Type};
use crate::operation::narrow::Operation;

impl Decoder<'_> {
    pub(super) fn conversion(
        &mut self,
        operation: Operation,
        first: u32,
        second: u32,
    ) -> Decoded<Kind> {
        if announces_dpp(field(second, 0, 9)) && !self.family.is_gcn() {
            self.word()?;
            return Err(Reject::Unsupported);
        }
        let (from, dwords) = (operation.from, operation.source_dwords());
        let slots = operation.count / operation.value_sources;
        let value_type = match from.ty() {
            Type::F16 if slots > 1 => Type::PackedF16,
            Type::Bf16 if slots > 1 => Type::PackedBf16,
            Type::F32 if slots > 1 => Type::PackedF32,
            ty => ty,
        };
        let mut types = vec![(value_type, dwords); operation.value_sources];
        types.extend(operation.is_stochastic.then_some((Type::B32, 1)));
        types.extend(operation.is_scaled.then_some((Type::F32, 1)));

        // Neither the clamp nor the output modifier is described for these.
        let mut is_described = !bit(first, 15) && field(second, 27, 2) == 0;
        let mut sources = Vec::new();
        for (index, (ty, dwords)) in (0..).zip(types) {
            let code = field(second, 9 * index, 9);
            let operand = if self.family.is_gcn() {
                self.source_without_literal(code, ty)?
            } else {
                self.source(code, ty)?
            };
            match operand {
                Operand::Vgpr(number) => _ = self.vgpr(number.into(), dwords),
                _ => is_described &= dwords == 1,
            }
            let (abs, neg) = (bit(first, 8 + index), bit(second, 29 + index));
            is_described &= !(abs || neg) || matches!(ty, Type::F32 | Type::F16 | Type::Bf16);
            sources.push(Source {
                operand,
                ty,
                modifiers: Modifiers { abs, neg, ..Modifiers::NONE },
            });
        }
        if !is_described {
            return Err(Reject::Unsupported);
        }

        // `op_sel` chooses the byte or the half of an operand that is less than a register.
        let op_sel = field(first, 11, 4);
        let part = |bits, byte: u32, half: bool| match bits {
            8 => byte as usize,
            16 => usize::from(half),
            _ => 0,
        };
        let Operation { to, count, .. } = operation;
        Ok(Kind::Conversion(Box::new(Conversion {
            operation,
            sources,
            destination: self.vgpr(field(first, 0, 8), operation.result_dwords()),
            first_read: slots * part(slots * from.bits(), op_sel & 3, bit(op_sel, 0)),
            first_written: count * part(count * to.bits(), op_sel >> 2, bit(op_sel, 3)),
            op_sel: op_sel as u8,
        })))
    }
}
