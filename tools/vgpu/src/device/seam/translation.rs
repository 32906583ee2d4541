//! How the device asks its driver where a GPU address leads.

use std::ops::Range;

/// What kind of memory an address leads to.
#[derive(Clone, Copy)]
pub enum Memory {
    /// The VRAM of the GPU with the index `owner`. The CPU's stores to it need an HDP flush (B10),
    /// which is checked only if the driver knows that the CPU can make any.
    Vram { owner: usize, is_cpu_writable: bool },
    /// Other memory that the driver holds: GTT, doorbells or registers.
    Pinned,
    /// The process's own memory, which it can unmap at any time. The device probes it before each use.
    Process,
}

/// GPU addresses that lead to contiguous memory, and have the same rights.
#[derive(Clone)]
pub struct Translation {
    pub range: Range<u64>,
    /// Where the emulator finds the first byte of `range`.
    pub host_start: u64,
    pub memory: Memory,
    pub writable: bool,
    pub executable: bool,
    /// Whether it is kept out of the L2 cache (M3).
    pub coherent: bool,
}

impl Translation {
    /// Where the emulator finds the byte at a GPU address.
    pub fn host(&self, address: u64) -> u64 {
        self.host_start + (address - self.range.start)
    }

    pub fn host_range(&self, range: &Range<u64>) -> Range<u64> {
        self.host(range.start)..self.host(range.end)
    }

    pub fn is_vram_of(&self, gpu: usize) -> bool {
        matches!(self.memory, Memory::Vram { owner, .. } if owner == gpu)
    }
}

/// One GPU's view of a process's addresses. The driver changes it under the write lock of that GPU's
/// address space, which waits for every engine and wave.
///
/// # Safety
///
/// A translation is whole pages, and contains the address that was asked for. Unless it leads to
/// [`Memory::Process`], its host memory stays readable and writable while the table is borrowed.
/// VRAM stays so until the driver has called `AddressSpace::evict` on it, or drops the table.
pub unsafe trait PageTable: Send + Sync {
    /// What is mapped at `address`.
    fn find(&self, address: u64) -> Option<Translation>;

    /// What the driver would map if the GPU retried an access that found nothing (XNACK, M18).
    fn retry(&self, address: u64) -> Option<Translation>;

    /// Whether the driver serves faults in its own time, so that accesses must be repeatable.
    fn serves_faults_later(&self) -> bool {
        false
    }

    /// Tells such a driver that an access has faulted, and says whether to repeat it later.
    fn will_be_served(&self, _address: u64, _write: bool) -> bool {
        false
    }
}
