//! Decoded instructions, kept in straight runs by address.

use std::collections::HashMap;

use crate::decode::decode;
use crate::instruction::{Instruction, Kind, Scalar};
use crate::operation::scalar::{Control, Effect};
use crate::{Bus, Target};

const LONGEST_RUN: usize = 64;
const RECENT_RUNS: usize = 1024;
/// The cache starts again beyond this many instructions, which bounds a thread's memory.
const CAPACITY: usize = 1 << 19;

/// Decoded instructions, by address. Each worker thread keeps one for each GPU address space.
#[derive(Default)]
pub struct CodeCache {
    instructions: Vec<Instruction>,
    runs: HashMap<u64, Run>,
    /// In front of `runs`, indexed by the address's low bits.
    recent: Vec<Option<(u64, Run)>>,
}

#[derive(Clone, Copy)]
struct Run {
    start: u32,
    end: u32,
}

impl CodeCache {
    /// Forgets all code, so that it is fetched again. Call it when the instruction cache is invalidated.
    pub fn clear(&mut self) {
        self.instructions.clear();
        self.runs.clear();
        self.recent.clear();
    }

    /// The instructions from `address` up to the next that may jump.
    #[inline(always)]
    pub(crate) fn run_at(
        &mut self,
        address: u64,
        target: Target,
        bus: &mut dyn Bus,
    ) -> &[Instruction] {
        let slot = (address / 4) as usize % RECENT_RUNS;
        let run = match self.recent.get(slot) {
            Some(&Some((known, run))) if known == address => run,
            _ => self.miss(address, slot, target, bus),
        };
        &self.instructions[run.start as usize..run.end as usize]
    }

    #[cold]
    fn miss(&mut self, address: u64, slot: usize, target: Target, bus: &mut dyn Bus) -> Run {
        let run = self
            .runs
            .get(&address)
            .copied()
            .unwrap_or_else(|| self.decode_run(address, target, bus));
        // Code that is missing now may be mapped later, without an invalidation.
        if !matches!(self.instructions[run.start as usize].kind, Kind::Unfetchable(_)) {
            self.runs.insert(address, run);
            self.recent.resize(RECENT_RUNS, None);
            self.recent[slot] = Some((address, run));
        }
        run
    }

    fn decode_run(&mut self, mut address: u64, target: Target, bus: &mut dyn Bus) -> Run {
        if self.instructions.len() >= CAPACITY {
            self.clear();
        }
        let start = self.instructions.len();
        for index in 0..LONGEST_RUN {
            let instruction =
                decode(target, &mut |offset| bus.fetch(address.wrapping_add(offset.into())));
            if index > 0 && matches!(instruction.kind, Kind::Unfetchable(_)) {
                break;
            }
            address = address.wrapping_add(instruction.size.into());
            let is_last = ends_run(&instruction.kind);
            self.instructions.push(instruction);
            if is_last {
                break;
            }
        }
        Run { start: start as u32, end: self.instructions.len() as u32 }
    }
}

/// Whether what follows may never be reached, so that it should not be fetched yet.
fn ends_run(kind: &Kind) -> bool {
    use Control::{Branch, Call, End, ReturnFromTrap, SetPc, SwapPc};
    match kind {
        Kind::Scalar(Scalar { operation, .. }) => {
            matches!(
                operation.effect,
                Effect::Control(Branch(_) | Call | End | ReturnFromTrap | SetPc | SwapPc)
            )
        }
        Kind::Illegal | Kind::Unsupported | Kind::Unfetchable(_) => true,
        _ => false,
    }
}
