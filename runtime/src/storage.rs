//! Memory that is freed only when no queue uses it.

use std::sync::Arc;
use std::time::Duration;

use hsa_core::driver::{ParentOnly, Region};
use hsa_core::memory::{Allocation, Location};

use crate::caches::Caches;
use crate::part_log::Part;
use crate::timeline::Timeline;
use crate::uses::{UseKind, Uses};
use crate::{Device, Result, Runtime};

/// How long another thread may take to submit what it has staged.
const TIME_TO_SUBMIT: Duration = Duration::from_secs(1);

/// Clones are the same memory. A buffer has one, and so has each command that names the buffer.
#[derive(Clone)]
pub(crate) struct Storage {
    pub address: u64,
    bytes: u64,
    /// Whether it has its driver buffer to itself.
    pub is_shareable: bool,
    pub location: Location,
    tracked: Arc<ParentOnly<TrackedMemory>>,
    pub device: Device,
}

/// What a buffer or a view names.
#[allow(missing_debug_implementations, reason = "only a sealed trait names it")]
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub(crate) storage: &'a Storage,
    pub(crate) part: Part,
}

struct TrackedMemory {
    uses: Uses,
    /// Present until it is dropped.
    backing: Option<Backing>,
    runtime: Runtime,
}

enum Backing {
    Pinned(#[expect(dead_code, reason = "dropping it frees it")] Allocation),
    Vram(Vram),
    Managed(#[expect(dead_code, reason = "dropping it unmaps it")] Region),
}

struct Vram {
    allocation: Allocation,
    caches: Arc<Caches>,
}

/// Stores that stayed in the cache would land on the memory's next owner.
impl Drop for Vram {
    fn drop(&mut self) {
        // It fails only with the GPU, which then stores nothing more.
        _ = self.caches.write_back();
    }
}

impl Storage {
    pub fn new(device: &Device, allocation: Allocation, bytes: usize) -> Self {
        let (address, location) = (allocation.address(), allocation.pool().location);
        let backing = match location {
            Location::Host => Backing::Pinned(allocation),
            Location::Gpu(_) => {
                Backing::Vram(Vram { allocation, caches: device.runtime().caches().clone() })
            }
        };
        Self::track(device, backing, address, bytes, location)
    }

    /// Pageable memory that every GPU may use.
    pub fn managed(device: &Device, pages: Region, bytes: usize) -> Self {
        let address = pages.address();
        Self::track(device, Backing::Managed(pages), address, bytes, Location::Host)
    }

    fn track(
        device: &Device,
        backing: Backing,
        address: u64,
        bytes: usize,
        location: Location,
    ) -> Self {
        let (backing, runtime) = (Some(backing), device.runtime().clone());
        let tracked = TrackedMemory { uses: Uses::default(), backing, runtime };
        let tracked = Arc::new(ParentOnly::new(device.gpu().render.fork_mark(), tracked));
        let (bytes, device) = (bytes as u64, device.clone());
        Self { address, bytes, is_shareable: false, location, tracked, device }
    }

    #[inline(always)]
    pub fn whole(&self) -> Span<'_> {
        let part = Part { address: self.address, bytes: self.bytes, is_whole: true };
        Span { storage: self, part }
    }

    #[inline]
    pub fn uses(&self) -> &Uses {
        &self.tracked.uses
    }

    /// Tells it from all other memory that exists.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.tracked).addr()
    }

    pub fn is_managed(&self) -> bool {
        matches!(self.tracked.backing, Some(Backing::Managed(_)))
    }

    pub fn shareable(mut self) -> Self {
        self.device.runtime().caches().expose();
        self.is_shareable = true;
        self
    }

    /// Blocks until no work uses it. The caller has only a shared borrow, so another thread may be
    /// just between staging a use and submitting it.
    pub fn wait_for_all_shared(&self) -> Result<()> {
        self.device.gpu().render.check_owner()?;
        self.uses().unsettled().iter().try_for_each(|point| {
            (point.wait_for_end(TIME_TO_SUBMIT))
                .unwrap_or_else(|| point.timeline.wait_forever(point.number))
        })?;
        self.show_to_host()
    }

    fn show_to_host(&self) -> Result<()> {
        let runtime = self.device.runtime();
        runtime.trace_finished_work();
        if self.location == Location::Host { Ok(()) } else { runtime.caches().write_back() }
    }

    #[inline(always)]
    pub fn is_in_host_memory(&self) -> bool {
        self.location == Location::Host
    }

    /// Whether this is `device`'s own VRAM.
    #[inline(always)]
    pub fn is_on(&self, device: &Device) -> bool {
        self.location != Location::Host && self.device == *device
    }

    /// Whether this is host memory of `device`'s runtime, or its own.
    #[inline(always)]
    pub fn is_local(&self, device: &Device) -> bool {
        self.device.runtime().is(device.runtime())
            && (self.location == Location::Host || self.device.index() == device.index())
    }

    /// Lets `device` use this buffer, or fails if it has no way to.
    #[inline]
    pub fn grant(&self, device: &Device) -> Result<()> {
        if self.is_local(device) { Ok(()) } else { self.grant_peer(device) }
    }

    #[cold]
    fn grant_peer(&self, peer: &Device) -> Result<()> {
        match &self.tracked.backing {
            Some(Backing::Vram(Vram { allocation, .. })) if peer.can_access(&self.device)? => {
                (allocation.object()).map([&**peer.gpu()]).map_err(|error| {
                    error.context(format_args!("cannot open a buffer to {peer}")).into()
                })
            }
            _ => Err((self.device.why_not(peer, "a buffer"))
                .advice("it has no access to that memory, so copy the data to its own")),
        }
    }
}

impl Drop for TrackedMemory {
    fn drop(&mut self) {
        self.runtime.keep_until(self.uses.unsettled(), self.backing.take());
    }
}

impl<'a> Span<'a> {
    /// `bytes` from `offset`, which lie within it.
    #[inline]
    pub(crate) fn slice(self, offset: usize, bytes: usize) -> Self {
        let address = self.part.address + offset as u64;
        Self { part: Part { address, bytes: bytes as u64, is_whole: false }, ..self }
    }

    #[inline]
    pub(crate) fn bytes(self) -> usize {
        self.part.bytes as usize
    }

    /// Its address, for the program to use as it likes.
    #[inline]
    pub(crate) fn expose(self) -> u64 {
        self.storage.device.runtime().caches().expose();
        self.part.address
    }

    #[inline(always)]
    pub(crate) fn record(self, timeline: &Arc<Timeline>, number: u64, kind: UseKind) {
        self.storage.uses().record(timeline, number, kind, self.part);
    }

    /// On each timeline but `own`, the last use that must end before this one begins.
    pub(crate) fn conflicts(
        self,
        kind: UseKind,
        own: Option<&Arc<Timeline>>,
    ) -> impl Iterator<Item = (&'a Arc<Timeline>, u64)> {
        let conflicts = self.storage.uses().conflicts(kind, self.part);
        conflicts.filter(move |(it, _)| own.is_none_or(|own| !Arc::ptr_eq(it, own)))
    }

    /// Blocks until the host may begin `access`.
    pub(crate) fn wait(self, access: UseKind) -> Result<()> {
        self.storage.device.gpu().render.check_owner()?;
        self.conflicts(access, None).try_for_each(|(it, number)| it.wait_forever(number))?;
        self.storage.show_to_host()
    }
}
