//! Decoded instructions, kept in straight runs by address.

use std::collections::HashMap;

use crate::decode::decode;
use crate::execute::Subject;
use crate::instruction::{Instruction, Kind, Scalar};
use crate::operation::scalar::{Control, Effect};
use crate::steps::{Builder, Step};
use crate::wave::{Checking, Setting};
use crate::{Bus, Target};

const LONGEST_RUN: usize = 256;
const RECENT_RUNS: usize = 1024;
/// The cache starts again beyond this many steps, which bounds a thread's memory.
const CAPACITY: usize = 1 << 19;

/// Decoded instructions, by address. Each worker thread keeps one for each GPU address space.
#[derive(Default)]
pub struct CodeCache {
    steps: Vec<Step>,
    runs: HashMap<Start, Run>,
    /// In front of `runs`, indexed by the address's low bits.
    recent: Vec<Option<(Start, Run)>>,
}

/// The address of a run, and the waves for which it was translated.
type Start = (u64, Setting);

#[derive(Clone, Copy)]
struct Run {
    start: u32,
    end: u32,
}

impl CodeCache {
    /// Forgets all code, so that it is fetched again. Call it when the instruction cache is invalidated.
    pub fn clear(&mut self) {
        self.steps.clear();
        self.runs.clear();
        self.recent.clear();
    }

    /// The instructions from `address` up to the next that may jump, or change the wave's setting.
    #[inline(always)]
    pub(crate) fn run_at(
        &mut self,
        address: u64,
        setting: Setting,
        target: Target,
        bus: &mut dyn Bus,
    ) -> &[Step] {
        let (start, slot) = ((address, setting), (address / 4) as usize % RECENT_RUNS);
        let run = match self.recent.get(slot) {
            Some(&Some((known, run))) if known == start => run,
            _ => self.miss(start, slot, target, bus),
        };
        &self.steps[run.start as usize..run.end as usize]
    }

    #[cold]
    fn miss(&mut self, start: Start, slot: usize, target: Target, bus: &mut dyn Bus) -> Run {
        let (run, is_fetched) = match self.runs.get(&start) {
            Some(&run) => (run, true),
            None => self.decode_run(start, target, bus),
        };
        // Code that is missing now may be mapped later, without an invalidation.
        if is_fetched {
            self.runs.insert(start, run);
            self.recent.resize(RECENT_RUNS, None);
            self.recent[slot] = Some((start, run));
        }
        run
    }

    /// Also says whether the first instruction could be fetched.
    fn decode_run(
        &mut self,
        (mut address, setting): Start,
        target: Target,
        bus: &mut dyn Bus,
    ) -> (Run, bool) {
        if self.steps.len() >= CAPACITY {
            self.clear();
        }
        let (start, mut is_fetched) = (self.steps.len(), true);
        let mut builder = Builder::new(setting, target.family(), &mut self.steps);
        let mut stretch = Stretch::default();
        for index in 0..LONGEST_RUN {
            let mut decoded =
                || decode(target, &mut |offset| bus.fetch(address.wrapping_add(offset.into())));
            let instruction = decoded();
            if matches!(instruction.kind, Kind::Unfetchable(_)) {
                if index > 0 {
                    break;
                }
                is_fetched = false;
            }
            let (size, is_last) = (instruction.size, ends_run(&instruction.kind, setting));
            // One with registers that the wave lacks is about to be refused.
            if setting.checking == Checking::Off || !setting.has_registers_of(&instruction) {
                stretch.end(&mut builder);
                builder.add(instruction);
            } else {
                let subject = Subject::new(decoded(), setting, target);
                let is_alone = setting.checking == Checking::Instructions || !subject.is_arithmetic;
                if is_alone {
                    stretch.end(&mut builder);
                }
                stretch.subjects.push(subject);
                stretch.instructions.push(instruction);
                if is_alone {
                    stretch.end(&mut builder);
                }
            }
            address = address.wrapping_add(size.into());
            if is_last {
                break;
            }
        }
        stretch.end(&mut builder);
        builder.finish();
        (Run { start: start as u32, end: self.steps.len() as u32 }, is_fetched)
    }
}

/// Instructions that the checker will look at in one step, before the first of them.
#[derive(Default)]
struct Stretch {
    subjects: Vec<Subject>,
    instructions: Vec<Instruction>,
}

impl Stretch {
    fn end(&mut self, builder: &mut Builder<'_>) {
        if !self.subjects.is_empty() {
            builder.inspect(std::mem::take(&mut self.subjects));
            self.instructions.drain(..).for_each(|instruction| builder.add(instruction));
        }
    }
}

/// Whether what follows may never be reached, so that it should not be fetched yet, or is reached in another setting or
/// another turn.
fn ends_run(kind: &Kind, setting: Setting) -> bool {
    match kind {
        Kind::Scalar(Scalar { operation, .. }) => {
            use Control::{GetPc, Hint, Wait};
            matches!(operation.effect, Effect::Control(it) if !matches!(it, GetPc | Hint | Wait))
        }
        Kind::Illegal | Kind::Unsupported | Kind::Unfetchable(_) => true,
        Kind::Memory(_) => setting.is_in_step,
        _ => false,
    }
}
