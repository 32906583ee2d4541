//! The memory behind a kernel's `malloc`.
//!
//! The allocator is part of the kernel, from AMD's device library. It needs zeroed room for its
//! state, and asks the host for slabs and for large blocks. What it is given outlives any kernel.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use hsa_core::machine::Coherence;
use hsa_core::memory::{Allocation, Location, Memory, Pool, Usage};
use hsa_core::sync::Mutex;

use super::refusal;
use crate::Device;
use crate::Result;
use crate::dropped_queues::DroppedQueues;

const STATE_BYTES: usize = 128 << 10;
/// The allocator finds a slab by rounding an address down to this.
const SLAB_BYTES: usize = 2 << 20;
/// It takes an address with this alignment for a block of the host's.
const BLOCK_ALIGNMENT: usize = 4096;

pub struct DeviceHeap {
    state: Allocation,
    given: Mutex<HashMap<u64, Allocation>>,
    memory: Arc<Memory>,
    dropped_queues: Weak<DroppedQueues>,
}

impl DeviceHeap {
    pub fn new(device: &Device) -> Result<Self> {
        let memory = device.runtime().session().memory().clone();
        let location = Location::Gpu(device.gpu().index);
        let pool = Pool { location, usage: Usage::data(Coherence::Coarse) };
        let state = memory.allocate(pool, STATE_BYTES)?;
        // SAFETY: the memory is new.
        unsafe { device.gpu().clear(state.address(), STATE_BYTES as u64) }?;
        let dropped_queues = Arc::downgrade(device.runtime().dropped_queues());
        Ok(Self { state, given: Mutex::default(), memory, dropped_queues })
    }

    pub fn address(&self) -> u64 {
        self.state.address()
    }

    /// Gives 0 if there is no room, and `malloc` then returns null.
    pub fn allocate(&self, bytes: u64) -> u64 {
        let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
        let alignment = if bytes >= SLAB_BYTES { SLAB_BYTES } else { BLOCK_ALIGNMENT };
        if let Some(dropped_queues) = self.dropped_queues.upgrade() {
            dropped_queues.sweep();
        }
        self.memory.allocate_aligned(self.state.pool(), bytes, alignment).map_or(0, |block| {
            let address = block.address();
            self.given.lock().insert(address, block);
            address
        })
    }

    pub fn free(&self, address: u64) -> Result<()> {
        let block = self.given.lock().remove(&address);
        block
            .map(drop)
            .ok_or_else(|| refusal(format!("it frees {address:#x}, which is not allocated")))
    }
}
