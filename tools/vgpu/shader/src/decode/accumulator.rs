//! The copies to and from accumulation registers.

use super::operand::VGPR;
use super::{Decoded, Decoder, Reject};
use crate::instruction::{AccumulatorMove, Kind, Operand, Type};

impl Decoder<'_> {
    /// `name` starts with `v_accvgpr_`, and `source` is an operand's code.
    pub(super) fn accumulator_move(
        &mut self,
        name: &str,
        source: u32,
        destination: u32,
    ) -> Decoded<Kind> {
        let (reads_accumulator, writes_accumulator) =
            (!name.contains("write"), !name.contains("read"));
        let source = if reads_accumulator {
            Operand::Vgpr(source.checked_sub(VGPR).ok_or(Reject::Illegal)? as u8)
        } else {
            self.source_without_literal(source, Type::B32)?
        };
        let destination =
            if writes_accumulator { destination as u8 } else { self.vgpr(destination, 1) };
        Ok(Kind::Accumulator(AccumulatorMove {
            source,
            destination,
            reads_accumulator,
            writes_accumulator,
        }))
    }
}
