//! Half-precision arithmetic on both halves of a register at once, with the host's own conversions.
//!
//! These round to nearest and keep denormals. In any other mode, each half runs as an operation of its own.

use super::lanes::rowwise;
use super::vector::Operation;
use crate::float::Half;
use crate::instruction::Type;
use crate::row::LANES;

/// Each `$body` gives a value that one more rounding to nearest makes right.
macro_rules! on_halves {
    (|$($source:ident),*| $body:expr) => {
        rowwise!(
            widest ([$(on_halves!(@type $source)),*].as_slice(), Some(Type::PackedF16), false),
            |[$($source,)* ..], outputs, context, vectors| {
                $(let $source = vectors.widen(&$source[0].halves());)*
                let mut singles = [0.0; 2 * LANES];
                for (index, single) in singles.iter_mut().enumerate() {
                    $(let $source = $source[index];)*
                    *single = $body;
                }
                outputs.result[0].set_halves(vectors.narrow(&singles, context.mode.saturates()));
            }
        )
    };
    (@type $source:ident) => { Type::PackedF16 };
}

/// The operation on whole registers for the packed instruction called `name`, if it has one.
pub(crate) fn find(name: &str) -> Option<Operation> {
    Some(match name {
        "v_pk_add_f16" => on_halves!(|a, b| a + b),
        "v_pk_mul_f16" => on_halves!(|a, b| a * b),
        "v_pk_fma_f16" | "v_pk_fmac_f16" => on_halves!(|a, b, c| Half::sum_to_odd(a * b, c)),
        _ => return None,
    })
}
