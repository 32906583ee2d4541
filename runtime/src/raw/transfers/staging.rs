//! Copies that pass through host memory, because no GPU reaches both ends.
//!
//! The memory has two halves. While one end fills a half, the other end empties the other.

use std::sync::{Arc, Mutex};

use super::Place;
use crate::raw::Runtime;
use crate::raw::builtins::Transfer;
use crate::raw::copy::Engines;
use crate::raw::memory::Allocation;
use crate::raw::signal::Signal;
use crate::raw::sync::lock;
use crate::{Error, Result};

const HALF: u64 = 2 << 20;

/// All that a staged copy needs from the driver. With it, only a GPU's failure stops the copy.
#[derive(Clone)]
pub struct Stage {
    memory: Arc<Mutex<Allocation>>,
    /// Who fills the memory and who empties it, unless that is the CPU.
    movers: [Option<Mover>; 2],
}

#[derive(Clone)]
struct Mover {
    gpu: usize,
    done: Signal,
}

/// One piece, on its way into the memory or out of it.
struct Leg {
    to: Place,
    from: Place,
    bytes: u64,
}

impl Runtime {
    /// A stage for a copy that runs later, or none if the CPU reaches both ends. Any number of
    /// copies may be waiting, so they share the memory, and take turns.
    pub fn shared_stage(&self, to: &Place, from: &Place) -> Result<Option<Stage>> {
        // The GPU that writes the memory owns it, so late writes after its failure harm nobody.
        let Some(owner) = from.owner().or(to.owner()) else { return Ok(None) };
        let memory =
            self.engines_of(owner).staging.get_or_build(|| self.staging(owner, 2 * HALF))?;
        self.stage(memory.clone(), to, from).map(Some)
    }

    /// A stage for one copy that runs at once.
    pub(super) fn own_stage(&self, to: &Place, from: &Place, bytes: u64) -> Result<Stage> {
        let owner = from.owner().or(to.owner()).unwrap_or(0);
        self.stage(self.staging(owner, bytes.min(2 * HALF))?, to, from)
    }

    fn staging(&self, gpu: usize, bytes: u64) -> Result<Arc<Mutex<Allocation>>> {
        let memory = self.allocate_staging(&self.process().gpus[gpu], bytes as usize)?;
        Ok(Arc::new(Mutex::new(memory)))
    }

    fn stage(&self, memory: Arc<Mutex<Allocation>>, to: &Place, from: &Place) -> Result<Stage> {
        let mover = |end: &Place| -> Result<_> {
            let Some(gpu) = end.owner() else { return Ok(None) };
            self.address_for(gpu, end)?;
            self.engines_of(gpu).prepare()?;
            Ok(Some(Mover { gpu, done: self.signals().create(0, self.context().config.notify)? }))
        };
        Ok(Stage { memory, movers: [mover(from)?, mover(to)?] })
    }

    fn engines_of(&self, gpu: usize) -> &Engines {
        self.engines(&self.process().gpus[gpu])
    }

    fn address_for(&self, gpu: usize, place: &Place) -> Result<u64> {
        let gpu = &self.process().gpus[gpu];
        (place.address_on(gpu))
            .ok_or_else(|| Error::invalid(format!("{gpu} has no access to the memory to copy")))
    }

    /// Copies, and waits.
    ///
    /// # Safety
    ///
    /// The stage was made for these ends, or for places in the same ranges. Both ranges are valid
    /// for this long, and nothing else uses the destination.
    pub unsafe fn copy_staged(
        &self,
        stage: &Stage,
        to: &Place,
        from: &Place,
        bytes: u64,
    ) -> Result<()> {
        let memory = lock(&stage.memory);
        let middle = Place::Host { address: memory.address(), gpu_address: memory.address() };
        let half = |piece: u64| middle.offset(piece % 2 * HALF);
        let length = |piece: u64| HALF.min(bytes - piece * HALF);
        let pieces = bytes.div_ceil(HALF);
        let outcome = (0..=pieces).try_for_each(|piece| {
            let filling = (piece < pieces).then(|| Leg {
                to: half(piece),
                from: from.offset(piece * HALF),
                bytes: length(piece),
            });
            let emptying = piece.checked_sub(1).map(|piece| Leg {
                to: to.offset(piece * HALF),
                from: half(piece),
                bytes: length(piece),
            });
            // SAFETY: the caller's promise, and the legs use different halves, which have room.
            unsafe { self.move_together(&stage.movers, [filling, emptying]) }
        });
        outcome.inspect_err(|_| {
            for mover in stage.movers.iter().flatten() {
                self.engines_of(mover.gpu).keep_until_shutdown(stage.clone());
            }
        })
    }

    /// It waits for each GPU that has started, even if the other fails.
    unsafe fn move_together(
        &self,
        movers: &[Option<Mover>; 2],
        legs: [Option<Leg>; 2],
    ) -> Result<()> {
        let begun = [0, 1].map(|side| {
            let (mover, leg) = (movers[side].as_ref()?, legs[side].as_ref()?);
            let begin = || {
                let (to, from) = (
                    self.address_for(mover.gpu, &leg.to)?,
                    self.address_for(mover.gpu, &leg.from)?,
                );
                let copy = Transfer::Copy { to, from, bytes: leg.bytes };
                // SAFETY: the caller's promise, and the copy is waited for below.
                unsafe { self.engines_of(mover.gpu).begin(copy, mover.done.get()) }
            };
            Some(begin().map(|()| mover))
        });
        for leg in legs.iter().flatten() {
            if let (Some(to), Some(from)) = (leg.to.cpu_address(), leg.from.cpu_address()) {
                // SAFETY: the caller's promise.
                unsafe { std::ptr::copy(from as *const u8, to as *mut u8, leg.bytes as usize) };
            }
        }
        let finish = |mover: &Mover| self.engines_of(mover.gpu).finish(mover.done.get());
        let [first, second] = begun.map(|begun| begun.map_or(Ok(()), |it| it.and_then(finish)));
        first.and(second)
    }
}
