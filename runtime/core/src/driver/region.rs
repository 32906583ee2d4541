//! Ranges of addresses. A GPU address is reserved for the CPU too, so nothing else takes it (V2).

use std::ffi::{c_int, c_void};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use kfd_sys::{Driver, Mapping};
use nix::sys::mman::{MmapAdvise, madvise};

use super::connection::Connection;
use super::file::DriverFile;
use super::inherited::{self, Inherited};
use super::low_addresses::{FULL_LIMIT, Zone};
use super::pages::{HUGE_PAGE, page_size, start_of};
use crate::error::{Error, Result};
use crate::machine::topology::host;

const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
/// From Linux 6.1. The `libc` crate has it only for glibc.
const MADV_COLLAPSE: c_int = 25;

/// With more regions than this, a new one gives its padding back when it is mapped. Until then
/// that would only cost two system calls.
const MOST_PADDED: usize = 64;
/// The regions of the process. Relaxed: it orders nothing.
static REGIONS: AtomicUsize = AtomicUsize::new(0);

/// A reserved range. Unless its address was given, it is reserved with at least a page of padding
/// on each side. So no two touch, and a GPU's overrun faults.
pub struct Region {
    connection: Arc<Connection>,
    /// All that it was reserved with.
    claimed: Range<u64>,
    /// The start and the length of what it has to unmap.
    reserved: (usize, usize),
    address: usize,
    length: usize,
    /// Whether its padding is to catch the CPU's stray accesses too.
    is_guarded: bool,
    retires: bool,
    inherited: Option<Inherited>,
}

fn reservation(address: usize, length: usize, flags: c_int) -> Mapping {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    Mapping { address, length, protection: libc::PROT_NONE, flags, fd: -1, offset: 0 }
}

/// Reserves `length` bytes where every GPU reaches them, if there is such a place.
fn claim(connection: &Connection, zone: Zone, length: usize) -> io::Result<Option<usize>> {
    let Some(low) = &connection.low_addresses else {
        // SAFETY: the mapping is not fixed.
        return Ok(Some(
            unsafe { connection.kfd.driver().mmap(reservation(0, length, 0)) }? as usize
        ));
    };
    let claim = |start| claim_at(connection, start, length);
    Ok(low.take(zone, length as u64, claim)?.map(|start| start as usize))
}

/// Reserves `length` bytes at `start`, unless something is in the way.
fn claim_at(connection: &Connection, start: u64, length: usize) -> io::Result<bool> {
    let driver = connection.kfd.driver();
    // SAFETY: it replaces no mapping.
    match unsafe { driver.mmap(reservation(start as usize, length, libc::MAP_FIXED_NOREPLACE)) } {
        Ok(mapped) if mapped as u64 == start => Ok(true),
        // SAFETY: this has just mapped it, where the flag is taken as a mere hint.
        Ok(elsewhere) => unsafe { driver.munmap(elsewhere, length) }.map(|()| false),
        Err(cause) if cause.raw_os_error() == Some(libc::EEXIST) => Ok(false),
        Err(cause) => Err(cause),
    }
}

impl Region {
    fn new(
        connection: &Arc<Connection>,
        reserved: (usize, usize),
        address: usize,
        length: usize,
    ) -> Self {
        REGIONS.fetch_add(1, Relaxed);
        Self {
            connection: connection.clone(),
            claimed: reserved.0 as u64..(reserved.0 + reserved.1) as u64,
            reserved,
            address,
            length,
            is_guarded: false,
            retires: false,
            inherited: None,
        }
    }

    /// Reserves `bytes`, rounded up to pages, for any use. `alignment` is a power of two, or 0.
    pub fn reserve(connection: &Arc<Connection>, bytes: usize, alignment: usize) -> Result<Self> {
        Self::reserve_in(Zone::Coherent, connection, bytes, alignment, 0)
    }

    /// As [`Self::reserve`], one page before a huge page starts. Touching a header in that page then
    /// makes no huge page resident.
    pub fn reserve_with_small_head(connection: &Arc<Connection>, bytes: usize) -> Result<Self> {
        let skipped = HUGE_PAGE - page_size();
        let mut region = Self::reserve(connection, bytes.saturating_add(skipped), HUGE_PAGE)?;
        (region.address, region.length) = (region.address + skipped, region.length - skipped);
        Ok(region)
    }

    /// As [`Self::reserve`], in a zone and with `guard` more unmapped bytes on each side.
    pub fn reserve_in(
        zone: Zone,
        connection: &Arc<Connection>,
        bytes: usize,
        alignment: usize,
        guard: usize,
    ) -> Result<Self> {
        connection.kfd.check_owner()?;
        let page = page_size();
        let natural = bytes.min(HUGE_PAGE).next_power_of_two();
        let alignment = alignment.max(natural).max(page);
        let no_room = || Error::system("mmap", io::Error::from_raw_os_error(libc::ENOMEM));
        let length = bytes.checked_next_multiple_of(page).ok_or_else(no_room)?;
        // Aligning skips at most `alignment - page`, which leaves a page on each side.
        let padding = alignment.saturating_add(guard.saturating_mul(2)).saturating_add(page);
        let padded = length.checked_add(padding).ok_or_else(no_room)?;
        let start =
            claim(connection, zone, padded).map_err(|cause| Error::system("mmap", cause))?;
        let start = start.ok_or_else(|| {
            no_room().context("the low addresses that one of the GPUs needs have run out")
        })?;
        let address = (start + page + guard).next_multiple_of(alignment);
        let mut region = Self::new(connection, (start, padded), address, length);
        region.is_guarded = guard != 0;
        let (first, last) = (address as u64, (address + length - 1) as u64);
        match (connection.gpus.iter())
            .find(|gpu| first < gpu.apertures.gpuvm_base || last > gpu.apertures.gpuvm_limit)
        {
            Some(gpu) => Err(no_room().context(format_args!("{gpu} cannot address {first:#x}"))),
            None => Ok(region),
        }
    }

    /// Reserves whole pages at `address`, if they are free and suit every GPU.
    pub fn reserve_at(connection: &Arc<Connection>, address: u64, length: usize) -> Option<Self> {
        let last = address.checked_add(length.checked_sub(1)? as u64)?;
        let mut apertures = connection.gpus.iter().map(|gpu| &gpu.apertures);
        // Below the full limit, an address decides how the GPU caches it (V4).
        let suits = apertures.all(|it| {
            it.gpuvm_limit >= FULL_LIMIT && address >= it.gpuvm_base && last <= it.gpuvm_limit
        });
        (suits && claim_at(connection, address, length).ok()?)
            .then(|| Self::new(connection, (address as usize, length), address as usize, length))
    }

    /// Some of its pages. Dropping the part leaves them as they are.
    ///
    /// # Safety
    ///
    /// This outlasts the part, which alone maps anything there.
    pub unsafe fn part(&self, offset: usize, length: usize) -> Self {
        assert!(offset + length <= self.length);
        Self::new(&self.connection, (self.address + offset, 0), self.address + offset, length)
    }

    pub fn connection(&self) -> &Arc<Connection> {
        &self.connection
    }

    pub fn address(&self) -> u64 {
        self.address as u64
    }

    pub fn length(&self) -> usize {
        self.length
    }

    /// Backs the range with zeroed memory. Neither kind can become copy-on-write (M9): a forked
    /// child gets its own mapping of `inherited` memory, and does not get the other.
    pub fn map_anonymous(&mut self, inherited: bool) -> Result<()> {
        let file = inherited.then(|| inherited::new_file(self.length)).flatten();
        let sharing = if inherited { libc::MAP_SHARED } else { libc::MAP_PRIVATE };
        match &file {
            Some(file) => self.map(READ_WRITE, sharing, file.as_raw_fd(), 0),
            None => self.map(READ_WRITE, sharing | libc::MAP_ANONYMOUS, -1, 0),
        }?;
        self.ask_for_huge_pages();
        self.advise(MmapAdvise::MADV_DONTFORK)?;
        // SAFETY: it has just been mapped so, and this drops the entry before it changes that.
        let list = || unsafe { Inherited::new(self.address, self.length, file.as_ref()) };
        self.inherited = inherited.then(list);
        Ok(())
    }

    /// Backs the range with memory like `malloc`'s, whose pages come when they are touched.
    pub fn map_pageable(&mut self) -> Result<()> {
        self.map(READ_WRITE, reservation(self.address, self.length, 0).flags, -1, 0)?;
        self.ask_for_huge_pages();
        Ok(())
    }

    fn ask_for_huge_pages(&self) {
        if self.length >= HUGE_PAGE {
            // Only a hint, which kernels without transparent huge pages refuse.
            _ = self.advise(MmapAdvise::MADV_HUGEPAGE);
        }
    }

    /// Gives a new file's mapping huge pages, which by default Linux does not do for the asking. The
    /// driver pins those several times as fast, and compaction, which would stop the queues, leaves
    /// them alone (M9). If it fails, the pages are small.
    pub fn make_huge_pages(&self) {
        let length = self.length - self.length % HUGE_PAGE;
        // This commits the memory, so too much must be left for the driver to refuse.
        let fits = || host::available_memory().is_some_and(|free| length as u64 <= free);
        // The kernel would compact memory for this whatever its settings say.
        if length == 0 || !host::compacts_for_huge_pages() || (length > HUGE_PAGE && !fits()) {
            return;
        }
        // SAFETY: this owns the range, and the advice given here keeps its contents.
        let advise = |offset, bytes, advice| unsafe {
            libc::madvise(start_of(self.address + offset).as_ptr(), bytes, advice) == 0
        };
        // The kernel passes over a huge page's range if it has no page at all.
        let add_page = |offset| advise(offset, page_size(), libc::MADV_POPULATE_READ);
        if (0..length).step_by(HUGE_PAGE).all(add_page) {
            advise(0, length, MADV_COLLAPSE);
        }
    }

    /// Whether a forked child would see what is put in it next.
    #[inline]
    pub fn is_read_by_child(&self) -> bool {
        self.inherited.as_ref().is_some_and(Inherited::is_read_by_child)
    }

    #[inline]
    pub(crate) fn set_idle(&self, is_idle: bool) {
        self.inherited.iter().for_each(|it| it.set_idle(is_idle));
    }

    /// Maps a driver's buffer over the range. A child must not keep it alive (M9).
    pub fn map_device(&mut self, device: &DriverFile, offset: u64) -> Result<()> {
        self.map_through(device.driver(), READ_WRITE, libc::MAP_SHARED, device.fd(), offset)?;
        self.advise(MmapAdvise::MADV_DONTFORK)
    }

    /// As [`Self::map_device`], for a dmabuf from `offset` on (I2).
    pub fn map_dmabuf(&mut self, fd: c_int, offset: u64, writable: bool) -> Result<()> {
        let protection = if writable { READ_WRITE } else { libc::PROT_READ };
        self.map(protection, libc::MAP_SHARED, fd, offset)?;
        self.advise(MmapAdvise::MADV_DONTFORK)
    }

    /// Takes away what is mapped, and keeps the addresses.
    pub fn clear(&mut self) -> Result<()> {
        let Mapping { protection, flags, .. } = reservation(self.address, self.length, 0);
        self.map(protection, flags, -1, 0)
    }

    fn map(&mut self, protection: c_int, flags: c_int, fd: c_int, offset: u64) -> Result<()> {
        self.map_through(self.connection.clone().kfd.driver(), protection, flags, fd, offset)
    }

    /// `driver` is the one that knows `fd`.
    fn map_through(
        &mut self,
        driver: &dyn Driver,
        protection: c_int,
        flags: c_int,
        fd: c_int,
        offset: u64,
    ) -> Result<()> {
        self.connection.kfd.check_owner()?;
        self.inherited = None;
        let mapping = Mapping {
            address: self.address,
            length: self.length,
            protection,
            flags: flags | libc::MAP_FIXED,
            fd,
            offset,
        };
        // SAFETY: this owns the range, and the exclusive borrow shows that nothing refers to it.
        unsafe { driver.mmap(mapping) }.map_err(|cause| Error::system("mmap", cause))?;
        if REGIONS.load(Relaxed) > MOST_PADDED && !self.is_guarded && !self.retires {
            self.release_padding();
        }
        Ok(())
    }

    /// Padding beside a mapping is a mapping of its own, and a process has only `vm.max_map_count`.
    fn release_padding(&mut self) {
        let (start, length) = self.reserved;
        let (head, end) = (self.address - start, self.address + self.length);
        let driver = self.connection.kfd.driver();
        // SAFETY: this owns the padding, and nothing lies there.
        let release = |at, bytes| unsafe { driver.munmap(at as *mut c_void, bytes) }.is_ok();
        if start + length > end && release(end, start + length - end) {
            self.reserved.1 = end - start;
        }
        if length != 0 && head != 0 && release(start, head) {
            self.reserved = (self.address, self.reserved.1 - head);
        }
    }

    /// Frees its private pages, which come back as zeros.
    ///
    /// # Safety
    ///
    /// Nobody needs what they hold.
    pub unsafe fn discard(&self) -> Result<()> {
        // SAFETY: this has the range, and the caller gives up its contents.
        unsafe { madvise(start_of(self.address), self.length, MmapAdvise::MADV_DONTNEED) }
            .map_err(|cause| Error::system("madvise", cause))
    }

    fn advise(&self, advice: MmapAdvise) -> Result<()> {
        // SAFETY: this owns the range, and the advice given here keeps its contents.
        unsafe { madvise(start_of(self.address), self.length, advice) }
            .map_err(|cause| Error::system("madvise", cause))
    }

    /// Makes dropping it free the memory and keep the addresses, so that a stale pointer always faults.
    pub fn retire_when_dropped(&mut self) {
        self.retires = true;
    }

    /// Leaves the range reserved for good, because the driver may still use it.
    pub fn abandon(&mut self) {
        self.reserved.1 = 0;
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.inherited = None;
        REGIONS.fetch_sub(1, Relaxed);
        let (start, length) = self.reserved;
        if length != 0 && !self.connection.kfd.is_inherited() {
            let driver = self.connection.kfd.driver();
            // SAFETY: this owns the range. A failure leaves it reserved, which is harmless.
            _ = unsafe {
                match self.retires {
                    true => driver.mmap(reservation(start, length, libc::MAP_FIXED)).map(drop),
                    false => driver.munmap(start as *mut c_void, length),
                }
            };
            if let (Some(low), false) = (&self.connection.low_addresses, self.retires) {
                low.give(self.claimed.clone());
            }
        }
    }
}
