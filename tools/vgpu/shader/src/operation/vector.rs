//! The description of a vector ALU operation, and the look-up of all of them.

use super::lanes::{Signature, Wiring, lanewise};
use super::{compare, convert, division, dot, float8, floating, integer};
use crate::instruction::Type;
use crate::row::Row;
use crate::vectors::Compiled;

/// Computes half a wave, on these rows and scalar registers. There must be [as many rows](Wiring::rows_needed)
/// as the wiring needs.
pub(crate) type Run = Compiled<Wiring, *mut Row, [u32; 256]>;

#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub sources: &'static [Type],
    pub result: Option<Type>,
    /// Whether it produces a lane mask.
    pub flags: bool,
    pub run: Run,
    /// Replaces `run` when the wave rounds otherwise than the host.
    pub run_directed: Run,
    pub form: Form,
    pub denormals: Denormals,
    /// Chooses among operations that share code: a comparison's relations, a dot product's signs.
    pub parameter: u8,
}

/// How an operation's operands differ from the usual.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Plain,
    /// The destination is also the third source.
    Accumulate,
    /// A literal is the second source.
    MultiplyByLiteral,
    /// A literal is the third source.
    AddLiteral,
    /// The comparisons become the execution mask.
    CompareToExec,
    /// Each source is half or single precision, as the instruction says. The result goes to this half, if any.
    Mixed(Option<u8>),
    /// Converts the 8-bit float in one byte of its source.
    FromByte,
    /// Converts the two in one half.
    FromBytes,
    /// Register numbers are offset by `m0`.
    Relative(Relative),
    /// Moves data between lanes or registers, and has no use for `run`.
    Move(Move),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Relative {
    Source,
    Destination,
    Both,
    /// Each by its own field of `m0`.
    Separately,
}

impl Relative {
    /// What is added to the source's and the destination's register numbers.
    pub(crate) fn offsets(self, m0: u32) -> (u32, u32) {
        match self {
            Self::Source => (m0, 0),
            Self::Destination => (0, m0),
            Self::Both => (m0, m0),
            Self::Separately => (m0 & 0x3ff, m0 >> 16 & 0x3ff),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Move {
    ReadFirstLane,
    ReadLane,
    WriteLane,
    /// Within each row of 16 lanes, or from its neighbour.
    PermuteRows {
        across: bool,
        /// Each lane's selector is in a vector register.
        by_lane: bool,
    },
    SwapHalves,
    /// The source's even groups of this many lanes change places with the destination's odd ones.
    SwapRows {
        lanes: u8,
    },
    Swap {
        relative: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Denormals {
    ByMode,
    Flushed,
    /// Inputs are never flushed.
    Read,
}

impl Operation {
    #[inline(never)]
    pub(crate) fn new((sources, result, flags): Signature, run: Run) -> Self {
        let (form, denormals) = (Form::Plain, Denormals::ByMode);
        Self { sources, result, flags, run, run_directed: run, form, denormals, parameter: 0 }
    }

    /// Uses `directed` when the wave rounds otherwise than the host.
    pub(crate) fn or_directed(self, directed: Self) -> Self {
        Self { run_directed: directed.run, ..self }
    }

    pub(crate) fn with_form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    pub(crate) fn with_denormals(self, denormals: Denormals) -> Self {
        Self { denormals, ..self }
    }

    pub(crate) fn reads_one_lane(&self) -> bool {
        matches!(self.form, Form::Move(Move::ReadFirstLane | Move::ReadLane))
    }
}

/// The operation called `name`. For a packed instruction, that of one half.
pub(crate) fn find(name: &str) -> Option<Operation> {
    if name == "v_pk_mov_b32" {
        return Some(
            lanewise!([context] |a: u32, b: u32| -> u32 { if context.parameter == 0 { a } else { b } }),
        );
    }
    let name =
        ["v_dual_", "v_pk_", "v_s_", "v_"].iter().find_map(|prefix| name.strip_prefix(prefix))?;
    [
        moves,
        variants,
        integer::find,
        convert::find,
        float8::find,
        floating::find,
        division::find,
        dot::find,
        compare::find,
    ]
    .iter()
    .find_map(|find| find(name))
}

fn moves(name: &str) -> Option<Operation> {
    let copy = lanewise!(hot |a: u32| -> u32 { a });
    let special = |sources: usize, kind| Operation {
        sources: &[Type::B32, Type::B32, Type::B32][..sources],
        ..copy.with_form(Form::Move(kind))
    };
    Some(match name {
        "mov_b32" => copy,
        "mov_b16" => lanewise!(hot |a: u16| -> u16 { a }),
        "mov_b64" => lanewise!(hot |a: u64| -> u64 { a }),
        "movrels_b32" => copy.with_form(Form::Relative(Relative::Source)),
        "movreld_b32" => copy.with_form(Form::Relative(Relative::Destination)),
        "movrelsd_b32" => copy.with_form(Form::Relative(Relative::Both)),
        "movrelsd_2_b32" => copy.with_form(Form::Relative(Relative::Separately)),
        "readfirstlane_b32" => special(1, Move::ReadFirstLane),
        "readlane_b32" => special(2, Move::ReadLane),
        "writelane_b32" => special(2, Move::WriteLane),
        "permlane16_b32" => special(3, Move::PermuteRows { across: false, by_lane: false }),
        "permlanex16_b32" => special(3, Move::PermuteRows { across: true, by_lane: false }),
        "permlane16_var_b32" => special(2, Move::PermuteRows { across: false, by_lane: true }),
        "permlanex16_var_b32" => special(2, Move::PermuteRows { across: true, by_lane: true }),
        "permlane16_swap_b32" => special(1, Move::SwapRows { lanes: 16 }),
        "permlane32_swap_b32" => special(1, Move::SwapRows { lanes: 32 }),
        "swap_b16" => moves("mov_b16")?.with_form(Form::Move(Move::Swap { relative: false })),
        "permlane64_b32" => special(1, Move::SwapHalves),
        "swap_b32" => special(1, Move::Swap { relative: false }),
        "swaprel_b32" => special(1, Move::Swap { relative: true }),
        _ => return None,
    })
}

/// Operations that are another one with an operand implied.
fn variants(name: &str) -> Option<Operation> {
    let (stem, rest) = name.split_once('_')?;
    let (stem, form) = match stem {
        "fmac" => ("fma", Form::Accumulate),
        "fmamk" => ("fma", Form::MultiplyByLiteral),
        "fmaak" => ("fma", Form::AddLiteral),
        "mac" => ("mad", Form::Accumulate),
        "madmk" => ("mad", Form::MultiplyByLiteral),
        "madak" => ("mad", Form::AddLiteral),
        "dot2acc" => ("dot2", Form::Accumulate),
        "dot4acc" => ("dot4", Form::Accumulate),
        "dot8acc" => ("dot8", Form::Accumulate),
        _ => return None,
    };
    Some(find(&format!("v_{stem}_{rest}"))?.with_form(form))
}
