//! Takes back the memory that other modules keep for later, when some runs out.

use std::sync::{Arc, Weak};

use super::pool::Location;
use crate::error::{ErrorKind, Result};
use crate::sync::Mutex;

/// Memory that a module above this one holds, and can do without.
pub trait Reclaimable: Send + Sync {
    /// How much of it lies idle at `location`.
    fn idle_bytes(&self, location: Location) -> u64;
    /// Frees what it has at `location`, and says whether that was any. It may wait for the GPU.
    fn reclaim(&self, location: Location) -> bool;
}

/// Runs `allocate`, and again if memory ran out and `release` has then freed some.
pub(super) fn again_if_short<T>(
    allocate: impl Fn() -> Result<T>,
    release: impl Fn() -> bool,
) -> Result<T> {
    allocate().or_else(|error| match error.kind() == ErrorKind::OutOfMemory && release() {
        true => allocate(),
        false => Err(error),
    })
}

#[derive(Default)]
pub(super) struct Reclaimables(Mutex<Vec<Weak<dyn Reclaimable>>>);

impl Reclaimables {
    pub fn add(&self, holder: Weak<dyn Reclaimable>) {
        let mut holders = self.0.lock();
        holders.retain(|it| it.strong_count() != 0);
        holders.push(holder);
    }

    pub fn idle_bytes(&self, location: Location) -> u64 {
        self.holders().iter().map(|it| it.idle_bytes(location)).sum()
    }

    /// Asks every holder, and returns whether any has freed something.
    pub fn reclaim(&self, location: Location) -> bool {
        self.holders().iter().filter(|it| it.reclaim(location)).count() != 0
    }

    /// A copy of the list, since they are called without its lock.
    fn holders(&self) -> Vec<Arc<dyn Reclaimable>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
