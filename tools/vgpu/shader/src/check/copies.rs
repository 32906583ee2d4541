//! Races between a copy engine and the dispatches that are running.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::ordering::{Manner, Touch};
use super::sighting::{Bug, Sighting};
use super::{Checker, lock};
use crate::bits::set_bits;

/// A copy engine's transfer, which is concurrent with every dispatch that has not ended when it starts.
pub struct CheckedCopy {
    checker: Arc<Checker>,
    started: u32,
}

impl Checker {
    /// A copy has nothing more to wait for.
    pub fn start_copy(self: &Arc<Self>) -> CheckedCopy {
        CheckedCopy { checker: self.clone(), started: lock(&self.segments).enter().1 }
    }
}

impl Drop for CheckedCopy {
    fn drop(&mut self) {
        lock(&self.checker.segments).leave();
    }
}

impl CheckedCopy {
    /// It reads these bytes, or writes them. `fetch` gives the word of code at an address.
    pub fn touch(
        &self,
        bytes: Range<u64>,
        is_written: bool,
        fetch: &mut dyn FnMut(u64) -> Option<u32>,
    ) -> Option<Sighting> {
        let allocation = lock(&self.checker.allocations).around(bytes.start)?;
        let segments = Some(lock(&self.checker.segments)).filter(|it| it.has_accesses())?;
        (bytes.start.max(allocation.address) & !3..bytes.end).step_by(4).find_map(|word| {
            let cell = allocation.cell(word - allocation.address)?;
            let rivals = [(cell.write, "writes"), (cell.read, "reads")];
            rivals[..1 + usize::from(is_written)].iter().find_map(|&(touch, action)| {
                let touch = Touch::unpack(touch.load(Relaxed));
                let owner = segments.owner(touch.segment)?;
                // A kernel with a fence may have told the host that it can copy.
                let is_unordered = touch.manner == Manner::Plain
                    && owner.dispatch.ended.load(Relaxed) > self.started
                    && !owner.releases.has_fence();
                let mut touched = set_bits(touch.bytes).map(|byte| word + byte as u64);
                let byte = touched.find(|it| is_unordered && bytes.contains(it))?;
                let actor = owner.actor(touch, action);
                self.checker.is_new(Bug::Race, actor.pc, 0).then(|| Sighting {
                    bug: Bug::Race,
                    message: format!(
                        "a copy {} byte {} of an allocation that a dispatch uses, and nothing orders them",
                        if is_written { "writes" } else { "reads" },
                        byte - allocation.address
                    ),
                    allocation: Some((allocation.address, allocation.bytes)),
                    sides: vec![actor.side(fetch)],
                })
            })
        })
    }
}
