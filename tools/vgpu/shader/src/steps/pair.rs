//! Two vector operations in one instruction: the halves of a packed operation, or a dual issue.

use crate::instruction::{Modifiers, Operand, Select, Source, Type, Vector};
use crate::operation::packed;

/// Both read before either writes. These have that effect one after another, if any do.
pub(super) fn in_order(name: &str, [x, y]: &[Vector; 2]) -> Option<Vec<Vector>> {
    match both_halves(name, x, y) {
        Some(both) => Some(vec![both]),
        None if !reads_result(y, x) => Some(vec![x.clone(), y.clone()]),
        None if !reads_result(x, y) => Some(vec![y.clone(), x.clone()]),
        None => None,
    }
}

/// One operation on whole registers that does what `low` and `high` do.
fn both_halves(name: &str, low: &Vector, high: &Vector) -> Option<Vector> {
    let operation = packed::find(name)?;
    let mut both = Vector { operation, select: Select::Dword, ..low.clone() };
    for (source, high) in both.sources.iter_mut().flatten().zip(high.sources.iter().flatten()) {
        let (Select::Word(first), Select::Word(second)) =
            (source.modifiers.select, high.modifiers.select)
        else {
            return None;
        };
        let (select, neg_high) = (Select::Words(first, second), high.modifiers.neg);
        source.ty = Type::PackedF16;
        source.modifiers = Modifiers { select, neg_high, ..source.modifiers };
    }
    Some(both)
}

/// For operations whose results take one register each.
fn reads_result(reader: &Vector, writer: &Vector) -> bool {
    reader.sources.iter().flatten().any(|&Source { operand, ty, modifiers }| {
        let Operand::Vgpr(register) = operand else { return false };
        match (ty, modifiers.select, writer.select) {
            (Type::PackedF32, Select::Word(by), _) => {
                register.wrapping_add(by) == writer.destination
            }
            (_, Select::Word(read), Select::Word(written)) if read != written => false,
            _ => register == writer.destination,
        }
    })
}
