//! Whole driver buffers that are kept for their next use, which then needs no driver call.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::heap::BLOCK;
use super::{BufferObject, Location, Memory, Pool};
use crate::Result;
use crate::raw::process::page_size;
use crate::raw::sync::lock;

/// A larger allocation is unmapped when it is freed, so that a stale pointer faults.
pub(super) const LARGEST_SPARE: usize = BLOCK;

/// What a buffer was made for. Buffers of one purpose and size can stand in for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Allocation(Pool),
    /// The parts of a queue on the GPU with this index.
    Ring(usize),
    Pointers(usize),
    EndOfPipe(usize),
    SaveArea(usize),
}

impl Purpose {
    fn most_kept(self) -> usize {
        match self {
            Self::Allocation(_) => 8,
            // A save area has tens of megabytes.
            _ => 2,
        }
    }

    fn location(self) -> Location {
        match self {
            Self::Allocation(pool) => pool.location,
            Self::EndOfPipe(gpu) => Location::Gpu(gpu),
            Self::Ring(_) | Self::Pointers(_) | Self::SaveArea(_) => Location::Host,
        }
    }
}

/// The newest of each purpose is last.
#[derive(Default)]
pub(super) struct Spares(BTreeMap<Purpose, Vec<Arc<BufferObject>>>);

impl Spares {
    pub fn take(&mut self, purpose: Purpose, bytes: usize) -> Option<Arc<BufferObject>> {
        let (kept, bytes) =
            (self.0.get_mut(&purpose)?, bytes.checked_next_multiple_of(page_size())?);
        Some(kept.remove(kept.iter().rposition(|object| object.bytes() == bytes)?))
    }

    /// Returns the buffer that makes way for it.
    pub fn keep(
        &mut self,
        purpose: Purpose,
        object: Arc<BufferObject>,
    ) -> Option<Arc<BufferObject>> {
        let kept = self.0.entry(purpose).or_default();
        kept.push(object);
        (kept.len() > purpose.most_kept()).then(|| kept.remove(0))
    }

    /// Gives up those at the locations that `chosen` accepts.
    pub fn trim(&mut self, chosen: impl Fn(Location) -> bool) -> Vec<Arc<BufferObject>> {
        let chosen = self.0.extract_if(.., |purpose, _| chosen(purpose.location()));
        chosen.flat_map(|(_, kept)| kept).collect()
    }
}

impl Memory {
    /// A buffer that [`Self::keep_spare`] was given, with its old contents, or else a new one.
    pub fn spare_or(
        &self,
        purpose: Purpose,
        bytes: usize,
        create: impl Fn() -> Result<BufferObject>,
    ) -> Result<BufferObject> {
        let spare = lock(&self.state).spares.take(purpose, bytes);
        spare.and_then(Arc::into_inner).map_or_else(|| self.reclaiming(create), Ok)
    }

    /// Takes a buffer that no GPU uses any more.
    pub fn keep_spare(&self, purpose: Purpose, object: BufferObject) {
        if !self.retire_addresses {
            let _displaced = lock(&self.state).spares.keep(purpose, Arc::new(object));
        }
    }

    /// Runs `allocate`, and again without the spare blocks and buffers if memory ran out.
    pub fn reclaiming<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        allocate().or_else(|error| {
            let retry = error.kind() == crate::ErrorKind::OutOfMemory && self.release_spares();
            if retry { allocate() } else { Err(error) }
        })
    }

    fn release_spares(&self) -> bool {
        let mut state = lock(&self.state);
        let released = [state.blocks.trim(), state.spares.trim(|_| true)];
        drop(state);
        released.iter().any(|objects| !objects.is_empty())
    }

    /// What to add to the driver's figure of free memory, if that is asked for next. The driver
    /// rounds it to whole blocks, so spare buffers of other sizes are released instead.
    pub fn spare_bytes(&self, location: Location) -> u64 {
        let mut state = lock(&self.state);
        let _released = state.spares.trim(|at| at == location);
        let blocks = state.blocks.empty_at(location);
        drop(state);
        (blocks * BLOCK) as u64
    }
}
