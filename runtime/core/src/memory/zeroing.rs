//! Has batches of stale memory zeroed, and keeps those that are late.
//!
//! Any thread may call anything here. One thread at a time sees to a GPU's batches.

use std::collections::VecDeque;
use std::sync::{OnceLock, Weak};
use std::time::{Duration, Instant};

use super::arenas::Arenas;
use super::stale::Stale;
use crate::error::{Error, ErrorKind, Result};
use crate::machine::GpuIndex;
use crate::sync::{Mutex, MutexGuard, rank};

/// What is zeroed together.
pub struct Batch {
    pub ranges: Vec<Stale>,
    /// What the [`Zeroer`] knows it by, once the GPU has been given it.
    pub ticket: Option<i64>,
}

/// The means to write VRAM. Copies lie above this module, so it is handed them.
pub trait Zeroer: Send + Sync {
    /// Starts a batch unless it has a ticket, and returns whether it is done by `deadline`.
    ///
    /// # Safety
    ///
    /// Its ranges are that GPU's VRAM. Nothing else uses them, and they are kept until it is done.
    unsafe fn zero(
        &self,
        gpu: GpuIndex,
        batch: &mut Batch,
        deadline: Option<Instant>,
    ) -> Result<bool>;
}

#[derive(Default)]
struct Pending {
    batches: VecDeque<Batch>,
    /// When the first one's turn came. Waits count from then, so a busy GPU delays only one caller.
    since: Option<Instant>,
}

pub(super) struct Zeroing {
    pub zeroer: OnceLock<Weak<dyn Zeroer>>,
    of_gpus: Vec<Mutex<Pending, { rank::CLEARING }>>,
}

/// One thread's turn at a GPU's batches.
pub(super) struct Batches<'a> {
    zeroing: &'a Zeroing,
    arenas: &'a Arenas,
    gpu: GpuIndex,
    pending: MutexGuard<'a, Pending, { rank::CLEARING }>,
    /// Whether any has been finished in this turn.
    pub has_zeroed: bool,
}

impl Zeroing {
    pub fn new(gpus: usize) -> Self {
        Self { zeroer: OnceLock::new(), of_gpus: (0..gpus).map(|_| Mutex::default()).collect() }
    }

    pub fn batches<'a>(&'a self, gpu: GpuIndex, arenas: &'a Arenas) -> Batches<'a> {
        Batches { zeroing: self, arenas, gpu, pending: self.of_gpus[gpu].lock(), has_zeroed: false }
    }
}

impl Batches<'_> {
    /// Zeroes the batches that `next` gives, until one is empty, and lets their blocks use them again.
    /// Earlier ones come first. After an error, what is left stays for the next call.
    pub fn zero(
        &mut self,
        patience: Option<Duration>,
        mut next: impl FnMut() -> Vec<Stale>,
    ) -> Result<()> {
        loop {
            self.finish(patience)?;
            let ranges = next();
            if ranges.is_empty() {
                return Ok(());
            }
            self.add(ranges);
        }
    }

    pub fn add(&mut self, ranges: Vec<Stale>) {
        self.pending.batches.push_back(Batch { ranges, ticket: None });
    }

    /// Zeroes what has been added.
    pub fn finish(&mut self, patience: Option<Duration>) -> Result<()> {
        let Pending { batches, since } = &mut *self.pending;
        while let Some(batch) = batches.front_mut() {
            let zeroer = self.zeroing.zeroer.get().and_then(Weak::upgrade);
            let zeroer = zeroer.ok_or_else(|| Error::invalid("the runtime has ended"))?;
            let start = *since.get_or_insert_with(Instant::now);
            // SAFETY: no allocation has the ranges, or gets them before the batch leaves this list.
            if !unsafe { zeroer.zero(self.gpu, batch, patience.map(|it| start + it)) }? {
                return Err(Error::new(ErrorKind::System, "the GPU is too busy to zero memory"));
            }
            for arena in self.arenas.used() {
                let blocks = &mut arena.table.lock().blocks;
                batch.ranges.iter().for_each(|range| blocks.take_back(range));
            }
            batches.pop_front();
            (*since, self.has_zeroed) = (None, true);
        }
        Ok(())
    }
}
