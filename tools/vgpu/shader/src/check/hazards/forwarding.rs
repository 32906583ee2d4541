//! Results that gfx11 and gfx12 fail to pass from one vector instruction to another that follows closely.
//!
//! Distances count vector instructions alone, and are those of LLVM's hazard recogniser.

use super::{Cause, Hazard, Unit, Write, dependency_wait, is_memory};
use crate::check::effects::{EXEC, Effects, Register, VECTOR};
use crate::instruction::{Instruction, Kind, Operand};
use crate::target::{Design, Erratum};

/// A transcendental's result is safe after more instructions than this, or after two more transcendentals.
const TRANSCENDENTAL_REACH: u32 = 5;
/// The most instructions between the two writes of a partly forwarded pair, and after the second.
const PAIR_REACH: [u32; 2] = [2, 4];

static TRANSCENDENTAL: Cause = Cause {
    deeds: ["reads it", "writes it"],
    text: "{} is read too soon after a transcendental wrote it: `s_waitcnt_depctr 0xfff` is missing",
};
static PAIR: Cause = Cause {
    deeds: ["reads it", "writes it"],
    text: "{} and another source were written on either side of a change of exec: `s_waitcnt_depctr 0xfff` is missing",
};
static FACTOR: Cause = Cause {
    deeds: ["reads it", "writes it"],
    text: "{} is a factor of the matrix instruction that follows its write: `v_nop` is missing",
};

/// An instruction's part in these hazards.
#[derive(Default)]
pub(super) struct Part {
    /// The vector registers that it reads, each with a bit for each half.
    sources: Vec<(Register, u8)>,
    minds_transcendentals: bool,
    minds_pairs: bool,
    /// How many of the sources are a matrix instruction's factors.
    factors: usize,
    changes_exec: bool,
    /// Whether it waits for every vector result.
    drains: bool,
}

impl Part {
    pub(super) fn of(
        instruction: &Instruction,
        effects: &Effects,
        design: &Design,
        lanes: usize,
    ) -> Self {
        let unit = Unit::of(instruction);
        let has = |erratum| unit.is_vector() && design.has(erratum, lanes);
        let sources: Vec<_> = effects.reads_by_half().filter(|it| it.0 >= VECTOR).collect();
        let factors = match &instruction.kind {
            Kind::Matrix(matrix) if has(Erratum::MatrixResultAsFactor) => {
                let has_addend = matches!(matrix.addend, Operand::Vgpr(_));
                sources.len() - if has_addend { effects.writes.len() } else { 0 }
            }
            _ => 0,
        };
        Self {
            minds_transcendentals: has(Erratum::TranscendentalResult),
            minds_pairs: has(Erratum::PartlyForwardedPair) && sources.len() > 1,
            sources,
            factors,
            changes_exec: unit == Unit::Scalar
                && effects.writes.iter().any(|it| (EXEC..VECTOR).contains(it)),
            drains: is_memory(instruction) || dependency_wait(instruction, 12, 4),
        }
    }
}

/// Each field is a time: the number of vector instructions that had been issued.
#[derive(Default)]
pub(super) struct Forwarding {
    drained: u32,
    exec_changed: u32,
    /// The last two, the later first.
    transcendentals: [u32; 2],
}

impl Forwarding {
    /// `now` is the time before the instruction.
    #[inline(always)]
    pub(super) fn issue(
        &mut self,
        part: &Part,
        unit: Unit,
        writes: &[Write],
        now: u32,
    ) -> Option<Hazard> {
        let age = |time: u32| now.wrapping_sub(time);
        let may_be_early = part.factors != 0
            || part.minds_transcendentals && age(self.transcendentals[0]) <= TRANSCENDENTAL_REACH
            || part.minds_pairs && age(self.exec_changed) <= PAIR_REACH[0] + PAIR_REACH[1] + 1;
        let found = if may_be_early { self.check(part, writes, now) } else { None };
        if part.drains {
            self.drained = now;
        } else if part.changes_exec {
            self.exec_changed = now;
        } else if unit == Unit::Transcendental {
            self.transcendentals = [now.wrapping_add(1), self.transcendentals[0]];
        }
        found
    }

    fn check(&self, part: &Part, writes: &[Write], now: u32) -> Option<Hazard> {
        let age = |time: u32| now.wrapping_sub(time);
        let written = |&(register, halves): &(Register, u8)| {
            let write = writes.get(usize::from(register))?;
            (write.unit.is_vector() && write.halves & halves != 0).then_some((register, write))
        };
        let mut factors = part.sources[..part.factors].iter().filter_map(written);
        if let Some((register, write)) =
            factors.find(|(_, it)| matches!(it.unit, Unit::Matrix(_)) && it.time == now)
        {
            return Some(Hazard::new(register, write.pc, &FACTOR));
        }
        let in_flight = || {
            let all = part.sources.iter().filter_map(written);
            all.filter(|(_, write)| age(write.time) < age(self.drained))
        };
        let reach = TRANSCENDENTAL_REACH.min(age(self.transcendentals[1]));
        if part.minds_transcendentals
            && let Some((register, write)) =
                in_flight().find(|(_, it)| it.unit == Unit::Transcendental && age(it.time) <= reach)
        {
            return Some(Hazard::new(register, write.pc, &TRANSCENDENTAL));
        }
        let latest = |is_after_change: bool| {
            let side = in_flight()
                .filter(|(_, it)| (age(it.time) < age(self.exec_changed)) == is_after_change);
            side.min_by_key(|(_, write)| age(write.time)).filter(|_| part.minds_pairs)
        };
        let ((_, second), (register, first)) = (latest(true)?, latest(false)?);
        let between = age(first.time) - age(second.time) - 1;
        (between <= PAIR_REACH[0] && age(second.time) <= PAIR_REACH[1])
            .then(|| Hazard::new(register, first.pc, &PAIR))
    }
}
