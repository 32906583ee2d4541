//! Follows undefined bits through arithmetic.
//!
//! There is no rule for each operation. An instruction with such bits among its operands is first run on trial,
//! with other values in those bits, and the bits in which the results differ are undefined. So a value that is masked
//! away, multiplied by zero or not selected leaves no trace.

use super::Inspector;
use crate::bits::set_bits;
use crate::check::effects::{EXEC, Register, SCC, VECTOR};
use crate::check::sighting::{Actor, Bug};
use crate::check::undefined::{Past, Region};
use crate::instruction::{Kind, Operand};
use crate::mode::Mode;
use crate::operation::vector::Form;
use crate::row::LANES;
use crate::wave::Wave;

type Lanes = [u32; 64];

/// What undefined bits are tried as: flipped, and as values on the other side of the usual comparisons.
/// The last two differ in every bit, also after a small sum. A zero and its flip do not, once 1 is added.
const TRIALS: [fn(u32) -> u32; 5] =
    [|value| !value, |_| 0, |_| 1, |_| 0x7f7f_7f7f, |_| 0x8080_8080];

impl Wave {
    fn get(&self, register: Register) -> Lanes {
        let mut lanes = [0; 64];
        match register {
            SCC => lanes[0] = self.scc.into(),
            ..VECTOR => lanes[0] = self.sgprs[usize::from(register)],
            _ => {
                for (half, lanes) in
                    lanes.as_chunks_mut().0.iter_mut().enumerate().take(self.halves)
                {
                    *lanes = self.row(register - VECTOR, half).0;
                }
            }
        }
        lanes
    }

    fn put(&mut self, register: Register, lanes: &Lanes) {
        match register {
            SCC => self.scc = lanes[0] & 1 != 0,
            ..VECTOR => self.sgprs[usize::from(register)] = lanes[0],
            _ => {
                for (half, lanes) in
                    lanes.as_chunks::<LANES>().0.iter().enumerate().take(self.halves)
                {
                    self.row_mut(register - VECTOR, half).0 = *lanes;
                }
            }
        }
    }
}

impl Inspector<'_, '_> {
    /// For an instruction that depends on nothing but registers.
    #[inline(always)]
    pub(super) fn compute(&mut self) {
        if !self.watch.waves[self.wave as usize].undefined.has_none() {
            self.compute_with_doubts();
        }
    }

    fn compute_with_doubts(&mut self) {
        let (wave, effects) = (&*self.executor.wave, self.effects);
        let undefined = &mut self.watch.waves[self.wave as usize].undefined;
        let is_relative = matches!(&self.instruction.kind, Kind::Vector(it) if matches!(it.operation.form, Form::Relative(_)));
        if is_relative || wave.mode.0 & Mode::GPR_INDEXING != 0 {
            return undefined.forget_registers();
        }
        let matters = |&register: &Register| {
            let doubt = undefined.get(register)?;
            let is_active = || set_bits(wave.exec()).any(|lane| doubt.bits[lane] != 0);
            (register < VECTOR || !effects.is_lanewise || is_active()).then_some(doubt.past)
        };
        // The condition code comes last, since most instructions that list it do not read it.
        let Some(first) = effects.reads.iter().find_map(matters) else {
            if effects.is_whole {
                return self.define_results();
            }
            let kept = effects.writes.iter().find_map(|&register| undefined.get(register));
            return kept
                .map(|doubt| doubt.past)
                .into_iter()
                .for_each(|past| self.run_trials(past, false));
        };
        let computed = effects
            .reads
            .iter()
            .filter(|&&it| it != SCC)
            .filter_map(matters)
            .find(|it| it.is_computed);
        self.run_trials(computed.unwrap_or(first), true);
    }

    /// For a comparison, the bits in which its operands differ. No other trial is likely to make them equal.
    fn difference(&self) -> Option<Lanes> {
        let operands = match &self.instruction.kind {
            _ if !self.instruction.name.contains("_cmp") => return None,
            Kind::Vector(it) => [it.sources[0].as_ref()?.operand, it.sources[1].as_ref()?.operand],
            Kind::Scalar(it) => it.sources,
            _ => return None,
        };
        let [first, second] = operands.map(|operand| match operand {
            Operand::Vgpr(number) => self.executor.wave.get(VECTOR + Register::from(number)),
            _ => [self.executor.wave.uniform(operand, self.executor.launch) as u32; 64],
        });
        Some(std::array::from_fn(|lane| first[lane] ^ second[lane]))
    }

    /// `is_read` says that the undefined bits are in a source, and not only in what the results replace.
    fn run_trials(&mut self, past: Past, is_read: bool) {
        let (difference, name) = (self.difference(), self.instruction.name);
        let (effects, executor) = (self.effects, &mut *self.executor);
        let undefined = &mut self.watch.waves[self.wave as usize].undefined;
        let registers = effects.writes.iter().chain(&effects.reads);
        let saved: Vec<_> = registers.map(|&it| (it, executor.wave.get(it))).collect();
        let mut results = |trial: &dyn Fn(u32, usize) -> u32| {
            for (register, value) in &saved {
                let bits = undefined.bits(*register);
                let tried =
                    |lane: usize| value[lane] & !bits[lane] | trial(value[lane], lane) & bits[lane];
                executor.wave.put(*register, &std::array::from_fn(tried));
            }
            // Whatever stops it will stop it again when it really runs.
            _ = executor.step(self.instruction);
            let results: Vec<_> = effects.writes.iter().map(|&it| executor.wave.get(it)).collect();
            saved.iter().for_each(|(register, value)| executor.wave.put(*register, value));
            results
        };
        let real = results(&|value, _| value);
        let mut others = Vec::from(TRIALS.map(|trial| results(&|value, _| trial(value))));
        others.extend(difference.map(|it| results(&|value, lane| value ^ it[lane])));
        let mut deciding_lane = None;
        for (index, &register) in effects.writes.iter().enumerate() {
            let bits: Lanes = std::array::from_fn(|lane| {
                others.iter().fold(0, |bits, other| bits | other[index][lane] ^ real[index][lane])
            });
            if !(EXEC..VECTOR).contains(&register) {
                // A copy moves whole bytes, and a shift that stands for a product does not.
                // Setting a bit-field splits bytes too, and keeps more than the lowest bits.
                let is_bitwise = || ["_and", "_or", "_bfi"].iter().any(|it| name.contains(it));
                let is_split = bits.iter().any(|&bits| {
                    bits.to_le_bytes().iter().any(|&it| it != 0 && it != 0xff)
                        && (bits & bits.wrapping_add(1) == 0 || !is_bitwise())
                });
                undefined.set(
                    register,
                    bits,
                    Past {
                        is_computed: past.is_computed
                            || is_split
                            || is_read && !effects.copies[index.min(1)],
                        ..past
                    },
                );
            } else if bits[0] != 0 {
                deciding_lane =
                    Some(usize::from(register - EXEC) * LANES + bits[0].trailing_zeros() as usize);
            }
        }
        if let Some(lane) = deciding_lane {
            self.report_use(past, "branches on it", lane);
        }
    }

    /// The instruction's results owe nothing to undefined bits.
    #[inline]
    pub(super) fn define_results(&mut self) {
        let (exec, undefined) =
            (self.executor.wave.exec(), &mut self.watch.waves[self.wave as usize].undefined);
        for &register in self.effects.writes.iter() {
            undefined.define(register, if register < VECTOR { 1 } else { exec });
        }
    }

    /// Reports undefined bits in the first `count` registers that the instruction reads.
    #[inline]
    pub(super) fn require_defined(&mut self, count: usize, action: &'static str) {
        let (exec, undefined) =
            (self.executor.wave.exec(), &self.watch.waves[self.wave as usize].undefined);
        if undefined.has_none() {
            return;
        }
        let found = self.effects.reads[..count].iter().find_map(|&register| {
            let doubt = undefined.get(register)?;
            let lane = set_bits(exec).find(|&lane| register < VECTOR || doubt.bits[lane] != 0)?;
            Some((doubt.past, lane))
        });
        if let Some((past, lane)) = found {
            self.report_use(past, action, lane);
        }
    }

    #[cold]
    pub(super) fn report_use(&mut self, past: Past, action: &'static str, lane: usize) {
        let Some(origin) = past.origin.map(|index| self.watch.origins[usize::from(index)]) else {
            return;
        };
        let user = self.actor(action, lane);
        let reader = Actor {
            action: "reads it",
            pc: origin.pc,
            wave: origin.wave,
            lane: origin.lane,
            ..user
        };
        let sides = if reader.pc == user.pc { &[user][..] } else { &[reader, user] };
        let bug = if origin.is_beyond() { Bug::OutOfBounds } else { Bug::Uninitialized };
        let (name, allocation) = match origin.region {
            Region::Lds => ("the LDS", None),
            Region::Private => ("a work-item's private memory", None),
            Region::Allocation(start, size) => ("an allocation", Some((start, size))),
        };
        let byte = origin.byte;
        self.report(bug, sides, allocation, || match allocation {
            Some((_, size)) if byte >= size => format!("a read of byte {byte} of {name} of {size}"),
            _ => format!("nothing has written byte {byte} of {name}"),
        });
    }
}
