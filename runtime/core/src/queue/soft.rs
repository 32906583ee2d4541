//! A queue in plain host memory, whose packets the client processes itself.

use std::sync::atomic::Ordering::Relaxed;

use kfd_sys::amd;
use kfd_sys::aql::PACKET_SIZE;

use super::ring::Ring;
use crate::error::{Error, Result};
use crate::machine::Coherence;
use crate::memory::{Allocation, Location, Memory, Pool, Usage};

pub struct SoftQueue {
    ring: Ring,
    _memory: [Allocation; 2],
}

impl SoftQueue {
    /// The caller fills in the type, the features and the doorbell.
    pub fn new(
        memory: &std::sync::Arc<Memory>,
        packets: u32,
        coherence: Coherence,
    ) -> Result<Self> {
        if !packets.is_power_of_two() {
            return Err(Error::invalid(format!("{packets} packets are not a power of two")));
        }
        let host = |usage, bytes| memory.allocate(Pool { location: Location::Host, usage }, bytes);
        let slots = host(Usage::data(coherence), packets as usize * PACKET_SIZE)?;
        let mut abi = host(Usage::CONTROL, size_of::<amd::Queue>())?;
        abi.clear_if_host();
        // SAFETY: both allocations are large enough, and live as long as the ring.
        let ring = unsafe { Ring::new(slots.address(), packets, abi.address()) };
        ring.initialize();
        ring.abi().queue_properties.store(amd::QueueProperties::IS_PTR64.bits(), Relaxed);
        Ok(Self { ring, _memory: [slots, abi] })
    }

    pub fn ring(&self) -> &Ring {
        &self.ring
    }

    pub fn abi(&self) -> &amd::Queue {
        self.ring.abi()
    }
}
