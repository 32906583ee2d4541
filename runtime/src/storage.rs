//! Memory that is freed only when no queue uses it.

use std::sync::Arc;
use std::time::Duration;

use hsa_core::driver::ParentOnly;
use hsa_core::memory::{Allocation, Location};

use crate::uses::{UseKind, Uses};
use crate::{Device, Result, Runtime};

/// How long another thread may take to submit what it has staged.
const TIME_TO_SUBMIT: Duration = Duration::from_secs(1);

/// Clones are the same memory. A buffer has one, and so has each command that names the buffer.
#[allow(missing_debug_implementations, reason = "only a sealed trait names it")]
#[derive(Clone)]
pub struct Storage {
    pub(crate) address: u64,
    /// Whether it has its driver buffer to itself.
    pub(crate) is_shareable: bool,
    location: Location,
    tracked: Arc<ParentOnly<TrackedAllocation>>,
    pub(crate) device: Device,
}

struct TrackedAllocation {
    uses: Uses,
    /// Present until it is dropped.
    allocation: Option<Allocation>,
    runtime: Runtime,
}

impl Storage {
    pub(crate) fn new(device: &Device, allocation: Allocation) -> Self {
        let (address, location) = (allocation.address(), allocation.pool().location);
        let tracked = TrackedAllocation {
            uses: Uses::default(),
            allocation: Some(allocation),
            runtime: device.runtime().clone(),
        };
        let tracked = Arc::new(ParentOnly::new(device.gpu().render.fork_mark(), tracked));
        Self { address, is_shareable: false, location, tracked, device: device.clone() }
    }

    #[inline]
    pub(crate) fn uses(&self) -> &Uses {
        &self.tracked.uses
    }

    pub(crate) fn shareable(mut self) -> Self {
        self.is_shareable = true;
        self
    }

    /// Blocks until the host may begin `access`.
    pub(crate) fn wait(&self, access: UseKind) -> Result<()> {
        self.device.gpu().render.check_owner()?;
        self.uses().wait(access)
    }

    /// Blocks until no work uses it. The caller has only a shared borrow, so another thread may be
    /// just between staging a use and submitting it.
    pub(crate) fn wait_for_all_shared(&self) -> Result<()> {
        self.device.gpu().render.check_owner()?;
        self.uses().unsettled().iter().try_for_each(|point| {
            (point.wait_for_end(TIME_TO_SUBMIT))
                .unwrap_or_else(|| point.timeline.wait_forever(point.number))
        })
    }

    /// Whether this is host memory of `device`'s runtime, or its own.
    #[inline]
    pub(crate) fn is_local(&self, device: &Device) -> bool {
        self.device.runtime().is(device.runtime())
            && (self.location == Location::Host || self.device.index() == device.index())
    }

    /// Lets `device` use this buffer, or fails if it has no way to.
    #[inline]
    pub(crate) fn grant(&self, device: &Device) -> Result<()> {
        if self.is_local(device) { Ok(()) } else { self.grant_peer(device) }
    }

    #[cold]
    fn grant_peer(&self, peer: &Device) -> Result<()> {
        match &self.tracked.allocation {
            Some(allocation) if peer.can_access(&self.device)? => {
                (allocation.object()).map([&**peer.gpu()]).map_err(|error| {
                    error.context(format_args!("cannot open a buffer to {peer}")).into()
                })
            }
            _ => Err((self.device.why_not(peer, "a buffer"))
                .advice("it has no access to that memory, so copy the data to its own")),
        }
    }
}

impl Drop for TrackedAllocation {
    fn drop(&mut self) {
        self.runtime.keep_until(self.uses.unsettled(), self.allocation.take());
    }
}
