//! The driver's record of the process.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::buffer::Buffer;
use super::policy::Policy;
use super::queue::QueueRecord;
use super::{gem, svm};
use crate::device::Doorbell;
use crate::host::{self, Errno, FileId};
use crate::kernel::memory::{Arena, Backing, Gpu};
use crate::range_map::RangeMap;

/// The process's hold on one GPU.
#[derive(Default)]
pub(crate) struct PerGpu {
    /// The open render node whose address space was acquired (P1).
    pub render_file: Option<FileId>,
    doorbells: Option<Arc<Backing>>,
    registers: Option<Arc<Backing>>,
    pub vram_used: u64,
    pub gem_handles: gem::KfdHandles,
    pub policy: Option<Policy>,
    /// Whether `SET_MEMORY_POLICY` has been called (V4).
    pub has_apertures: bool,
    /// The buffers that a `MAP` has yet to wait and flush for, which the GPU does not see (M11).
    pub unflushed: Vec<u64>,
}

pub(crate) struct Process {
    arena: Option<Arena>,
    pub per_gpu: Vec<PerGpu>,
    pub buffers: BTreeMap<u64, Buffer>,
    pub gtt_used: u64,
    /// Empty unless the machine is fast. The newest is first.
    pub freed_vram: Vec<Arc<Backing>>,
    pub dmabufs: gem::Dmabufs,
    pub gem: gem::Clients,
    /// The handle of the event page, if it is a buffer (E1).
    pub event_page: Option<u64>,
    pub queues: BTreeMap<u32, QueueRecord>,
    pub svm: RangeMap<svm::Attributes>,
    pub xnack: bool,
    /// The process's mappings of device files, which keep their pages alive.
    pub device_mappings: RangeMap<Arc<Backing>>,
}

/// The lowest number from `first` on that is not in `taken`, which is sorted and has none below `first`.
pub(crate) fn lowest_free(first: u64, taken: impl Iterator<Item = u64>) -> u64 {
    first + taken.zip(first..).take_while(|(number, expected)| number == expected).count() as u64
}

impl Process {
    pub fn new(gpus: usize, xnack: bool) -> Self {
        Self {
            arena: None,
            per_gpu: (0..gpus).map(|_| PerGpu::default()).collect(),
            buffers: BTreeMap::new(),
            gtt_used: 0,
            freed_vram: Vec::new(),
            dmabufs: gem::Dmabufs::default(),
            gem: gem::Clients::default(),
            event_page: None,
            queues: BTreeMap::new(),
            svm: RangeMap::default(),
            xnack,
            device_mappings: RangeMap::default(),
        }
    }

    pub fn arena(&mut self) -> Result<&mut Arena, Errno> {
        let arena = self.arena.take().map_or_else(Arena::new, Ok)?;
        Ok(self.arena.insert(arena))
    }

    pub fn allocate_pages(&mut self, bytes: u64) -> Result<Arc<Backing>, Errno> {
        self.arena()?.allocate(bytes)
    }

    pub fn doorbells(&mut self, gpu: &Gpu) -> Result<Arc<Backing>, Errno> {
        let slice = match self.per_gpu[gpu.index].doorbells.take() {
            Some(slice) => slice,
            None => self.allocate_pages(Doorbell::slice_bytes(&gpu.chip))?,
        };
        Ok(self.per_gpu[gpu.index].doorbells.insert(slice).clone())
    }

    /// The page with the HDP flush registers (D8).
    pub fn registers(&mut self, gpu: &Gpu) -> Result<Arc<Backing>, Errno> {
        let page = match self.per_gpu[gpu.index].registers.take() {
            Some(page) => page,
            None => self.allocate_pages(host::PAGE)?,
        };
        Ok(self.per_gpu[gpu.index].registers.insert(page).clone())
    }
}
