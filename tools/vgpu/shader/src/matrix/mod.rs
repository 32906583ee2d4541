//! Matrix instructions, with which a whole wave computes A × B + C, and the loads that feed them.

mod layout;
mod placement;
mod transposition;

pub(crate) use self::layout::Layout;
pub(crate) use self::placement::{Placement, WAVE};
pub(crate) use self::transposition::Transposition;
use crate::element::Element;
use crate::instruction::Operand;
use crate::target::Design;

/// What a mnemonic says about a product.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// The rows of a result, and its columns.
    pub size: usize,
    /// The columns of A, and the rows of B.
    pub depth: usize,
    /// How many independent products there are.
    pub blocks: usize,
    /// A has only two of each four columns, and a register of indices says which.
    pub is_sparse: bool,
    pub factors: [Element; 2],
    pub result: Element,
}

impl Shape {
    /// The shape of the instruction called `name`. Where the encoding chooses the formats, this has `fp8`.
    pub(crate) fn find(name: &str) -> Option<Self> {
        let words: Vec<&str> = name.split('_').collect();
        let ["v", unit, result, dimensions, ref rest @ ..] = words[..] else { return None };
        let is_sparse = match unit {
            "mfma" | "wmma" => false,
            "smfmac" | "swmmac" => true,
            _ => return None,
        };
        let blocks = rest.first()?.strip_suffix('b').and_then(|count| count.parse().ok());
        let factor = |name: &str| Element::find(if name == "f8f6f4" { "fp8" } else { name });
        Some(Self {
            size: dimensions.split_once('x')?.0.parse().ok()?,
            depth: dimensions.rsplit_once('x')?.1.parse().ok()?,
            blocks: blocks.unwrap_or(1),
            is_sparse,
            factors: [factor(rest.get(usize::from(blocks.is_some()))?)?, factor(rest.last()?)?],
            result: Element::find(result)?,
        })
    }
}

/// The first of an operand's registers.
#[derive(Clone, Copy)]
pub(crate) struct Registers {
    pub first: u8,
    pub are_accumulators: bool,
}

/// Where the exponents are that scale each 32 terms of a row of A, or of a column of B.
#[derive(Clone, Copy)]
pub(crate) struct Scale {
    /// A vector register, or a single-precision constant whose exponent counts.
    pub operand: Operand,
    pub byte: u8,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Options {
    /// Negates the even and the odd slots of A and of B.
    pub negates: [[bool; 2]; 2],
    pub abs_addend: bool,
    pub negates_addend: bool,
    /// An integer result saturates.
    pub clamp: bool,
    /// gfx11's 16-bit addend and result are in the high halves of their registers.
    pub high_half: bool,
    /// Denormal factors and results become zero.
    pub flushes: bool,
    /// `cbsz` and `abid`: each group of 2^`cbsz` blocks takes its A from its block `abid`.
    pub broadcast: [u8; 2],
    /// `blgp`: which lanes' B each 16 lanes take.
    pub lane_pattern: u8,
    /// The register of a sparse A's indices, and which of the sets in it counts.
    pub indices: Option<(u8, u8)>,
    pub scales: Option<[Scale; 2]>,
}

pub(crate) struct Matrix {
    pub shape: Shape,
    pub factors: [Registers; 2],
    /// A constant, or registers of the same kind as the destination's.
    pub addend: Operand,
    pub destination: Registers,
    pub options: Options,
    /// The encoding's `cbsz`, `abid` and `blgp`, or `neg_hi`, `op_sel` and `neg_lo`, which mean different things to
    /// different shapes. For printing.
    pub controls: [u8; 3],
    /// One for each size of wave that the chip has, the widest last.
    layouts: Box<[Layout]>,
}

impl Matrix {
    pub(crate) fn new(
        design: &Design,
        shape: Shape,
        factors: [Registers; 2],
        addend: Operand,
        destination: Registers,
        options: Options,
    ) -> Self {
        let sizes = if design.family.is_gcn() { 2..=2 } else { 1..=2 };
        let layouts = sizes.map(|halves| Layout::new(&shape, design, halves)).collect();
        Self { shape, factors, addend, destination, options, controls: [0; 3], layouts }
    }

    /// The layout in a wave of this many halves.
    pub(crate) fn layout(&self, halves: usize) -> &Layout {
        &self.layouts[halves.min(self.layouts.len()) - 1]
    }
}
