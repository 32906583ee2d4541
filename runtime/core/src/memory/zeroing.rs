//! Has batches of stale memory zeroed, and keeps each until the GPU is done with it.
//!
//! Any thread may call anything here. None waits for a GPU under a lock, since the GPU may be waiting
//! for another thread's allocation.

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use super::arenas::Arenas;
use super::deferred::Work;
use super::stale::Stale;
use crate::error::{Error, ErrorKind, Result};
use crate::machine::GpuIndex;
use crate::sync::{Mutex, rank};

/// The means to write VRAM. Copies lie above this module, so it is handed them.
pub trait Zeroer: Send + Sync {
    /// Whether [`Self::start`] would take a batch without waiting.
    fn is_ready(&self, gpu: GpuIndex) -> bool;

    /// Returns whether it is ready by `deadline`.
    fn get_ready(&self, gpu: GpuIndex, deadline: Option<Instant>) -> Result<bool>;

    /// Returns the work, unless that is done already.
    ///
    /// # Safety
    ///
    /// The ranges are that GPU's VRAM. Nothing else uses them, and they are kept until it is done.
    unsafe fn start(&self, gpu: GpuIndex, ranges: &[Stale]) -> Result<Option<Work>>;

    /// Returns whether the work is done by `deadline`.
    fn wait(&self, gpu: GpuIndex, work: &Work, deadline: Option<Instant>) -> Result<bool>;
}

pub(super) struct Batch {
    pub ranges: Vec<Stale>,
    pub since: Instant,
    gpu: GpuIndex,
    /// An error if the GPU has failed to take it. It may have taken a part, so the batch stays for good.
    work: Result<Option<Work>>,
}

#[derive(Default)]
pub(super) struct Zeroing {
    pub zeroer: OnceLock<Weak<dyn Zeroer>>,
    /// Held while ranges pass from their table to `batches`, so that no other thread misses them.
    starting: Mutex<(), { rank::CLEARING }>,
    /// Oldest first.
    batches: Mutex<Vec<Batch>, { rank::RELEASING }>,
}

impl Zeroing {
    /// Zeroes the batches that `next` gives, until it says that there is nothing more to do. It is told
    /// whether one can be started, and otherwise gives an empty one. Other threads' batches that
    /// `awaits` picks come first.
    ///
    /// `patience` counts from the GPU's oldest unfinished batch, so a busy GPU delays only one call.
    pub fn zero(
        &self,
        (arenas, gpu): (&Arenas, GpuIndex),
        patience: Option<Duration>,
        awaits: impl Fn(&Batch) -> bool,
        mut next: impl FnMut(bool) -> Option<Vec<Stale>>,
    ) -> Result<()> {
        let zeroer: Option<Arc<_>> = self.zeroer.get().and_then(Weak::upgrade);
        let zeroer = zeroer.ok_or_else(|| Error::invalid("the runtime has ended"))?;
        let mut first_since = Instant::now();
        loop {
            let starting = self.starting.lock();
            self.collect(arenas);
            let batches = self.batches.lock();
            let mut of_gpu = batches.iter().filter(|batch| batch.gpu == gpu).peekable();
            first_since = of_gpu.peek().map_or(first_since, |oldest| first_since.min(oldest.since));
            let awaited = of_gpu.rfind(|batch| awaits(batch)).map(|batch| batch.work.clone());
            drop(batches);
            let work = match awaited {
                Some(work) => Some(work),
                None => {
                    let Some(ranges) = next(zeroer.is_ready(gpu)) else { return Ok(()) };
                    (!ranges.is_empty()).then(|| self.start(&*zeroer, gpu, ranges))
                }
            };
            drop(starting);
            let deadline = patience.map(|patience| first_since + patience);
            let is_in_time = match work.transpose()? {
                None => zeroer.get_ready(gpu, deadline)?,
                Some(work) => work.map_or(Ok(true), |work| zeroer.wait(gpu, &work, deadline))?,
            };
            if !is_in_time {
                return Err(Error::new(ErrorKind::System, "the GPU is too busy to zero memory"));
            }
        }
    }

    fn start(
        &self,
        zeroer: &dyn Zeroer,
        gpu: GpuIndex,
        ranges: Vec<Stale>,
    ) -> Result<Option<Work>> {
        // SAFETY: no allocation has the ranges, or gets them before the batch is collected.
        let work = unsafe { zeroer.start(gpu, &ranges) };
        self.batches.lock().push(Batch { ranges, since: Instant::now(), gpu, work: work.clone() });
        work
    }

    /// Gives the finished batches back to their blocks, or to the driver if nothing else keeps them.
    pub fn collect(&self, arenas: &Arenas) {
        let is_done = |batch: &mut Batch| {
            let is_past = |(source, number): &Work| source.is_past(*number);
            batch.work.as_ref().is_ok_and(|work| work.as_ref().is_none_or(is_past))
        };
        for batch in self.batches.lock().extract_if(.., is_done) {
            for arena in arenas.used() {
                let blocks = &mut arena.table.lock().blocks;
                batch.ranges.iter().for_each(|range| blocks.take_back(range));
            }
            drop(batch);
            arenas.note_release();
        }
    }
}
