//! Signals that several processes hold (I2).
//!
//! Such a signal ends a page of GTT, which is shared, so the rest of its slot begins the next page,
//! which is this process's own. The shared page starts with a list of the processes that hold it.
//! No interrupt reaches another process, so the signal has no event, and waits poll.

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use kfd_sys::amd::{self, signal_kind};

use super::pool::{ADOPTED, Slot};
use super::{SignalPool, SignalRef};
use crate::raw::memory::ipc::{self, Endpoint, Ipc, IpcHandle, Offer, Subject};
use crate::raw::memory::{BufferObject, Coherence, Dmabuf, Usage};
use crate::raw::process::{Region, page_size};
use crate::raw::sync::lock;
use crate::{Error, ErrorKind, Result};

/// How many attachments a signal can have at once. The list fits in the smallest page.
const HOLDERS: usize = 500;

#[derive(Default)]
pub(super) struct SharedSlots(Mutex<State>);

#[derive(Default)]
struct State {
    live: BTreeMap<u64, Shared>,
    /// Like slabs, these stay mapped, since a store may still touch a destroyed signal.
    free: Vec<Region>,
}

/// Fields are dropped in this order: the page before the addresses that it has.
struct Shared {
    offer: Option<Arc<Offer>>,
    /// By this, others tell whether the process lives. It has a place in the list of holders.
    presence: Option<(Arc<Endpoint>, usize)>,
    page: Arc<BufferObject>,
    place: Region,
}

impl Shared {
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
        let place = take(|id| id == 0).or_else(|| take(ipc::has_ended)).ok_or_else(|| {
            Error::new(ErrorKind::System, format!("the signal is attached {HOLDERS} times already"))
        })?;
        self.presence = Some((endpoint.clone(), place));
        Ok(())
    }
}

impl SignalRef<'_> {
    /// Whether other processes may hold it. Only then is its handle not where a slab has a slot.
    #[inline]
    pub fn is_shared(self) -> bool {
        const { assert!(size_of::<Slot>() == 2 * size_of::<amd::Signal>()) };
        !self.handle().is_multiple_of(size_of::<Slot>() as u64)
    }
}

impl SignalPool {
    /// What is said of work that waits for a signal which [`Self::is_abandoned`].
    pub const ABANDONED: &str = "every other process that held its signal has died";

    pub fn abandonment() -> Error {
        Error::new(ErrorKind::System, Self::ABANDONED)
    }

    /// As [`Self::create_for_client`], for a signal that can be given to other processes.
    pub fn create_shared(&self, value: i64) -> Result<u64> {
        let gpu = &self.process().gpus[0];
        let page = |region| BufferObject::gtt(region, gpu, Usage::CONTROL);
        self.add_shared(page, |shared, signal| {
            // SAFETY: the page is new and mapped.
            unsafe { (shared.page.address() as *mut u8).write_bytes(0, page_size()) };
            signal.abi().kind.store(signal_kind::USER, Ordering::Relaxed);
            signal.abi().value.store(value, Ordering::Release);
            Ok(())
        })
    }

    /// A new handle for another process's signal.
    pub fn attach(&self, ipc: &Ipc, handle: &IpcHandle) -> Result<u64> {
        let fd = handle.fetch(Subject::Signal)?;
        let (dmabuf, endpoint) =
            (Dmabuf::describe(self.process(), fd.as_raw_fd())?, ipc.endpoint()?);
        if dmabuf.bytes != page_size() {
            return Err(Error::invalid("the handle leads to something other than a signal"));
        }
        self.add_shared(|region| dmabuf.place(region, true), |shared, _| shared.join(endpoint))
    }

    fn add_shared(
        &self,
        page: impl FnOnce(Region) -> Result<BufferObject>,
        prepare: impl FnOnce(&mut Shared, SignalRef<'_>) -> Result<()>,
    ) -> Result<u64> {
        let place = self.shared_place()?;
        let handle = place.address() + (page_size() - size_of::<amd::Signal>()) as u64;
        // SAFETY: the place outlasts the page, and has no other.
        let page = page(unsafe { place.part(0, page_size()) });
        let page = match page.and_then(|page| page.mapped(&self.process().gpus)) {
            Ok(page) => Arc::new(page),
            Err(error) => {
                self.vacate(place);
                return Err(error.context("cannot map a shared signal"));
            }
        };
        let mut shared = Shared { offer: None, presence: None, page, place };
        // SAFETY: both of the slot's pages are mapped, and stay so.
        let signal = unsafe { SignalRef::from_handle(self, handle) };
        let prepared = prepare(&mut shared, signal);
        signal.note().store(0, Ordering::Relaxed);
        signal.slot.owners.store(if prepared.is_ok() { ADOPTED } else { 0 }, Ordering::Release);
        lock(&self.shared.0).live.insert(handle, shared);
        prepared.map(|()| handle).inspect_err(|_| self.release_shared(handle))
    }

    fn shared_place(&self) -> Result<Region> {
        self.process().kfd.check_owner()?;
        let used = lock(&self.shared.0).free.pop();
        used.map_or_else(
            || {
                let mut place = Region::reserve(self.process(), 2 * page_size(), 0)?;
                place.map_anonymous(false).map(|()| place)
            },
            Ok,
        )
    }

    fn vacate(&self, place: Region) {
        // SAFETY: the buffer that had the page is gone, or about to go. If this fails, the page
        // stays mapped until the place is used again.
        _ = unsafe { place.part(0, page_size()) }.map_anonymous(false);
        lock(&self.shared.0).free.push(place);
    }

    /// The handle with which others attach to a shared signal. It lasts until this one is destroyed.
    pub fn offer(&self, ipc: &Ipc, signal: SignalRef<'_>) -> Result<IpcHandle> {
        let mut state = lock(&self.shared.0);
        let shared = (state.live.get_mut(&signal.handle()))
            .ok_or_else(|| Error::invalid("the signal was not created with HSA_AMD_SIGNAL_IPC"))?;
        if let Some(offer) = &shared.offer {
            return Ok(offer.handle);
        }
        // This shows a failure here, and not in the other process.
        shared.page.export()?;
        if shared.presence.is_none() {
            shared.join(ipc.endpoint()?)?;
        }
        let whole = (0, page_size());
        let offer = ipc.offer(Subject::Signal, shared.page.clone(), whole, Coherence::Uncached)?;
        Ok(shared.offer.insert(offer).handle)
    }

    /// Whether other processes held the signal, and all have ended without destroying it.
    pub fn is_abandoned(&self, signal: SignalRef<'_>) -> bool {
        let state = lock(&self.shared.0);
        let Some(shared) = state.live.get(&signal.handle()) else { return false };
        let own = shared.presence.as_ref().map_or(0, |(endpoint, _)| endpoint.id);
        let ids = shared.holders().iter().map(|holder| holder.load(Ordering::Relaxed));
        let others: Vec<u64> = ids.filter(|&id| id != 0 && id != own).collect();
        drop(state);
        !others.is_empty() && others.into_iter().all(ipc::has_ended)
    }

    #[cold]
    pub(super) fn holds_shared(&self, handle: u64) -> bool {
        lock(&self.shared.0).live.contains_key(&handle)
    }

    pub(super) fn shared_handles(&self) -> Vec<u64> {
        lock(&self.shared.0).live.keys().copied().collect()
    }

    /// Takes a shared signal that has no owner in this process.
    #[cold]
    pub(super) fn release_shared(&self, handle: u64) {
        let Some(shared) = lock(&self.shared.0).live.remove(&handle) else { return };
        if let Some((_, place)) = &shared.presence {
            shared.holders()[*place].store(0, Ordering::Relaxed);
        }
        let Shared { offer, page, place, .. } = shared;
        drop(offer);
        // The endpoint's thread may be answering with it, and its addresses are about to be reused.
        while Arc::strong_count(&page) > 1 {
            std::thread::yield_now();
        }
        drop(page);
        self.vacate(place);
    }
}
