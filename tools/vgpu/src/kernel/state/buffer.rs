//! A buffer that KFD has allocated or imported.

use std::ops::Range;

use kfd_sys::kfd::AllocFlags;

use super::gem::Object;
use crate::kernel::memory::Pages;

/// Each of these keeps a buffer out of the L2 cache's hold (M3).
pub(crate) const COHERENCE_FLAGS: AllocFlags =
    AllocFlags::COHERENT.union(AllocFlags::UNCACHED).union(AllocFlags::EXT_COHERENT);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BufferKind {
    Vram,
    Gtt,
    Userptr,
    Doorbells,
    Registers,
}

pub(crate) struct Buffer {
    pub kind: BufferKind,
    pub flags: AllocFlags,
    /// The index of the GPU that it was allocated with.
    pub owner: usize,
    pub address: u64,
    pub bytes: u64,
    pub pages: Pages,
    /// A bit for each GPU that has it mapped.
    pub mapped: u64,
    /// Whether its memory counts against another buffer, in this process or another.
    pub imported: bool,
    /// Its number in its owner's [`KfdHandles`](super::gem::KfdHandles).
    pub gem_handle: u32,
    /// What it was imported from, or what its first export found. Later exports give the same.
    pub dmabuf: Option<Object>,
}

impl Buffer {
    /// Its addresses, both copies included.
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.bytes * copies(self.flags))
    }

    pub fn is_coherent(&self) -> bool {
        self.flags.intersects(COHERENCE_FLAGS)
    }

    /// The process's memory that a userptr stands for.
    pub fn user_range(&self) -> Option<Range<u64>> {
        match self.pages {
            Pages::Process(start) => Some(start..start + self.bytes),
            _ => None,
        }
    }
}

/// How often a buffer is mapped, one copy after the other (Q16).
pub(crate) fn copies(flags: AllocFlags) -> u64 {
    if flags.contains(AllocFlags::AQL_QUEUE_MEM) { 2 } else { 1 }
}
