//! Memory that is freed only when no queue uses it.

use std::time::Duration;

use hsa_core::memory::{Allocation, Location};

use crate::Device;
use crate::uses::{Access, Uses};
use crate::{Error, Result};

/// How long another thread may take to submit what it has staged.
const TIME_TO_SUBMIT: Duration = Duration::from_secs(1);

#[allow(missing_debug_implementations, reason = "only a sealed trait names it")]
pub struct Storage {
    pub(crate) address: u64,
    pub(crate) uses: Uses,
    /// Whether it has its driver buffer to itself.
    pub(crate) is_shareable: bool,
    location: Location,
    /// Present until it is dropped.
    allocation: Option<Allocation>,
    pub(crate) device: Device,
}

impl Storage {
    pub(crate) fn new(device: &Device, allocation: Allocation) -> Self {
        let (address, location) = (allocation.address(), allocation.pool().location);
        Self {
            address,
            uses: Uses::default(),
            is_shareable: false,
            location,
            allocation: Some(allocation),
            device: device.clone(),
        }
    }

    pub(crate) fn shareable(mut self) -> Self {
        self.is_shareable = true;
        self
    }

    /// Blocks until the host may begin `access`.
    pub(crate) fn wait(&self, access: Access) -> Result<()> {
        self.device.gpu().render.check_owner()?;
        self.uses.wait(access)
    }

    /// Blocks until no work uses it. The caller has only a shared borrow, so another thread may be
    /// just between staging a use and submitting it.
    pub(crate) fn wait_for_all_shared(&self) -> Result<()> {
        self.device.gpu().render.check_owner()?;
        self.uses.unsettled().iter().try_for_each(|point| {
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

    /// Fails unless [`Self::is_local`].
    #[inline]
    pub(crate) fn check_local(&self, device: &Device, what: &str) -> Result<()> {
        if self.is_local(device) { Ok(()) } else { Err(self.why_not_local(device, what)) }
    }

    #[cold]
    fn why_not_local(&self, device: &Device, what: &str) -> Error {
        Error::invalid(match self.device.runtime().is(device.runtime()) {
            true => format!("{what} is on {}, and the queue on {device}", self.device),
            false => format!("{what} belongs to another runtime"),
        })
    }

    /// Lets `device` use this buffer, or fails if it has no way to.
    #[inline]
    pub(crate) fn grant(&self, device: &Device) -> Result<()> {
        if self.is_local(device) { Ok(()) } else { self.grant_peer(device) }
    }

    #[cold]
    fn grant_peer(&self, peer: &Device) -> Result<()> {
        match &self.allocation {
            Some(allocation) if peer.can_access(&self.device)? => {
                (allocation.object()).map([&**peer.gpu()]).map_err(|error| {
                    error.context(format_args!("cannot open a buffer to {peer}")).into()
                })
            }
            _ => self.check_local(peer, "a buffer").map_err(|error| {
                error.advice("it has no access to that memory, so copy the data to its own")
            }),
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if !self.device.gpu().render.is_inherited() {
            self.device.runtime().0.retired.keep(self.uses.unsettled(), self.allocation.take());
        }
    }
}
