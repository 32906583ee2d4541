//! The loads that a wave has started and not waited for.
//!
//! A wait names how many accesses may still be in flight. Those of one stream return in order, so it proves that
//! all but the latest have. Scalar loads return in any order, and only a wait for none says anything about them.

use super::effects::{Effects, Register};
use crate::bits::field;
use crate::instruction::{Instruction, Kind};
use crate::target::Family;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stream {
    /// Vector loads, and before gfx10 stores too.
    Vector,
    /// gfx12 counts sampling apart. Before, it is part of [`Self::Vector`].
    Sample,
    Lds,
    Scalar,
}

/// For each stream, how many of its accesses a wait leaves in flight.
pub(crate) type Limits = [u32; 4];
const ANY: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub pc: u64,
    pub lanes: u64,
    /// Its number in each stream that it is part of, from 1. A flat load can be part of two.
    numbers: [u32; 4],
}

/// More than any wave has.
const REGISTERS: usize = 1024;

pub(crate) struct Waits {
    started: [u32; 4],
    returned: [u32; 4],
    /// Those that may be in flight, each with a register and a bit for each half of which it is the last load.
    loads: Vec<(Register, u8, Load)>,
    /// The same bits, by register.
    halves: [u8; REGISTERS],
}

impl Default for Waits {
    fn default() -> Self {
        Self {
            started: [0; 4],
            returned: [0; 4],
            loads: Vec::with_capacity(16),
            halves: [0; REGISTERS],
        }
    }
}

/// The registers that some instructions name, in sixes, so that a host predicts the loop over them.
pub(crate) struct Operands(Box<[[Register; 6]]>);

impl Operands {
    pub(crate) fn of<'a>(effects: impl Iterator<Item = &'a Effects>) -> Self {
        let mut all: Vec<_> =
            effects.flat_map(|it| it.reads.iter().chain(&it.writes)).copied().collect();
        all.sort_unstable();
        all.dedup();
        Self(
            all.chunks(6)
                .map(|some| std::array::from_fn(|index| some[index % some.len()]))
                .collect(),
        )
    }
}

/// What an instruction waits for, if it is a wait for loads.
pub(crate) fn limits(instruction: &Instruction, family: Family) -> Option<Limits> {
    let Kind::Scalar(scalar) = &instruction.kind else { return None };
    let count = u32::from(scalar.immediate);
    let both = |vector, lds| Some([vector, vector, lds, lds]);
    match (instruction.name, family) {
        ("s_wait_idle", _) | ("s_waitcnt", Family::Gfx12) => both(0, 0),
        ("s_waitcnt", Family::Gfx8) => both(field(count, 0, 4), field(count, 8, 4)),
        ("s_waitcnt", Family::Gfx11) => both(field(count, 10, 6), field(count, 4, 6)),
        ("s_waitcnt", _) => {
            let lds = field(count, 8, if family == Family::Gfx9 { 4 } else { 6 });
            both(field(count, 0, 4) | field(count, 14, 2) << 4, lds)
        }
        ("s_waitcnt_vmcnt", _) => both(count, ANY),
        ("s_waitcnt_lgkmcnt", _) => both(ANY, count),
        ("s_wait_loadcnt", _) => Some([count, ANY, ANY, ANY]),
        ("s_wait_samplecnt", _) => Some([ANY, count, ANY, ANY]),
        ("s_wait_dscnt", _) => Some([ANY, ANY, count, ANY]),
        ("s_wait_kmcnt", _) => Some([ANY, ANY, ANY, count]),
        ("s_wait_loadcnt_dscnt", _) => Some([field(count, 8, 6), ANY, field(count, 0, 6), ANY]),
        ("s_wait_storecnt_dscnt", _) => Some([ANY, ANY, field(count, 0, 6), ANY]),
        _ => None,
    }
}

impl Waits {
    pub(crate) fn wait(&mut self, mut limits: Limits) {
        if limits[Stream::Scalar as usize] != 0 {
            limits[Stream::Scalar as usize] = ANY;
        }
        let before = self.returned;
        for ((returned, started), limit) in self.returned.iter_mut().zip(self.started).zip(limits) {
            *returned = started.saturating_sub(limit).max(*returned);
        }
        if self.returned == before {
            return;
        }
        self.loads.retain(|&(register, halves, ref load)| {
            let is_late = (0..4).any(|stream| load.numbers[stream] > self.returned[stream]);
            self.halves[usize::from(register) % REGISTERS] &= if is_late { !0 } else { !halves };
            is_late
        });
    }

    /// An access counts in `stream`, and brings nothing from it.
    pub(crate) fn pass(&mut self, stream: Stream) {
        self.started[stream as usize] += 1;
    }

    /// An access to these streams starts, which will write `lanes` of `registers`.
    pub(crate) fn start(
        &mut self,
        streams: &[Stream],
        registers: impl Iterator<Item = (Register, u8)>,
        pc: u64,
        lanes: u64,
        family: Family,
    ) {
        let counted = streams.iter().fold(0, |all, &stream| all | 1 << stream as u32);
        let steps: [u32; 4] = std::array::from_fn(|stream| counted >> stream & 1);
        self.started = std::array::from_fn(|stream| self.started[stream] + steps[stream]);
        let numbers: [u32; 4] = std::array::from_fn(|stream| self.started[stream] * steps[stream]);
        // A wave stalls rather than let a counter overflow.
        let vector = if family == Family::Gfx8 { 15 } else { 63 };
        let limits = [vector, vector, if family.is_gcn() { 15 } else { 63 }, ANY];
        let overflows = |at: usize| numbers[at].saturating_sub(self.returned[at]) > limits[at];
        if (0..4).fold(false, |any, stream| any | overflows(stream)) {
            self.wait(limits);
        }
        for (register, halves) in registers {
            let loading = &mut self.halves[usize::from(register) % REGISTERS];
            if *loading & halves != 0 {
                self.loads.retain_mut(|(other, left, _)| {
                    *left &= if *other == register { !halves } else { !0 };
                    *left != 0
                });
            }
            *loading |= halves;
            self.loads.push((register, halves, Load { pc, lanes, numbers }));
        }
    }

    /// Whether a load of any of these registers may be in flight.
    #[inline(always)]
    pub(crate) fn may_concern(&self, Operands(operands): &Operands) -> bool {
        let halves = |register: Register| self.halves[usize::from(register) % REGISTERS];
        let are_loading =
            |some: &[Register; 6]| some.iter().fold(0, |all, &it| all | halves(it)) != 0;
        !self.loads.is_empty() && operands.iter().any(are_loading)
    }

    /// The load of these halves of a register that may be in flight, unless it is sure to come before an access to `after`.
    #[inline(always)]
    pub(crate) fn in_flight(
        &self,
        (register, halves): (Register, u8),
        after: &[Stream],
    ) -> Option<Load> {
        let is_late = |load: &Load, stream: usize| {
            load.numbers[stream] > self.returned[stream]
                && !after.iter().any(|&it| it as usize == stream && it != Stream::Scalar)
        };
        let loads = self.loads.iter().filter(|it| it.0 == register && it.1 & halves != 0);
        loads.map(|it| it.2).find(|load| (0..4).any(|stream| is_late(load, stream)))
    }
}
