//! Whole driver buffers that are kept for their next use, which then needs no driver call.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::object::BufferObject;
use super::pool::{Location, Pool};
use crate::driver::page_size;
use crate::machine::GpuIndex;

/// What a buffer was made for. Buffers of one purpose and size can stand in for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Allocation(Pool),
    /// The parts of a queue on one GPU.
    Ring(GpuIndex),
    Pointers(GpuIndex),
    /// A ring or a page of pointers that lies in VRAM.
    QueueInVram(GpuIndex),
    EndOfPipe(GpuIndex),
    SaveArea(GpuIndex),
}

impl Purpose {
    fn is_too_much(self, kept: &[Arc<BufferObject>]) -> bool {
        let bytes = || kept.iter().map(|object| object.bytes()).sum::<usize>();
        match self {
            Self::Allocation(Pool { location: Location::Host, .. }) => bytes() > 8 << 20,
            Self::Allocation(_) => kept.len() > 8,
            // A save area has tens of megabytes.
            _ => kept.len() > 2,
        }
    }

    pub(super) fn location(self) -> Location {
        match self {
            Self::Allocation(pool) => pool.location,
            Self::EndOfPipe(gpu) | Self::QueueInVram(gpu) => Location::Gpu(gpu),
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
        let spare = kept.remove(kept.iter().rposition(|object| object.bytes() == bytes)?);
        spare.set_idle(false);
        Some(spare)
    }

    /// Returns the buffers that make way for it.
    pub fn keep(&mut self, purpose: Purpose, object: Arc<BufferObject>) -> Vec<Arc<BufferObject>> {
        let kept = self.0.entry(purpose).or_default();
        object.set_idle(true);
        kept.push(object);
        std::iter::from_fn(|| purpose.is_too_much(kept).then(|| kept.remove(0))).collect()
    }

    /// Gives up those at the locations that `chosen` accepts.
    pub fn trim(&mut self, chosen: impl Fn(Location) -> bool) -> Vec<Arc<BufferObject>> {
        let chosen = self.0.extract_if(.., |purpose, _| chosen(purpose.location()));
        chosen.flat_map(|(_, kept)| kept).collect()
    }
}
