//! One GPU's page table, through which every access of its engines and waves goes.
//!
//! A shared borrow pins every mapping, so what a translation returns is good for as long as the borrow.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

use hsa_vgpu_shader::Span;
use zerocopy::{FromBytes, IntoBytes};

use super::l2::L2;
use super::{Backing, Retry};
use crate::host::{self, PAGE};
use crate::range_map::{RangeMap, intersection};

/// How much of the process's own memory one translation for a wave checks.
const PROBE: u64 = 64 << 10;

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

    fn host_range(&self, range: &Range<u64>) -> Range<u64> {
        self.host(range.start)..self.host(range.end)
    }

    fn is_present(&self, range: &Range<u64>, write: bool) -> bool {
        self.pages.backing().is_some() || host::is_accessible(&self.host_range(range), write)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultCause {
    NotPresent,
    ReadOnly,
    NoExecute,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub address: u64,
    pub cause: FaultCause,
}

/// How an engine reaches memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Path {
    ThroughL2,
    /// It misses stores that waves have not released.
    AroundL2,
}

pub(crate) struct AddressSpace {
    gpu: usize,
    table: RangeMap<Entry>,
    pub l2: L2,
    pub retry: Option<Retry>,
}

impl AddressSpace {
    pub fn new(gpu: usize) -> Self {
        Self { gpu, table: RangeMap::default(), l2: L2::default(), retry: None }
    }

    pub fn table(&self) -> &RangeMap<Entry> {
        &self.table
    }

    pub fn map(&mut self, range: Range<u64>, entry: Entry) {
        self.unmap(&range);
        self.table.insert(range, entry);
    }

    pub fn unmap(&mut self, range: &Range<u64>) {
        for (part, entry) in self.table.remove(range) {
            self.l2.forget(&entry.host_range(&part));
        }
    }

    /// The mapping at `address`, if it allows the access.
    pub fn entry(&self, address: u64, write: bool) -> Result<(Range<u64>, &Entry), Fault> {
        let retried = || self.retry.as_ref()?.serve(&self.table, address);
        let found = self.table.get(address).or_else(retried);
        let (range, entry) = found.ok_or(Fault { address, cause: FaultCause::NotPresent })?;
        if write && !entry.writable {
            return Err(Fault { address, cause: FaultCause::ReadOnly });
        }
        Ok((range, entry))
    }

    pub fn check_executable(&self, address: u64) -> Result<(), Fault> {
        let executable = self.entry(address, false)?.1.executable;
        if executable { Ok(()) } else { Err(Fault { address, cause: FaultCause::NoExecute }) }
    }

    fn is_cached(&self, entry: &Entry) -> bool {
        !entry.coherent && matches!(entry.pages, Pages::Vram(_, owner) if owner == self.gpu)
    }

    /// The memory around `address`, for a wave.
    pub fn translate(&self, address: u64, write: bool) -> Result<Span, Fault> {
        let (range, entry) = self.entry(address, write)?;
        let span = |range: Range<u64>, host: u64| Span {
            start: range.start,
            len: range.end - range.start,
            host: host as *mut u8,
        };
        if self.is_cached(entry) {
            let buffer = entry.host_range(&range);
            let to_gpu = |host: u64| range.start + (host - buffer.start);
            // SAFETY: the entry holds the pages, and `unmap` has the cache forget them.
            let (part, host) =
                unsafe { self.l2.translate(buffer.clone(), entry.host(address), write) };
            return Ok(span(to_gpu(part.start)..to_gpu(part.end), host));
        }
        if entry.pages.backing().is_some() {
            return Ok(span(range.clone(), entry.host(range.start)));
        }
        [PROBE, PAGE]
            .into_iter()
            .map(|size| intersection(&range, &(address / size * size..(address / size + 1) * size)))
            .find(|part| entry.is_present(part, write))
            .map(|part| span(part.clone(), entry.host(part.start)))
            .ok_or(Fault { address, cause: FaultCause::NotPresent })
    }

    /// Calls `visit` with the host address, the offset and the length of each piece of a range.
    fn walk(
        &self,
        (start, bytes): (u64, u64),
        write: bool,
        path: Path,
        mut visit: impl FnMut(*mut u8, usize, usize) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut done = 0;
        while done < bytes {
            let address = start + done;
            let (range, entry) = self.entry(address, write)?;
            let piece = address..address + (bytes - done).min(range.end - address);
            if !entry.is_present(&piece, write) {
                let missing = |&at: &u64| !entry.is_present(&(at..at + 1), write);
                let mut pages = (host::page_floor(address)..piece.end).step_by(PAGE as usize);
                let address = pages.find(missing).unwrap_or(address).max(address);
                return Err(Fault { address, cause: FaultCause::NotPresent });
            }
            let (host, cached) = (entry.host_range(&piece), self.is_cached(entry));
            if cached && (write || path == Path::ThroughL2) {
                self.l2.write_back(&host);
            }
            visit(host.start as *mut u8, done as usize, (piece.end - address) as usize)?;
            if cached && write {
                self.l2.snoop(&host);
            }
            done += piece.end - address;
        }
        Ok(())
    }

    pub fn read_into(&self, address: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        self.walk((address, bytes.len() as u64), false, Path::ThroughL2, |host, offset, length| {
            // SAFETY: `walk` found the piece readable, and it fits in `bytes`.
            unsafe { ptr::copy_nonoverlapping(host, bytes[offset..].as_mut_ptr(), length) };
            Ok(())
        })
    }

    pub fn read<T: FromBytes + IntoBytes>(&self, address: u64) -> Result<T, Fault> {
        let mut value = T::new_zeroed();
        self.read_into(address, value.as_mut_bytes())?;
        Ok(value)
    }

    pub fn copy(&self, from: u64, to: u64, bytes: u64, path: Path) -> Result<(), Fault> {
        self.walk((from, bytes), false, path, |source, done, length| {
            self.walk((to + done as u64, length as u64), true, path, |target, offset, length| {
                // SAFETY: the two walks found both pieces accessible.
                unsafe { ptr::copy(source.add(offset), target, length) };
                Ok(())
            })
        })
    }

    /// Repeats `pattern` over `bytes` from `to`.
    pub fn fill(&self, to: u64, bytes: u64, pattern: [u8; 4]) -> Result<(), Fault> {
        let block: [u8; 1024 + 4] = std::array::from_fn(|index| pattern[index % 4]);
        self.walk((to, bytes), true, Path::ThroughL2, |target, offset, length| {
            for start in (0..length).step_by(1024) {
                let part = &block[offset % 4..][..(length - start).min(1024)];
                // SAFETY: `walk` found the piece writable.
                unsafe { ptr::copy_nonoverlapping(part.as_ptr(), target.add(start), part.len()) };
            }
            Ok(())
        })
    }

    /// Uses the `T` at `address` in place. Like the hardware, this ignores the bits that misalign it.
    ///
    /// What was written before is visible to whoever sees the effect, and the other way round.
    pub fn shared<T: Shared, R>(
        &self,
        address: u64,
        write: bool,
        using: impl FnOnce(&T) -> R,
    ) -> Result<R, Fault> {
        let address = address & !(align_of::<T>() as u64 - 1);
        let (mut using, mut result) = (Some(using), None);
        self.walk((address, size_of::<T>() as u64), write, Path::ThroughL2, |host, _, length| {
            if length == size_of::<T>() {
                fence(Ordering::SeqCst);
                // SAFETY: the piece is accessible, aligned and a whole `T`, which is all atomics.
                result = using.take().map(|using| using(unsafe { &*host.cast::<T>() }));
                fence(Ordering::SeqCst);
            }
            Ok(())
        })?;
        // A struct that straddles two mappings.
        result.ok_or(Fault { address, cause: FaultCause::NotPresent })
    }

    pub fn load<T: Word>(&self, address: u64) -> Result<T, Fault> {
        self.shared(address, false, T::load)
    }

    pub fn store<T: Word>(&self, address: u64, value: T) -> Result<(), Fault> {
        self.shared(address, true, |word| value.store(word))
    }
}

/// A type that can live in memory which others change.
///
/// # Safety
///
/// It consists of atomic integers.
pub(crate) unsafe trait Shared {}

// SAFETY: kfd-sys makes every field of these atomic.
unsafe impl Shared for kfd_sys::amd::Signal {}
// SAFETY: likewise.
unsafe impl Shared for kfd_sys::amd::Queue {}

/// An integer that is loaded and stored in one piece.
pub(crate) trait Word {
    type Atomic: Shared;
    fn load(word: &Self::Atomic) -> Self;
    fn store(self, word: &Self::Atomic);
}

macro_rules! words {
    ($($plain:ty: $atomic:ty),*) => {$(
        // SAFETY: it is an atomic integer.
        unsafe impl Shared for $atomic {}

        impl Word for $plain {
            type Atomic = $atomic;

            fn load(word: &$atomic) -> Self {
                word.load(Ordering::Relaxed)
            }

            fn store(self, word: &$atomic) {
                word.store(self, Ordering::Relaxed);
            }
        }
    )*};
}

words!(u32: AtomicU32, u64: AtomicU64);

#[cfg(test)]
mod tests {
    use kfd_sys::{Driver, Linux, Mapping};

    use super::*;
    use crate::memory::Arena;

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
        let mut space = AddressSpace::new(0);
        space.map(BASE..BASE + 3 * PAGE, entry(Pages::Process(host), BASE));
        assert_eq!(space.translate(BASE, true).unwrap().len, 3 * PAGE);

        anonymous((host + PAGE) as usize, 1, libc::PROT_NONE, libc::MAP_FIXED);
        let gone = Fault { address: BASE + PAGE, cause: FaultCause::NotPresent };
        assert_eq!(space.translate(BASE, true).unwrap().len, PAGE);
        assert_eq!(space.translate(BASE + PAGE, false).unwrap_err(), gone);
        assert_eq!(space.fill(BASE + 4, 2 * PAGE, [1; 4]), Err(gone));
        assert_eq!(space.load::<u32>(BASE + PAGE), Err(gone));
    }

    #[test]
    fn transfers_cross_from_one_buffer_into_the_next() {
        let (mut arena, mut space) = (Arena::new().unwrap(), AddressSpace::new(0));
        for start in [BASE, BASE + PAGE] {
            space.map(
                start..start + PAGE,
                entry(Pages::Driver(arena.allocate(PAGE).unwrap()), start),
            );
        }
        space.fill(BASE + PAGE - 3, 6, [1, 2, 3, 4]).unwrap();
        space.copy(BASE + PAGE - 4, BASE, 8, Path::ThroughL2).unwrap();
        assert_eq!(space.read(BASE), Ok([0u8, 1, 2, 3, 4, 1, 2, 0]));
        assert_eq!(space.read::<u64>(BASE + 2 * PAGE - 4).unwrap_err().address, BASE + 2 * PAGE);
        assert_eq!(space.read::<u64>(u64::MAX).unwrap_err().address, u64::MAX);
    }
}
