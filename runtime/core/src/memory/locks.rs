//! The ranges of its own memory that a client has locked for the GPUs (M7, M17). They may overlap,
//! and one may be locked many times.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use kfd_sys::Notice;
use kfd_sys::kfd::SvmFlags;

use super::allocator::Memory;
use super::entry::TableEntry;
use super::intervals::{Intervals, Key};
use super::managed::Managed;
use super::pin::{Pinned, can_be_pinned, is_private_and_resident};
use super::svm;
use super::svm::{Attributes, Change, Reach, Svm};
use crate::address::{GpuAddress, HostAddress};
use crate::driver::{Adapter, page_size};
use crate::error::{Error, Result};
use crate::machine::{Coherence, GpuIndex};
use crate::sync::Mutex;

/// A locked range.
#[derive(Clone, Copy)]
pub struct Lock {
    pub host: HostAddress,
    pub gpu_address: GpuAddress,
    pub bytes: usize,
    pub coherence: Coherence,
    pub user_data: u64,
    /// Whether it has left out some of the visible GPUs.
    is_selective: bool,
}

#[derive(Default)]
struct Ranges {
    /// By host address, and then in the order in which they were made.
    by_host: BTreeMap<Key, (Lock, Option<Box<Pinned>>)>,
    extents: Intervals,
    /// The locks that the GPUs see elsewhere.
    by_gpu_address: BTreeMap<GpuAddress, Key>,
    made: u64,
    managed: Managed,
}

impl Ranges {
    fn add(&mut self, lock: Lock, pinned: Option<Pinned>) {
        let key = (lock.host.0, self.made);
        self.made += 1;
        if pinned.is_some() {
            self.by_gpu_address.insert(lock.gpu_address, key);
        }
        self.extents.insert(key, lock.host.0 + lock.bytes as u64);
        self.by_host.insert(key, (lock, pinned.map(Box::new)));
    }

    /// Takes out the lock that has a GPU address, or else the latest that starts at a host address.
    fn remove(&mut self, address: u64) -> Option<Box<Pinned>> {
        let latest = || self.by_host.range((address, 0)..=(address, u64::MAX)).next_back();
        let key = *self.by_gpu_address.get(&GpuAddress(address)).or_else(|| Some(latest()?.0))?;
        self.extents.remove(key);
        let (lock, pinned) = self.by_host.remove(&key)?;
        pinned.inspect(|_| _ = self.by_gpu_address.remove(&lock.gpu_address))
    }

    /// A lock that covers `bytes` at a host or GPU address, and the address's offset in it.
    fn find(&mut self, address: u64, bytes: u64) -> Option<(&mut Lock, u64)> {
        let end = address.checked_add(bytes)?;
        let aliased = (self.by_gpu_address.range(..=GpuAddress(address)).next_back())
            .filter(|(start, key)| end - start.0 <= self.by_host[key].0.bytes as u64);
        // Locks seldom overlap, and this tree is the shallower one.
        let nearest = || {
            let (&key, (lock, _)) = self.by_host.range(..=(address, u64::MAX)).next_back()?;
            (end - key.0 <= lock.bytes as u64).then_some(key)
        };
        let (start, key) = match aliased {
            Some((start, &key)) => (start.0, key),
            None => nearest()
                .or_else(|| self.extents.covering(&(address..end)))
                .map(|key| (key.0, key))?,
        };
        Some((&mut self.by_host.get_mut(&key)?.0, address - start))
    }
}

/// The program's own memory, as far as GPUs reach it: locked ranges and managed pages.
pub struct Locks {
    pub svm: Svm,
    memory: Arc<Memory>,
    /// With XNACK, all of the program's memory is managed from the start.
    xnack: bool,
    ranges: Mutex<Ranges>,
}

impl Locks {
    pub(crate) fn new(memory: Arc<Memory>, svm: Svm, xnack: bool) -> Self {
        Self { svm, memory, xnack, ranges: Mutex::default() }
    }

    /// Lets the GPUs reach a range until [`Self::unlock`], and returns their address for it. Where
    /// the driver can, that is its own address, which programs rely on, and they go on reaching it
    /// until it is unmapped. It is then opened only to the `named` GPUs, if there are any.
    ///
    /// # Safety
    ///
    /// The GPUs may read and write the range, and it stays mapped while they do.
    pub unsafe fn lock(
        &self,
        host: HostAddress,
        bytes: usize,
        coherence: Coherence,
        named: &[GpuIndex],
    ) -> Result<GpuAddress> {
        let attempt = |error: Error| {
            error.context(format_args!("cannot lock {bytes} bytes at {:#x}", host.0))
        };
        let pages = svm::pages(host.0, bytes as u64).map_err(attempt)?;
        let (connection, visible) = (&self.memory.connection, &self.memory.host_users);
        // SAFETY: the caller lends the range to the GPUs, and the lock keeps the pin.
        let pin = || unsafe { Pinned::new(connection, host, bytes, coherence, visible) };
        let is_pooled = |it: &mut TableEntry| it.placement.covers(host.0, bytes as u64);
        let (pinned, users) = if self.memory.with_entry(host.0, is_pooled) == Some(true) {
            (None, &visible[..])
        } else if !self.svm.is_available() {
            (Some(pin()?), &visible[..])
        } else {
            let users = if named.is_empty() { visible } else { named };
            // SAFETY: the caller lends the range to the GPUs.
            match unsafe { self.open_in_place(&pages, coherence, users) } {
                Ok(()) => (None, users),
                Err(refusal) => (Some(pin().map_err(|_| attempt(refusal))?), &visible[..]),
            }
        };
        let gpu_address = pinned.as_ref().map_or(host.in_place(), |it| it.gpu_address());
        let is_selective = !visible.iter().all(|gpu| users.contains(gpu));
        let new = Lock { host, gpu_address, bytes, coherence, user_data: 0, is_selective };
        self.ranges.lock().add(new, pinned);
        Ok(gpu_address)
    }

    /// Opens a locked range to more GPUs.
    ///
    /// # Safety
    ///
    /// As for [`Self::lock`].
    pub unsafe fn allow(&self, lock: &Lock, users: &[GpuIndex]) -> Result<()> {
        if !lock.is_selective || users.is_empty() {
            return Ok(());
        }
        let pages = svm::pages(lock.host.0, lock.bytes as u64)?;
        // SAFETY: the caller lends the range to these GPUs too.
        unsafe { self.open_in_place(&pages, lock.coherence, users) }
    }

    /// The GPUs that reach a locked address, if its lock has left any out. Only the driver knows
    /// what other locks have added.
    pub fn selected_users(&self, address: u64) -> Option<Vec<GpuIndex>> {
        self.find(address, 1).filter(|(lock, _)| lock.is_selective)?;
        let found = self.svm.attributes(svm::pages(address, 1).ok()?).ok()?;
        let visible = self.memory.host_users.iter().copied();
        Some(visible.filter(|&gpu| found.reach[gpu] != Reach::None).collect())
    }

    /// # Safety
    ///
    /// The GPUs may read and write the pages.
    unsafe fn open_in_place(
        &self,
        pages: &Range<u64>,
        coherence: Coherence,
        users: &[GpuIndex],
    ) -> Result<()> {
        let in_place = |&gpu: &GpuIndex| Change::Reach(gpu, Reach::InPlace);
        for (part, managed) in self.svm_parts(pages)? {
            let changes: Vec<Change> = match managed {
                Some(found) => {
                    // The answer passes over pages without attributes, so what it shows is said again.
                    let open = |gpu: &GpuIndex| match found.reach[*gpu] {
                        Reach::None => in_place(gpu),
                        present => Change::Reach(*gpu, present),
                    };
                    users.iter().map(open).collect()
                }
                None => {
                    let grain = [
                        Change::Flags(SvmFlags::COHERENT, coherence != Coherence::Coarse),
                        Change::Flags(SvmFlags::EXT_COHERENT, coherence == Coherence::ExtendedFine),
                    ];
                    grain.into_iter().chain(users.iter().map(in_place)).collect()
                }
            };
            // SAFETY: the caller lends the pages to the GPUs.
            unsafe { self.svm.change(part, &changes) }?;
        }
        Ok(())
    }

    /// Lets one GPU read a range for a copy, or `write` it, and changes no managed page. Returns
    /// `None` if it cannot, and otherwise the pin, unless the GPU reaches the range in place.
    ///
    /// It never registers pages as shared virtual memory. That would last until they are unmapped,
    /// and the driver stops every queue for as long as one is missing, as in a truncated file (M8).
    ///
    /// # Safety
    ///
    /// The GPU may use the range so, and it stays mapped while the pin lives.
    pub(crate) unsafe fn open_for_copy(
        &self,
        gpu: &Adapter,
        host: HostAddress,
        bytes: u64,
        write: bool,
    ) -> Option<Option<Pinned>> {
        let pages = svm::pages(host.0, bytes).ok()?;
        let is_locked = self.svm.is_available() && self.find(host.0, bytes).is_some();
        let parts = self.svm_parts(&pages).ok()?;
        if !is_locked && !self.xnack && parts.iter().all(|(_, managed)| managed.is_none()) {
            if !(write || is_private_and_resident(&pages)) || !can_be_pinned(&pages) {
                return None;
            }
            // SAFETY: the caller lends the range for as long as the pin lives.
            let pinned = unsafe {
                Pinned::new(
                    &self.memory.connection,
                    host,
                    bytes as usize,
                    Coherence::Fine,
                    &[gpu.index],
                )
            };
            return pinned.ok().map(Some);
        }
        let is_open = |(part, managed): (Range<u64>, Option<Attributes>)| {
            // SAFETY: the caller lends the range to this GPU.
            (is_locked || managed.is_some()) && unsafe { self.svm.confirm_access(gpu, part, write) }
        };
        parts.into_iter().all(is_open).then_some(None)
    }

    /// Makes the changes that the program asks for. From then on the pages are managed.
    ///
    /// # Safety
    ///
    /// The GPUs may do with the pages what the changes allow.
    pub unsafe fn manage(&self, pages: Range<u64>, changes: &[Change]) -> Result<()> {
        // SAFETY: the caller allows the changes.
        unsafe { self.svm.change(pages.clone(), changes) }?;
        self.ranges.lock().managed.set(&pages, true);
        Ok(())
    }

    /// Tells a checker of kernels the exact size of new managed memory, which is known by how it is opened.
    pub fn announce_managed(&self, address: u64, bytes: u64, changes: &[Change]) {
        let is_opened = changes.iter().any(|it| matches!(it, Change::Reach(_, Reach::Anywhere)));
        if is_opened && address.is_multiple_of(page_size() as u64) {
            self.memory.notify(Notice::Managed { address, bytes });
        }
    }

    /// The parts of a range, each with its attributes if it is managed. The driver forgets those
    /// when the pages are unmapped, and this is where we notice.
    fn svm_parts(&self, pages: &Range<u64>) -> Result<Vec<(Range<u64>, Option<Attributes>)>> {
        let parts = self.ranges.lock().managed.parts(pages);
        let describe = |(part, is_managed): (Range<u64>, bool)| {
            let found = is_managed.then(|| self.svm.attributes(part.clone())).transpose()?;
            let found = found.filter(|it| !it.are_untouched());
            if is_managed && found.is_none() {
                self.ranges.lock().managed.set(&part, false);
            }
            Ok((part, found))
        };
        parts.into_iter().map(describe).collect()
    }

    /// Ends the latest lock that starts at a host address, or the one that has a GPU address.
    pub fn unlock(&self, address: u64) {
        // Its pin goes back to the driver after the lock is gone.
        let _pinned = self.ranges.lock().remove(address);
    }

    /// The latest lock that covers `bytes` at a host or GPU address, and the address's offset in it.
    pub fn find(&self, address: u64, bytes: u64) -> Option<(Lock, u64)> {
        self.ranges.lock().find(address, bytes).map(|(found, offset)| (*found, offset))
    }

    /// Returns whether a lock covers the address.
    pub fn set_user_data(&self, address: u64, data: u64) -> bool {
        self.ranges.lock().find(address, 1).map(|(found, _)| found.user_data = data).is_some()
    }
}
