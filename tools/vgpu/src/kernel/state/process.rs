//! The driver's record of the process.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::buffer::Buffer;
use super::numbers::Numbers;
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
    /// The low halves of its buffers' handles.
    pub buffer_numbers: Numbers,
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
    /// The [`Backing::offset`] and the handle of each buffer that has one.
    pub backed_buffers: BTreeSet<(u64, u64)>,
    /// How many userptrs each part of the process's memory lies under.
    pub userptr_depths: RangeMap<u32>,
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
            backed_buffers: BTreeSet::new(),
            userptr_depths: RangeMap::default(),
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

    /// Gives a new buffer its handle. Its owner has this id.
    pub fn add_buffer(&mut self, gpu_id: u32, buffer: Buffer) -> u64 {
        let number = self.per_gpu[buffer.owner].buffer_numbers.take_lowest();
        let handle = u64::from(gpu_id) << 32 | u64::from(number);
        self.backed_buffers.extend(buffer.pages.backing().map(|it| (it.offset(), handle)));
        if let Some(range) = buffer.user_range() {
            let deeper = self.userptr_depths.remove(&range);
            self.userptr_depths.insert(range, 1);
            deeper
                .into_iter()
                .for_each(|(part, depth)| self.userptr_depths.insert(part, depth + 1));
        }
        self.buffers.insert(handle, buffer);
        handle
    }

    pub fn remove_buffer(&mut self, handle: u64) {
        let Some(buffer) = self.buffers.remove(&handle) else { return };
        self.per_gpu[buffer.owner].buffer_numbers.give_back(handle as u32);
        if let Some(backing) = buffer.pages.backing() {
            self.backed_buffers.remove(&(backing.offset(), handle));
        }
        let parts = buffer.user_range().map(|range| self.userptr_depths.remove(&range));
        for (part, depth) in parts.into_iter().flatten().filter(|&(_, depth)| depth > 1) {
            self.userptr_depths.insert(part, depth - 1);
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
