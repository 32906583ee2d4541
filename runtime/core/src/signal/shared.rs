//! Signals that several processes hold (I2).
//!
//! Such a signal ends a page of GTT, which is shared, so the rest of its slot begins the next page,
//! which is this process's own. The shared page starts with a list of the processes that hold it.
//! No interrupt reaches another process, so the signal has no event, and waits poll.

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kfd_sys::amd::{self, signal_kind};

use super::signal_ref::SignalRef;
use super::slot::{HELD_BY_HANDLE, Slot};
use crate::address::SignalHandle;
use crate::driver::{Connection, Region, page_size};
use crate::error::{Error, ErrorKind, Result};
use crate::machine::Coherence;
use crate::memory::{
    BufferObject, Dmabuf, Endpoint, Ipc, IpcHandle, Offer, Subject, Usage, has_ended,
};
use crate::sync::{Mutex, rank};

/// How many attachments a signal can have at once. The list fits in the smallest page.
const HOLDERS: usize = 500;

pub struct SharedSignals {
    connection: Arc<Connection>,
    state: Mutex<State, { rank::SHARED_SIGNALS }>,
}

#[derive(Default)]
struct State {
    live: BTreeMap<SignalHandle, SharedSignal>,
    /// Like slabs, these stay mapped, since a store may still touch a destroyed signal.
    free: Vec<Region>,
}

/// Fields are dropped in this order: the page before the addresses that it has.
struct SharedSignal {
    offer: Option<Arc<Offer>>,
    /// By this, others tell whether the process lives. It has a place in the list of holders.
    holder: Option<(Arc<Endpoint>, usize)>,
    page: Arc<BufferObject>,
    region: Region,
}

impl SharedSignal {
    /// The id of each holder's endpoint, or 0.
    fn holders(&self) -> &[AtomicU64; HOLDERS] {
        // SAFETY: the page is mapped for as long as `self` lives, and any bytes are such a list.
        unsafe { &*(self.page.address() as *const _) }
    }

    fn join(&mut self, endpoint: &Arc<Endpoint>) -> Result<()> {
        let take = |is_free: fn(u64) -> bool| {
            self.holders().iter().position(|holder| {
                let replace = |id| is_free(id).then_some(endpoint.id);
                holder.fetch_update(Ordering::Relaxed, Ordering::Relaxed, replace).is_ok()
            })
        };
        let position = take(|id| id == 0).or_else(|| take(has_ended)).ok_or_else(|| {
            Error::new(ErrorKind::System, format!("the signal is attached {HOLDERS} times already"))
        })?;
        self.holder = Some((endpoint.clone(), position));
        Ok(())
    }
}

impl SharedSignals {
    pub(super) fn new(connection: Arc<Connection>) -> Self {
        Self { connection, state: Mutex::default() }
    }

    /// What is said of work that waits for a signal which [`Self::is_abandoned`].
    pub const ABANDONED: &str = "every other process that held its signal has died";

    pub fn abandonment() -> Error {
        Error::new(ErrorKind::System, Self::ABANDONED)
    }

    /// The handle of a new signal that can be given to other processes.
    pub fn create(&self, value: i64) -> Result<SignalHandle> {
        let gpu = &self.connection.gpus[0];
        let page = |region: &dyn Fn() -> Region| {
            BufferObject::exportable(|| BufferObject::gtt(region(), gpu, Usage::CONTROL))
        };
        self.add(page, |shared, slot| {
            // SAFETY: the page is new and mapped.
            unsafe { (shared.page.address() as *mut u8).write_bytes(0, page_size()) };
            slot.abi.kind.store(signal_kind::USER, Ordering::Relaxed);
            slot.abi.value.store(value, Ordering::Release);
            Ok(())
        })
    }

    /// A new handle for another process's signal.
    pub fn attach(&self, ipc: &Ipc, handle: &IpcHandle) -> Result<SignalHandle> {
        let fd = handle.fetch(Subject::Signal)?;
        // SAFETY: `fd` stays open until this returns.
        let dmabuf = unsafe { Dmabuf::describe(&self.connection, fd.as_raw_fd()) }?;
        let endpoint = ipc.endpoint()?;
        if dmabuf.bytes() != page_size() {
            return Err(Error::invalid("the handle leads to something other than a signal"));
        }
        self.add(|region| dmabuf.map_into(region(), true), |shared, _| shared.join(endpoint))
    }

    fn add(
        &self,
        page: impl FnOnce(&dyn Fn() -> Region) -> Result<BufferObject>,
        prepare: impl FnOnce(&mut SharedSignal, &Slot) -> Result<()>,
    ) -> Result<SignalHandle> {
        let region = self.free_region()?;
        let handle =
            SignalHandle(region.address() + (page_size() - size_of::<amd::Signal>()) as u64);
        // SAFETY: the region outlasts the page, and has no other at the same time.
        let page = page(&|| unsafe { region.part(0, page_size()) });
        let page = match page.and_then(|page| page.mapped(&self.connection.gpus)) {
            Ok(page) => Arc::new(page),
            Err(error) => {
                self.vacate(region);
                return Err(error.context("cannot map a shared signal"));
            }
        };
        let mut shared = SharedSignal { offer: None, holder: None, page, region };
        // SAFETY: both of the slot's pages are mapped, and stay so.
        let slot = unsafe { &*(handle.0 as *const Slot) };
        let prepared = prepare(&mut shared, slot);
        slot.stamp_clock.store(0, Ordering::Relaxed);
        slot.owners.store(if prepared.is_ok() { HELD_BY_HANDLE } else { 0 }, Ordering::Release);
        self.state.lock().live.insert(handle, shared);
        prepared.map(|()| handle).inspect_err(|_| self.release(handle))
    }

    fn free_region(&self) -> Result<Region> {
        self.connection.kfd.check_owner()?;
        let used = self.state.lock().free.pop();
        used.map_or_else(
            || {
                let mut region = Region::reserve(&self.connection, 2 * page_size(), 0)?;
                region.map_anonymous(false).map(|()| region)
            },
            Ok,
        )
    }

    fn vacate(&self, region: Region) {
        // SAFETY: the buffer that had the page is gone, or about to go. If this fails, the page
        // stays mapped until the region is used again.
        _ = unsafe { region.part(0, page_size()) }.map_anonymous(false);
        self.state.lock().free.push(region);
    }

    /// The handle with which others attach to a shared signal. It lasts until this one is destroyed.
    pub fn offer(&self, ipc: &Ipc, signal: SignalRef<'_>) -> Result<IpcHandle> {
        let mut state = self.state.lock();
        let shared = (state.live.get_mut(&signal.handle()))
            .ok_or_else(|| Error::invalid("the signal was not created with HSA_AMD_SIGNAL_IPC"))?;
        if let Some(offer) = &shared.offer {
            return Ok(offer.handle);
        }
        // This shows a failure here, and not in the other process.
        shared.page.export()?;
        if shared.holder.is_none() {
            shared.join(ipc.endpoint()?)?;
        }
        let whole = (0, page_size());
        let offer = ipc.offer(Subject::Signal, shared.page.clone(), whole, Coherence::Uncached)?;
        Ok(shared.offer.insert(offer).handle)
    }

    /// Whether other processes held the signal, and all have ended without destroying it.
    pub fn is_abandoned(&self, signal: SignalRef<'_>) -> bool {
        let state = self.state.lock();
        let Some(shared) = state.live.get(&signal.handle()) else { return false };
        let own = shared.holder.as_ref().map_or(0, |(endpoint, _)| endpoint.id);
        let ids = shared.holders().iter().map(|holder| holder.load(Ordering::Relaxed));
        let others: Vec<u64> = ids.filter(|&id| id != 0 && id != own).collect();
        drop(state);
        !others.is_empty() && others.into_iter().all(has_ended)
    }

    #[cold]
    pub(super) fn holds(&self, handle: SignalHandle) -> bool {
        self.state.lock().live.contains_key(&handle)
    }

    pub(super) fn handles(&self) -> Vec<SignalHandle> {
        self.state.lock().live.keys().copied().collect()
    }

    /// Takes a shared signal that has no owner in this process.
    #[cold]
    pub(super) fn release(&self, handle: SignalHandle) {
        let Some(shared) = self.state.lock().live.remove(&handle) else { return };
        if let Some((_, position)) = &shared.holder {
            shared.holders()[*position].store(0, Ordering::Relaxed);
        }
        let SharedSignal { offer, page, region, .. } = shared;
        drop(offer);
        // The endpoint's thread may be answering with it, and its addresses are about to be reused.
        let backoff = crossbeam_utils::Backoff::new();
        while Arc::strong_count(&page) > 1 {
            backoff.snooze();
        }
        drop(page);
        self.vacate(region);
    }
}
