//! Straight runs of instructions, translated to simple steps.
//!
//! The general pipeline copies every source and decides about every modifier as it goes, which costs far more
//! than the arithmetic. Steps are built for one [`Setting`](crate::wave::Setting) of a wave, so all of that is
//! decided once: which rows an operation reads and writes, whether the wave has them, and what its mode means.
//! An instruction that can fail, or has an unusual form, becomes a step that calls the executor.

mod builder;
mod lds;
mod pair;

pub(crate) use self::builder::Builder;
use self::lds::LdsRead;
use crate::execute::{Handler, ScalarStep, modifiers};
use crate::instruction::{Instruction, Select, Source, Type, Unused};
use crate::operation::lanes::Wiring;
use crate::operation::vector::Run;
use crate::row::Row;
use crate::vectors::with_wide_vectors;
use crate::wave::Wave;

/// Rows are numbered as in [`Wave::vgprs`].
///
/// There are few kinds at the top, so that branches tell them apart. A host predicts those better than a jump table.
pub(crate) enum Step {
    /// An operation on half a wave, whose wiring lies within the rows of the setting, after one of its sources.
    Lanes(Option<Word>, Run, Wiring),
    Scalar(ScalarStep),
    Other(Other),
}

pub(crate) enum Other {
    Move(Move),
    Execute(Box<Execute>),
}

/// Puts a scalar register in all lanes of a row. A constant's register is the one that is always zero.
#[derive(Clone, Copy)]
pub(crate) struct Word {
    row: u16,
    register: u8,
    constant: u32,
}

impl Word {
    #[inline(always)]
    pub(crate) fn run(self, wave: &mut Wave) {
        wave.vgprs[usize::from(self.row)] = Row::splat(wave.sgpr(self.register) | self.constant);
    }
}

/// Brings data to a row.
pub(crate) enum Move {
    Word(Word),
    /// Spreads the bits of a scalar register over the lanes.
    Mask {
        row: u16,
        register: u8,
    },
    /// Copies a source of any form, and modifies it.
    Prepare {
        row: u16,
        half: u8,
        source: Source,
        expects: Type,
    },
    /// Moves a result to a part of its register, in the lanes that a scalar register has.
    Place {
        from: u16,
        to: u16,
        lanes: u8,
        select: Select,
        unused: Unused,
    },
    Lds(LdsRead),
}

impl Move {
    #[inline(always)]
    pub(crate) fn run(&self, wave: &mut Wave, lds: &[u64]) {
        with_wide_vectors(
            wave,
            #[inline(always)]
            move |wave, vectors| match *self {
                Self::Word(word) => word.run(wave),
                Self::Mask { row, register } => {
                    wave.vgprs[usize::from(row)] = Row::from_mask(wave.sgpr(register));
                }
                Self::Prepare { row, half, ref source, expects } => {
                    let (registers, spare) = wave.vgprs.split_at_mut(row.into());
                    let rows = spare.first_chunk_mut().expect("four spare rows");
                    let registers = &registers[usize::from(half) * wave.rows_per_half..];
                    modifiers::gather(rows, registers, &wave.sgprs, source, half.into());
                    modifiers::modify_source(rows, source, expects, vectors);
                }
                Self::Place { from, to, lanes, select, unused } => {
                    let (mut result, lanes) = (wave.vgprs[usize::from(from)], wave.sgpr(lanes));
                    let bits = modifiers::place_result(&mut result, select, unused);
                    wave.vgprs[usize::from(to)].merge(&result, lanes, bits);
                }
                Self::Lds(ref read) => read.run(wave, lds),
            },
        );
    }
}

/// An instruction for the executor. Every run ends in one, if only in one that does nothing and has no size.
pub(crate) struct Execute {
    pub handler: Handler,
    pub instruction: Instruction,
    /// The instructions of the run up to this one's end, and their size.
    pub instructions: u16,
    pub bytes: u16,
    /// Whether there has been a wait for memory since the last such step.
    pub follows_wait: bool,
    pub is_last: bool,
}
