//! Where the elements of a matrix instruction's operands are.
//!
//! The lowest bits of a lane's number are always the row of A, or the column of B and of the result. In A and B the
//! block comes next. What remains is in the tables here, as patterns of a [`Placement`]. They follow AMD's
//! matrix instruction calculator, and for gfx950 its manual of CDNA4 and its emulator, rocjitsu.

use super::Shape;
use super::placement::Placement;
use crate::element::Element;
use crate::target::{Design, Family};

pub(crate) struct Layout {
    /// The terms of each sum, in A and in B. A sparse A has half as many as B.
    pub factors: [Placement; 2],
    /// The result's rows, block after block. The addend's are the same.
    pub result: Placement,
    /// Each 16 lanes have a whole copy of A and B, from which they compute their own part of the result.
    pub has_copies: bool,
    /// Two where a 16-bit result has a register for itself, and otherwise one.
    pub result_stride: usize,
}

/// By a block's size, the number of blocks and the result's bits: the lanes over which the terms are spread once
/// they have filled a lane, and the result's rows and blocks.
const CDNA: [((usize, usize, usize), &str, &str); 7] = [
    ((32, 1, 32), "5", "ss5ss"),
    ((32, 2, 32), "", "ss5sss"),
    ((16, 1, 32), "45", "ss45"),
    ((16, 4, 32), "", "ss45ss"),
    ((4, 16, 32), "", "ss2345"),
    ((16, 1, 64), "45", "45ss"),
    ((4, 4, 64), "45", "4523"),
];

/// The result's rows, in waves of 32 and of 64 lanes. gfx1170 has gfx12's layouts.
const GFX11_ROWS: [&str; 2] = ["4sss", "45ss"];
const GFX12_ROWS: [&str; 2] = ["sss4", "ss54"];

/// The terms of A and of B, in waves of 32 and of 64 lanes.
type Terms = [[&'static str; 2]; 2];

/// By sparsity, an element's bits and the number of terms.
#[rustfmt::skip]
const GFX12_TERMS: [((bool, usize, usize), Terms); 8] = [
    ((false, 16, 16), [["ss4s",  "ss4s"],   ["ss45",  "ss45"]]),
    ((false,  8, 16), [["sss4",  "sss4"],   ["ss54",  "ss54"]]),
    ((false,  4, 16), [["sss4",  "sss4"],   ["sss4",  "sss4"]]),
    ((false,  4, 32), [["ssss4", "ssss4"],  ["sss54", "sss54"]]),
    ((true,  16, 32), [["ss4s",  "sss4s"],  ["ss45",  "sss45"]]),
    ((true,   8, 32), [["sss4",  "ssss4"],  ["ss54",  "sss54"]]),
    ((true,   4, 32), [["sss4",  "ssss4"],  ["sss4",  "sss54"]]),
    ((true,   4, 64), [["ssss4", "sssss4"], ["sss54", "ssss54"]]),
];

impl Layout {
    /// The layout in a wave of this many `halves`.
    pub(super) fn new(shape: &Shape, design: &Design, halves: usize) -> Self {
        let has_copies = design.copies_matrices;
        let (factors, result) = match design.family {
            _ if has_copies => (["ssss"; 2].map(Placement::new), GFX11_ROWS[halves - 1]),
            Family::Gfx11 | Family::Gfx12 => {
                let key = (shape.is_sparse, shape.factors[0].bits(), shape.depth);
                let (_, terms) =
                    GFX12_TERMS.iter().find(|row| row.0 == key).expect("a listed shape");
                (terms[halves - 1].map(Placement::new), GFX12_ROWS[halves - 1])
            }
            _ => {
                let key = (shape.size, shape.blocks, shape.result.bits());
                let &(_, lanes, rows) =
                    CDNA.iter().find(|row| row.0 == key).expect("a listed shape");
                let [a, b] = shape.factors;
                let stored = shape.depth >> u8::from(shape.is_sparse);
                ([cdna_terms(a, stored, lanes), cdna_terms(b, shape.depth, lanes)], rows)
            }
        };
        let result_stride = if has_copies { 32 / shape.result.bits() } else { 1 };
        Self { factors, result: Placement::new(result), has_copies, result_stride }
    }

    /// The registers that the result takes.
    pub(crate) fn result_dwords(&self, element: Element) -> u8 {
        element.dwords(self.result.slots * self.result_stride)
    }
}

/// Each lane has consecutive terms. But an operand of eight registers is two of four, one after the other.
fn cdna_terms(element: Element, terms: usize, lanes: &str) -> Placement {
    let slots = terms >> lanes.len();
    let (run, rest) = if element.dwords(slots) == 8 { (slots / 2, "s") } else { (slots, "") };
    Placement::new(&["s".repeat(run.ilog2() as usize).as_str(), lanes, rest].concat())
}
