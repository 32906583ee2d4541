//! What an engine has at hand while it works on one queue.

use std::fmt;
use std::sync::{Arc, RwLockReadGuard};

use super::scheduler::Scheduler;
use super::status::QueueStatus;
use crate::device::gpu::Gpu;
use crate::device::hardware::Hardware;
use crate::device::memory::AddressSpace;
use crate::device::seam::{Interrupt, QueueSetup};
use crate::report::Stop;

/// It displays as the log names the queue.
pub(super) struct Context<'a> {
    pub hardware: &'a Hardware,
    pub scheduler: &'a Scheduler,
    pub gpu: &'a Gpu,
    pub setup: &'a QueueSetup,
    pub status: &'a Arc<QueueStatus>,
}

impl Context<'_> {
    /// Never hold two of these, nor one across a fence or an interrupt.
    pub fn space(&self) -> Result<RwLockReadGuard<'_, AddressSpace>, Stop> {
        self.gpu.space_if_running()
    }

    pub fn ring_bytes(&self) -> u64 {
        self.setup.ring.end - self.setup.ring.start
    }

    /// The address of the byte that is `position` bytes into the queue's endless stream.
    pub fn in_ring(&self, position: u64) -> u64 {
        self.setup.ring.start + position % self.ring_bytes()
    }

    pub fn post(&self, interrupt: Interrupt) -> Result<(), Stop> {
        self.hardware.interrupts.post(self.gpu.index, interrupt)
    }
}

impl fmt::Display for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "gpu={} queue={}", self.gpu.index, self.setup.id)
    }
}
