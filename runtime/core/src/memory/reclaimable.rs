//! Takes back the memory that is kept for later, by any thread or module, when some runs out.

use std::sync::{Arc, Weak};

use super::allocator::Memory;
use super::pool::Location;
use crate::error::{ErrorKind, Result};

/// Memory that a module above this one holds, and can do without.
pub trait Reclaimable: Send + Sync {
    /// How much of it lies idle at `location`.
    fn idle_bytes(&self, location: Location) -> u64;
    /// Frees what it has at `location`, and says whether that was any. It may wait for the GPU.
    fn reclaim(&self, location: Location) -> bool;
}

/// Runs `allocate`, and again if memory ran out and `release` has then freed some.
fn again_if_short<T>(allocate: impl Fn() -> Result<T>, release: impl Fn() -> bool) -> Result<T> {
    allocate().or_else(|error| match error.kind() == ErrorKind::OutOfMemory && release() {
        true => allocate(),
        false => Err(error),
    })
}

impl Memory {
    /// Runs `allocate`, and again without the spare blocks and buffers if memory ran out.
    pub(crate) fn without_spares<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        again_if_short(allocate, || self.release_spares())
    }

    /// As [`Self::without_spares`], and once more without what other modules keep at `location`.
    pub(crate) fn reclaiming<T>(
        &self,
        location: Location,
        allocate: impl Fn() -> Result<T>,
    ) -> Result<T> {
        let reclaim = || self.reclaimables().iter().filter(|it| it.reclaim(location)).count() != 0;
        again_if_short(|| self.without_spares(&allocate), reclaim)
    }

    pub fn add_reclaimable(&self, holder: Weak<dyn Reclaimable>) {
        let mut holders = self.reclaimables.lock();
        holders.retain(|it| it.strong_count() != 0);
        holders.push(holder);
    }

    /// A copy of the list, since they are called without its lock.
    fn reclaimables(&self) -> Vec<Arc<dyn Reclaimable>> {
        self.reclaimables.lock().iter().filter_map(Weak::upgrade).collect()
    }

    fn release_spares(&self) -> bool {
        let mut released = Vec::new();
        for arena in self.arenas.used() {
            let mut table = arena.table.lock();
            released.extend(table.blocks.trim());
            released.extend(table.spares.trim(|_| true));
        }
        !released.is_empty()
    }

    /// What to add to the driver's figure of free memory, if that is asked for next. The driver
    /// rounds it to whole blocks, so spare buffers of other sizes are released instead.
    pub(crate) fn spare_bytes(&self, location: Location) -> u64 {
        let (mut bytes, mut released) = (0, Vec::new());
        for arena in self.arenas.used() {
            let mut table = arena.table.lock();
            released.extend(table.spares.trim(|at| at == location));
            bytes += table.blocks.empty_bytes_at(location) as u64;
        }
        bytes + self.reclaimables().iter().map(|it| it.idle_bytes(location)).sum::<u64>()
    }
}
