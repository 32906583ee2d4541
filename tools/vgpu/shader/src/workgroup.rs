//! The waves of one work-group, and the turns that they take.

use crate::{Bus, Launch, Objection, Status};

/// Decoded instructions, by address. Each worker thread keeps one for each GPU address space.
#[derive(Default)]
pub struct CodeCache {
    blocks: Vec<u64>,
}

impl CodeCache {
    /// Forgets all code, so that it is fetched again. Call it when the instruction cache is invalidated.
    pub fn clear(&mut self) {
        self.blocks.clear();
    }
}

/// The registers and LDS of one work-group. Starting another group in it reuses its memory.
#[derive(Default)]
pub struct Workgroup {
    entry: u64,
}

impl Workgroup {
    /// Becomes group `id` of `launch`. Wave `n` gets scratch slot `first_scratch_slot + n`.
    pub fn start(&mut self, launch: &Launch, _id: [u32; 3], _first_scratch_slot: u32) {
        self.entry = launch.entry();
    }

    /// Runs the waves in turns, for about `budget` instructions in all.
    ///
    /// A group may move to another thread and another `code` between calls.
    pub fn run(&mut self, _bus: &mut dyn Bus, _code: &mut CodeCache, _budget: u32) -> Status {
        let message = "the interpreter has no instructions yet".to_owned();
        Status::Objected(Objection { pc: self.entry, rule: None, message })
    }

    /// The wave instructions executed since [`start`](Self::start).
    pub fn instructions(&self) -> u64 {
        0
    }
}
