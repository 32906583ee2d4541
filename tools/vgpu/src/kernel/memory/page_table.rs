//! The driver's page table for one GPU: the device's way to translate addresses.

use std::ops::Range;
use std::sync::Arc;

use super::backing::Backing;
use crate::device::{self, AddressSpace, Memory, PageTable, Translation};
use crate::host::{ADDRESS_LIMIT, PAGE};
use crate::range_map::RangeMap;

/// The device's GPU and its address space, with this driver's page table in them.
pub(crate) type Gpu = device::Gpu<RangeTable>;
pub(crate) type Space = AddressSpace<RangeTable>;

/// The driver serves a retry with 2 MiB at a time, where nothing is in the way.
const RETRY_SIZES: [u64; 3] = [2 << 20, 64 << 10, PAGE];

#[derive(Clone)]
pub(crate) enum Pages {
    /// The VRAM of the GPU with this index.
    Vram(Arc<Backing>, usize),
    /// GTT, doorbells or registers.
    Driver(Arc<Backing>),
    /// The process's own memory from this address on, which it can unmap at any time.
    Process(u64),
}

impl Pages {
    pub fn backing(&self) -> Option<&Arc<Backing>> {
        match self {
            Self::Vram(backing, _) | Self::Driver(backing) => Some(backing),
            Self::Process(_) => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub pages: Pages,
    /// The GPU address of the first of `pages`.
    pub origin: u64,
    /// The buffer's handle in KFD. An SVM range has none, nor has a mapping by `GEM_VA`.
    pub handle: Option<u64>,
    pub writable: bool,
    pub executable: bool,
    pub coherent: bool,
}

impl Entry {
    /// Where the emulator finds the byte at a GPU address.
    pub fn host(&self, address: u64) -> u64 {
        let first = match &self.pages {
            Pages::Vram(backing, _) | Pages::Driver(backing) => backing.host().start,
            Pages::Process(first) => *first,
        };
        first + address.wrapping_sub(self.origin)
    }

    fn translate(&self, range: Range<u64>) -> Translation {
        let memory = match &self.pages {
            Pages::Vram(pages, owner) => {
                Memory::Vram { owner: *owner, is_cpu_writable: pages.is_cpu_writable() }
            }
            Pages::Driver(_) => Memory::Pinned,
            Pages::Process(_) => Memory::Process,
        };
        let Self { writable, executable, coherent, .. } = *self;
        Translation {
            host_start: self.host(range.start),
            range,
            memory,
            writable,
            executable,
            coherent,
        }
    }
}

#[derive(Default)]
pub(crate) struct RangeTable {
    entries: RangeMap<Entry>,
    /// With XNACK, the addresses at which a retry fails. Any other leads to the process's own memory
    /// (M18). Nothing is really retried, since the answer is known beforehand.
    pub barred_from_retry: Option<RangeMap<()>>,
}

// SAFETY: entries are whole pages and own their `Backing`. They leave the table only through
// `Space::unmap`, which borrows it exclusively and calls `evict` before it drops them.
unsafe impl PageTable for RangeTable {
    fn find(&self, address: u64) -> Option<Translation> {
        self.entries.get(address).map(|(range, entry)| entry.translate(range))
    }

    fn retry(&self, address: u64) -> Option<Translation> {
        let barred = self.barred_from_retry.as_ref().filter(|_| address < ADDRESS_LIMIT)?;
        let around = |size: u64| address / size * size..(address / size + 1) * size;
        let is_free = |range: &Range<u64>| !self.entries.overlaps(range) && !barred.overlaps(range);
        let range = RETRY_SIZES.into_iter().map(around).find(is_free)?;
        Some(Translation {
            host_start: range.start,
            range,
            memory: Memory::Process,
            writable: true,
            executable: false,
            coherent: true,
        })
    }
}

impl Space {
    pub(crate) fn entries(&self) -> &RangeMap<Entry> {
        &self.page_table.entries
    }

    pub(crate) fn map(&mut self, range: Range<u64>, entry: Entry) {
        self.unmap(&range);
        self.page_table.entries.insert(range, entry);
    }

    pub(crate) fn unmap(&mut self, range: &Range<u64>) {
        for (part, entry) in self.page_table.entries.remove(range) {
            self.evict(&(entry.host(part.start)..entry.host(part.end)));
        }
    }
}

#[cfg(test)]
mod tests {
    use kfd_sys::{Driver, Linux, Mapping};

    use super::*;
    use crate::device::Route;
    use crate::kernel::memory::Arena;
    use crate::report::{Fault, FaultCause};

    const BASE: u64 = 0x10_0000;

    fn entry(pages: Pages, origin: u64) -> Entry {
        Entry { pages, origin, handle: None, writable: true, executable: false, coherent: true }
    }

    #[test]
    fn process_memory_that_is_gone_faults_at_its_first_page() {
        let anonymous = |address, pages: u64, protection, flags| {
            let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let length = (pages * PAGE) as usize;
            // SAFETY: the test replaces only what it has mapped.
            unsafe { Linux.mmap(Mapping { address, length, protection, flags, fd: -1, offset: 0 }) }
                .unwrap() as u64
        };
        let host = anonymous(0, 3, libc::PROT_READ | libc::PROT_WRITE, 0);
        let mut space = Space::new(0, RangeTable::default());
        space.map(BASE..BASE + 3 * PAGE, entry(Pages::Process(host), BASE));
        assert_eq!(space.view(BASE, true).unwrap().span.len, 3 * PAGE);

        anonymous((host + PAGE) as usize, 1, libc::PROT_NONE, libc::MAP_FIXED);
        let gone = Fault { address: BASE + PAGE, cause: FaultCause::NotPresent };
        assert_eq!(space.view(BASE, true).unwrap().span.len, PAGE);
        assert_eq!(space.view(BASE + PAGE, false).err(), Some(gone));
        assert_eq!(space.fill(BASE + 4, 2 * PAGE, [1; 4]), Err(gone));
        assert_eq!(space.load::<u32>(BASE + PAGE), Err(gone));
    }

    #[test]
    fn transfers_cross_from_one_buffer_into_the_next() {
        let (mut arena, mut space) = (Arena::new().unwrap(), Space::new(0, RangeTable::default()));
        for start in [BASE, BASE + PAGE] {
            space.map(
                start..start + PAGE,
                entry(Pages::Driver(arena.allocate(PAGE).unwrap()), start),
            );
        }
        space.fill(BASE + PAGE - 3, 6, [1, 2, 3, 4]).unwrap();
        space.copy(BASE + PAGE - 4, BASE, 8, Route::ThroughL2).unwrap();
        assert_eq!(space.read(BASE), Ok([0u8, 1, 2, 3, 4, 1, 2, 0]));
        assert_eq!(space.read::<u64>(BASE + 2 * PAGE - 4).unwrap_err().address, BASE + 2 * PAGE);
        assert_eq!(space.read::<u64>(u64::MAX).unwrap_err().address, u64::MAX);
    }
}
