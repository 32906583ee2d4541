//! One GPU's address space, through which every access of its engines and waves goes.
//!
//! A shared borrow pins every mapping, so what a translation returns is good for as long as the borrow.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

use hsa_vgpu_shader::Span;
use zerocopy::{FromBytes, IntoBytes};

use super::l2::{L2, LINE};
use crate::device::seam::{Memory, PageTable, Translation};
use crate::host::{self, PAGE};
use crate::range_map::intersection;
use crate::report::{Fault, FaultCause};

/// How much of the process's own memory one translation for a wave checks.
const PROBE: u64 = 64 << 10;

/// How an engine reaches memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    ThroughL2,
    /// It misses stores that waves have not released.
    AroundL2,
}

/// Memory as a wave reaches it.
pub struct View {
    pub span: Span,
    /// Addresses for which asking again in this turn would give the same span, and change nothing.
    pub serves: Range<u64>,
}

pub struct AddressSpace<Table: ?Sized = dyn PageTable> {
    gpu: usize,
    pub l2: L2,
    pub page_table: Table,
}

/// Whether an access to `range` would succeed now.
fn is_present(found: &Translation, range: &Range<u64>, write: bool) -> bool {
    !matches!(found.memory, Memory::Process) || host::is_accessible(&found.host_range(range), write)
}

impl<Table> AddressSpace<Table> {
    pub fn new(gpu: usize, page_table: Table) -> Self {
        Self { gpu, l2: L2::default(), page_table }
    }
}

impl<Table: PageTable + ?Sized> AddressSpace<Table> {
    /// Writes back and drops what the cache has of these host addresses, which the driver is unmapping.
    pub fn evict(&mut self, host: &Range<u64>) {
        self.l2.forget(host);
    }

    /// The translation of `address`, if it allows the access.
    pub fn lookup(&self, address: u64, write: bool) -> Result<Translation, Fault> {
        self.with_translation(address, write, |found| Ok(found.clone()))
    }

    /// Lends it where the page table put it. Moving it costs a copy of short rows a third more time.
    fn with_translation<R>(
        &self,
        address: u64,
        write: bool,
        using: impl FnOnce(&Translation) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        let mut found = self.page_table.find(address);
        if found.is_none() {
            found = self.page_table.retry(address);
        }
        match &found {
            None => Err(Fault { address, cause: FaultCause::NotPresent }),
            Some(found) if write && !found.writable => {
                Err(Fault { address, cause: FaultCause::ReadOnly })
            }
            Some(found) => using(found),
        }
    }

    /// Whether all of `range` is mapped without a retry, and passes `test`.
    pub fn is_mapped(&self, range: &Range<u64>, test: impl Fn(&Translation) -> bool) -> bool {
        let mut next = range.start;
        while next < range.end {
            let Some(found) = self.page_table.find(next).filter(&test) else { return false };
            next = found.range.end;
        }
        true
    }

    pub fn check_executable(&self, address: u64) -> Result<(), Fault> {
        let executable = self.lookup(address, false)?.executable;
        if executable { Ok(()) } else { Err(Fault { address, cause: FaultCause::NoExecute }) }
    }

    fn is_cached(&self, found: &Translation) -> bool {
        !found.coherent && found.is_vram_of(self.gpu)
    }

    /// The memory around `address`, for a wave.
    pub fn view(&self, address: u64, write: bool) -> Result<View, Fault> {
        let found = self.lookup(address, write)?;
        let range = &found.range;
        let view = |range: Range<u64>, host: u64| View {
            span: Span { start: range.start, len: range.end - range.start, host: host as *mut u8 },
            serves: range,
        };
        if self.is_cached(&found) {
            let buffer = found.host_range(range);
            let to_gpu = |host: u64| range.start + (host - buffer.start);
            // SAFETY: a `PageTable` gives whole pages, and keeps VRAM mapped until it calls `evict`.
            let (part, host) =
                unsafe { self.l2.translate(buffer.clone(), found.host(address), write) };
            let mut view = view(to_gpu(part.start)..to_gpu(part.end), host);
            // The cache learns which lines of its copies are read only by being asked.
            if host != part.start && !write {
                let line = address & !(LINE as u64 - 1);
                view.serves = line..line + LINE as u64;
            }
            return Ok(view);
        }
        if !matches!(found.memory, Memory::Process) {
            return Ok(view(range.clone(), found.host(range.start)));
        }
        [PROBE, PAGE]
            .into_iter()
            .map(|size| intersection(range, &(address / size * size..(address / size + 1) * size)))
            .find(|part| is_present(&found, part, write))
            .map(|part| view(part.clone(), found.host(part.start)))
            .ok_or(Fault { address, cause: FaultCause::NotPresent })
    }

    /// Calls `visit` with the host address, the offset and the length of each piece of a range.
    fn walk(
        &self,
        (start, bytes): (u64, u64),
        write: bool,
        route: Route,
        mut visit: impl FnMut(*mut u8, usize, usize) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut done = 0;
        while done < bytes {
            let address = start + done;
            done += self.with_translation(address, write, |found| {
                let piece = address..address + (bytes - done).min(found.range.end - address);
                if !is_present(found, &piece, write) {
                    let missing = |&at: &u64| !is_present(found, &(at..at + 1), write);
                    let mut pages = (host::page_floor(address)..piece.end).step_by(PAGE as usize);
                    let address = pages.find(missing).unwrap_or(address).max(address);
                    return Err(Fault { address, cause: FaultCause::NotPresent });
                }
                let (host, cached) = (found.host_range(&piece), self.is_cached(found));
                if cached && (write || route == Route::ThroughL2) {
                    self.l2.write_back(&host);
                }
                visit(host.start as *mut u8, done as usize, (piece.end - address) as usize)?;
                if cached && write {
                    self.l2.snoop(&host);
                }
                Ok(piece.end - address)
            })?;
        }
        Ok(())
    }

    pub fn read_into(&self, address: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        self.walk((address, bytes.len() as u64), false, Route::ThroughL2, |host, offset, length| {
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

    pub fn copy(&self, from: u64, to: u64, bytes: u64, route: Route) -> Result<(), Fault> {
        self.walk((from, bytes), false, route, |source, done, length| {
            self.walk((to + done as u64, length as u64), true, route, |target, offset, length| {
                // SAFETY: the two walks found both pieces accessible.
                unsafe { ptr::copy(source.add(offset), target, length) };
                Ok(())
            })
        })
    }

    /// Repeats `pattern` over `bytes` from `to`.
    pub fn fill(&self, to: u64, bytes: u64, pattern: [u8; 4]) -> Result<(), Fault> {
        let block: [u8; 1024 + 4] = std::array::from_fn(|index| pattern[index % 4]);
        self.walk((to, bytes), true, Route::ThroughL2, |target, offset, length| {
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
        self.walk((address, size_of::<T>() as u64), write, Route::ThroughL2, |host, _, length| {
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
pub unsafe trait Shared {}

// SAFETY: kfd-sys makes every field of a signal atomic.
unsafe impl Shared for kfd_sys::amd::Signal {}
// SAFETY: kfd-sys makes every field of a queue atomic.
unsafe impl Shared for kfd_sys::amd::Queue {}

/// An integer that is loaded and stored in one piece.
pub trait Word {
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
